//! What goes to standard error and to the log file.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_appender::rolling::{self, RollingFileAppender};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::{diagnostics, secrets, table};
use crate::error::{Error, Result};
use crate::runtime::Report;

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub(super) struct LogOptions {
    /// off, error, warn, info, debug or trace [default: info in a file or as JSON; else warn, and
    /// what `log` steps say]
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
    /// With `json` and no log file, every line of standard error is an object
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// Log to FILE.DATE instead of standard error; FILE links to the latest
    #[arg(long, global = true, value_name = "FILE")]
    log_file: Option<PathBuf>,
    /// How often a new log file is begun; with `never`, it is FILE itself
    #[arg(long, global = true, value_name = "WHEN", default_value = "daily")]
    log_rotation: Rotation,
    /// Show no progress and no summary
    #[arg(short, long, global = true)]
    quiet: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Rotation {
    Minutely,
    Hourly,
    Daily,
    Never,
}

/// Standard error and the log. Dropping it flushes the log.
pub(super) struct Console {
    /// Hidden unless a person is watching.
    pub progress: ProgressBar,
    /// Whether standard error holds only JSON.
    is_json: bool,
    is_quiet: bool,
    log_file: Option<WorkerGuard>,
}

impl Console {
    /// Installs the process's subscriber.
    pub fn new(options: &LogOptions) -> Result<Self> {
        let is_json = options.log_format == Format::Json && options.log_file.is_none();
        let is_watched = io::stderr().is_terminal() && !is_json && !options.quiet;
        let progress = if is_watched { ProgressBar::no_length() } else { ProgressBar::hidden() };
        progress.set_style(ProgressStyle::with_template("{msg}").map_err(Error::caused_by)?);

        let format = options.log_format;
        let (writer, log_file) = match &options.log_file {
            Some(path) => {
                let (writer, guard) = NonBlockingBuilder::default()
                    .lossy(false)
                    .finish(appender(path, options.log_rotation)?);
                (BoxMakeWriter::new(move || WithoutSecrets(writer.clone(), format)), Some(guard))
            }
            None => {
                let progress = progress.clone();
                (
                    BoxMakeWriter::new(move || {
                        WithoutSecrets(AboveProgress(progress.clone()), format)
                    }),
                    None,
                )
            }
        };
        let filter = match options.log_level {
            // The details that libraries log are noise, and may hold users' values.
            Some(level) => Targets::new()
                .with_default(level.min(LevelFilter::INFO))
                .with_target("samovar", level),
            None if is_json || log_file.is_some() => Targets::new().with_default(LevelFilter::INFO),
            None => Targets::new()
                .with_default(LevelFilter::WARN)
                .with_target("samovar::rows", LevelFilter::INFO),
        };
        let has_colour = log_file.is_none()
            && anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
        let layer =
            fmt::layer().with_writer(writer).with_ansi(has_colour).log_internal_errors(false);
        let layer = match options.log_format {
            Format::Text => layer.with_target(false).boxed(),
            Format::Json => layer.json().with_ansi(false).flatten_event(true).boxed(),
        };
        tracing_subscriber::registry()
            .with(layer)
            .with(crate::server::Warnings)
            .with(filter)
            .try_init()
            .map_err(Error::caused_by)?;
        Ok(Self { progress, is_json, is_quiet: options.quiet, log_file })
    }

    pub fn note(&self, note: impl Display) {
        match self.is_json {
            true => tracing::info!("{note}"),
            false => self.say(table::printable(&note.to_string())),
        }
    }

    /// Says where a page is, even if all else is quiet. It may hold a token, so it is not logged.
    pub fn address(&self, address: &str) {
        _ = match self.is_json {
            true => writeln!(io::stderr(), "{}", serde_json::json!({ "page": address })),
            false => writeln!(io::stderr(), "The page is at {address}"),
        };
    }

    pub fn summary(&self, report: &Report) {
        let (status, seconds) = (table::word(report.status), report.elapsed.as_secs_f64());
        tracing::info!(transformation = report.name, status, seconds, "The run has ended");
        if !self.is_json {
            self.say(table::counters(report));
        }
    }

    pub fn job_summary(&self, report: &crate::job::Report) {
        let (status, seconds) = (table::word(report.status), report.elapsed.as_secs_f64());
        tracing::info!(job = report.name, status, seconds, "The run has ended");
        if !self.is_json {
            self.say(table::entries(report));
        }
    }

    pub fn error(&self, error: &Error) {
        for problem in error.problems().filter(|_| self.is_json || self.log_file.is_some()) {
            let (file, line) = problem.location().map(|place| (&*place.file, place.line)).unzip();
            let (step, field, help) = (problem.step(), problem.field(), problem.advice());
            let entry = Some(problem.entries().join(" → ")).filter(|it| !it.is_empty());
            tracing::error!(
                file,
                line,
                entry,
                step,
                field,
                help,
                "{}",
                table::printable(&secrets::hidden_in_message(problem.message()))
            );
        }
        if !self.is_json {
            diagnostics::print(error);
        }
    }

    fn say(&self, text: String) {
        if !self.is_quiet {
            _ = writeln!(io::stderr(), "{text}");
        }
    }
}

/// Old files are never removed.
fn appender(path: &Path, rotation: Rotation) -> Result<RollingFileAppender> {
    let failure = |error: Error| error.prefixed(format_args!("cannot log to {}", path.display()));
    let path = std::path::absolute(path).map_err(|why| failure(why.into()))?;
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| !path.is_dir())
    else {
        return Err(failure(Error::new("it is a folder")));
    };
    let name = name.to_string_lossy();
    let mut builder =
        RollingFileAppender::builder().filename_prefix(&*name).rotation(match rotation {
            Rotation::Minutely => rolling::Rotation::MINUTELY,
            Rotation::Hourly => rolling::Rotation::HOURLY,
            Rotation::Daily => rolling::Rotation::DAILY,
            Rotation::Never => rolling::Rotation::NEVER,
        });
    // Making the link removes whatever has its name.
    if cfg!(unix) && rotation != Rotation::Never && (path.is_symlink() || !path.exists()) {
        builder = builder.latest_symlink(&*name);
    }
    builder.build(folder).map_err(|why| failure(Error::caused_by(why)))
}

/// A log, to which each write is one whole event.
struct WithoutSecrets<W>(W, Format);

impl<W: Write> Write for WithoutSecrets<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = match self.1 {
            Format::Text => secrets::hidden(&text),
            Format::Json => secrets::hidden_in_json(&text),
        };
        self.0.write_all(text.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Standard error, with the progress table moved out of the way.
struct AboveProgress(ProgressBar);

impl Write for AboveProgress {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
