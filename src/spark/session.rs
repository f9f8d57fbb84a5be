//! The PySpark process. It is given commands as lines of JSON, and answers with envelopes.

use std::collections::VecDeque;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Serialize, Serializer};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinHandle;

use super::envelope::{self, Envelope};
use super::request::Request;
use crate::error::{Error, ErrorKind, Result};
use crate::process::{self, Group};

const SCRIPT: &str = include_str!("driver.py");
/// How long Spark has to end its jobs and give its executors back.
const TIME_TO_STOP: Duration = Duration::from_secs(30);
/// How much of Spark's log is shown if it dies.
const LAST_LINES: usize = 8;
/// An exit code of the script.
const LACKS_A_PACKAGE: i32 = 69;

const LOG_ADVICE: &str = "`--log-level debug` shows Spark's log";
const INSTALL_ADVICE: &str = "install Java 17 and Python 3, and `pip install pyspark pandas pyarrow`; \
    PYSPARK_PYTHON can name that Python";

/// Where a run is submitted.
pub(crate) struct Cluster {
    pub master: String,
    /// Spark's own. They may be secrets.
    pub settings: Vec<(String, String)>,
    /// The bytes that a task should get.
    pub task_size: u64,
}

/// `driver.py` has a method for each.
#[derive(Serialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub(super) enum Order {
    Run {
        fragment: usize,
        title: String,
        #[serde(serialize_with = "opaque")]
        request: Request,
        tasks: usize,
        feeds: Vec<Feed>,
    },
    /// Has the envelopes of a link sent, in order. With `pages`, in so many even parts.
    Fetch { feed: Feed, pages: Option<u64> },
}

/// A link that leads to a fragment.
#[derive(Serialize)]
pub(super) struct Feed {
    pub link: usize,
    pub from: usize,
    pub is_broadcast: bool,
    /// What first sends its rows to their ranges.
    #[serde(serialize_with = "opaque_if_any")]
    pub routing: Option<Request>,
}

pub(super) struct Session {
    child: Child,
    answers: Receiver<Result<Envelope>>,
    last_lines: JoinHandle<VecDeque<String>>,
    _group: Group,
    _folder: TempDir,
}

impl Session {
    /// Spark starts meanwhile, which takes some seconds.
    pub fn start(cluster: &Cluster, name: &str) -> Result<Self> {
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = folder.prefix("samovar-spark-").tempdir()?;
        let [script, settings] = ["driver.py", "settings"].map(|it| folder.path().join(it));
        std::fs::write(&script, SCRIPT)?;
        // PySpark would put settings on the JVM's command line.
        std::fs::File::create(&settings)?.write_all(&properties(cluster, name)?)?;

        let python =
            ["PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON"].into_iter().find_map(std::env::var_os);
        let python = python.unwrap_or_else(|| "python3".into());
        let (answers, answering) = std::io::pipe()?;
        let mut command = Command::new(&python);
        command.arg(script).arg(settings).arg(std::env::current_exe()?);
        command.stdin(Stdio::piped()).stdout(answering).stderr(Stdio::piped());
        let (mut child, group) = process::spawn(command)
            .map_err(|error| error.with_kind(ErrorKind::Init).help(INSTALL_ADVICE))?;
        let log = child.stderr.take();
        let last_lines = tokio::spawn(async move {
            let mut last = VecDeque::new();
            let keep = |line: &str| {
                tracing::debug!("Spark: {line}");
                // The frames of a stack trace would push its message out.
                last.extend((!line.starts_with(char::is_whitespace)).then(|| line.to_owned()));
                last.drain(..last.len().saturating_sub(LAST_LINES));
                Ok(())
            };
            _ = process::lines(log, keep).await;
            last
        });
        let answers = envelope::receive(answers, || ());
        Ok(Self { child, answers, last_lines, _group: group, _folder: folder })
    }

    /// Waits until Spark takes orders.
    pub async fn started(&mut self) -> Result<()> {
        self.next().await.map(drop).map_err(|error| error.with_kind(ErrorKind::Init))
    }

    pub async fn order(&mut self, order: &Order) -> Result<()> {
        let mut line = serde_json::to_vec(order).map_err(Error::caused_by)?;
        line.push(b'\n');
        if let Some(orders) = &mut self.child.stdin {
            // If it has died, its answer says why.
            _ = orders.write_all(&line).await;
        }
        Ok(())
    }

    /// The next answer to an order; `None` when that has been carried out.
    pub async fn next(&mut self) -> Result<Option<Envelope>> {
        match self.answers.recv().await {
            Some(Ok(envelope)) if envelope.link != Envelope::DONE => Ok(Some(envelope)),
            Some(Ok(done)) if done.data.is_empty() => Ok(None),
            Some(Ok(failure)) => {
                let text = String::from_utf8_lossy(&failure.data);
                Err(Error::new(text).help(LOG_ADVICE))
            }
            _ => {
                let last = tokio::time::timeout(TIME_TO_STOP, &mut self.last_lines).await;
                let last =
                    Vec::from(last.ok().and_then(Result::ok).unwrap_or_default()).join(" | ");
                let status = tokio::time::timeout(TIME_TO_STOP, self.child.wait()).await;
                Err(match status.ok().and_then(|it| it.ok()?.code()) {
                    Some(LACKS_A_PACKAGE) => Error::new(last).help(INSTALL_ADVICE),
                    _ => Error::new(format!("Spark has ended: {last}")).help(LOG_ADVICE),
                })
            }
        }
    }

    /// Cancels Spark's jobs, and waits for it to end.
    pub async fn stop(mut self) {
        drop(self.answers);
        // This closes its standard input.
        _ = tokio::time::timeout(TIME_TO_STOP, self.child.wait()).await;
    }
}

fn properties(cluster: &Cluster, name: &str) -> Result<Vec<u8>> {
    let (mut text, name) = (Vec::new(), format!("samovar {name}"));
    let mut writer =
        java_properties::PropertiesWriter::new_with_encoding(&mut text, encoding_rs::UTF_8);
    let given = cluster.settings.iter().map(|(key, value)| (key.as_str(), value));
    for (key, value) in
        [("spark.app.name", &name), ("spark.master", &cluster.master)].into_iter().chain(given)
    {
        writer.write(key, value).map_err(Error::caused_by)?;
    }
    writer.finish().map_err(Error::caused_by)?;
    drop(writer);
    Ok(text)
}

fn opaque<S: Serializer>(request: &Request, to: S) -> Result<S::Ok, S::Error> {
    let note = Envelope::note(0, request).map_err(serde::ser::Error::custom)?;
    to.serialize_str(&BASE64_STANDARD.encode(note.data.as_slice()))
}

fn opaque_if_any<S: Serializer>(request: &Option<Request>, to: S) -> Result<S::Ok, S::Error> {
    match request {
        Some(request) => opaque(request, to),
        None => to.serialize_none(),
    }
}
