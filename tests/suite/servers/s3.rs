//! Reading and writing objects in SeaweedFS.

use std::time::Duration;

use futures::TryStreamExt;
use samovar::object_store::aws::{AmazonS3, AmazonS3Builder};
use samovar::object_store::path::Path;
use samovar::object_store::{ObjectStore, ObjectStoreExt};
use samovar::steps::{Parts, ReadCsv, WriteCsv};
use samovar::{CheckpointMode, ErrorKind, Transformation};
use tokio::net::{TcpListener, TcpStream};

use super::{LOGIN, PASSWORD, S3, Shared, authority};
use crate::files::compression::{archive, packed, table, unpacked};
use crate::files::{Folder, assert_says};
use crate::recovery::file_sink::{ROWS, dying_at_the_end, numbers};
use crate::recovery::formats::{FORMATS, write_across_crashes};
use crate::recovery::support::*;

/// A prefix of its own for one test, and a local folder.
struct Scene {
    server: Shared,
    store: AmazonS3,
    prefix: String,
    folder: Folder,
}

pub fn signed(job: Transformation, endpoint: &str) -> Transformation {
    let job = job.set_var("AWS_ACCESS_KEY_ID", LOGIN).set_var("AWS_SECRET_ACCESS_KEY", PASSWORD);
    job.set_var("AWS_ENDPOINT_URL", endpoint)
}

impl Scene {
    async fn new() -> Self {
        let (server, folder) = (S3.shared().await, Folder::new());
        let store = AmazonS3Builder::new().with_endpoint(&server.url).with_allow_http(true);
        let store = store.with_access_key_id(LOGIN).with_secret_access_key(PASSWORD);
        let prefix = format!("test{}", folder.path("").file_name().unwrap().display());
        Self { server, store: store.with_bucket_name("samovar").build().unwrap(), prefix, folder }
    }

    fn url(&self, key: &str) -> String {
        format!("s3://samovar/{}/{key}", self.prefix)
    }

    fn key(&self, key: &str) -> Path {
        Path::parse(format!("{}/{key}", self.prefix)).unwrap()
    }

    async fn put(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        self.store.put(&self.key(key), bytes.into().into()).await.unwrap();
    }

    async fn get(&self, key: &str) -> Vec<u8> {
        self.store.get(&self.key(key)).await.unwrap().bytes().await.unwrap().into()
    }

    async fn keys(&self) -> Vec<String> {
        let listed = self.store.list(Some(&self.key("")));
        let keys = listed.map_ok(|it| it.location.as_ref()[self.prefix.len() + 1..].to_owned());
        keys.try_collect().await.unwrap()
    }

    /// How many uploads are unfinished. `object_store` cannot list them.
    async fn uploads(&self) -> usize {
        let (user, url) =
            (format!("{LOGIN}:{PASSWORD}"), format!("{}/samovar?uploads=", &*self.server));
        let mut curl = tokio::process::Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            &user,
            &url,
        ]);
        let listed = String::from_utf8(curl.output().await.unwrap().stdout).unwrap();
        assert!(listed.contains("ListMultipartUploadsResult"), "{listed}");
        listed.matches(&self.prefix).count()
    }

    /// In the steps, `${there}` is the prefix and `${here}` the folder.
    fn job(&self, steps: &str) -> Transformation {
        let job = self.folder.load(&format!("steps: [{steps}]")).unwrap();
        signed(job.set_var("there", self.url("").trim_end_matches('/')), &self.server)
    }

    async fn read(&self, pattern: &str) -> samovar::Result<String> {
        let steps = format!("read_csv: '${{there}}/{pattern}', write_csv: '${{here}}/out.csv'");
        self.job(&steps).run().await.map(|_| self.folder.read("out.csv"))
    }
}

#[tokio::test]
#[ignore = "needs S3"]
async fn keys_prefixes_and_patterns_are_read_like_files() {
    let scene = Scene::new().await;
    scene.put("in/b é+%20.csv", "n\n2\n").await;
    scene.put("in/a.csv.gz", packed("gz", "n\n1\n")).await;
    scene.put("in/deep/c.zip", archive(&[("c.csv", b"n\n3\n"), ("d.csv", b"n\n4\n")])).await;
    scene.put("in/.hidden.csv", "n\n5\n").await;
    scene.put("in/_SUCCESS", "").await;
    scene.put("inner[1].csv", "n\n6\n").await;
    let picks = [
        ("in", "1\n2\n"),
        ("in/", "1\n2\n"),
        ("in/b é+%20.csv", "2\n"),
        ("in/*.gz", "1\n"),
        ("in/**/*", "1\n2\n3\n4\n"),
        ("*/deep/c.zip/d.csv", "4\n"),
        ("in/.hidden.csv", "5\n"),
        ("inner[1].csv", "6\n"),
    ];
    for (pattern, rows) in picks {
        assert_eq!(scene.read(pattern).await.unwrap(), format!("n\n{rows}"), "{pattern}");
    }
    assert_says(scene.read("lost.csv").await.unwrap_err(), &["no file matches", "lost.csv"]);
    let followed = scene.job("read_csv: { path: '${there}/inner*', follow: true }").run().await;
    assert_says(followed.unwrap_err(), &["cannot be followed"]);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn an_object_appears_only_when_the_run_succeeds() {
    let scene = Scene::new().await;
    scene.put("out.csv.gz", "old").await;
    let failing = scene.job("generate: 3, write_csv: '${there}/out.csv.gz', abort: {}");
    failing.run().await.unwrap_err();
    assert_eq!((scene.get("out.csv.gz").await, scene.uploads().await), (b"old".into(), 0));

    scene.job("generate: 2, write_csv: '${there}/out.csv.gz'").run().await.unwrap();
    assert_eq!(unpacked("gz", &scene.get("out.csv.gz").await), b"n\n1\n2\n");
    scene.job("generate: 0, write_json: '${there}/empty.jsonl'").run().await.unwrap();
    assert_eq!(scene.get("empty.jsonl").await, b"");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs S3"]
async fn a_large_copy_resumes_on_both_sides() {
    let (scene, text, storage) = (Scene::new().await, table(4000, 12_000), in_memory());
    scene.put("in.csv", text.as_str()).await;
    let job = |wire: &Tripwire| {
        let job = Transformation::new("copy").step("read", ReadCsv::new(scene.url("in.csv")));
        let job = job.step("wire", wire.clone()).step("write", WriteCsv::new(scene.url("out.csv")));
        signed(job, &scene.server)
    };
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    for wire in [Tripwire::after(1500), Tripwire::after(100)] {
        crash(job(&wire), &wire, checkpoints()).await;
    }
    assert_eq!((scene.keys().await, scene.uploads().await), (vec!["in.csv".into()], 1));
    job(&Tripwire::none()).checkpoints(checkpoints()).run().await.unwrap();
    assert!(scene.get("out.csv").await == text.as_bytes());
    assert_eq!(scene.uploads().await, 0);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn parts_hold_each_row_once_after_crashes_around_their_commits() {
    let (scene, storage, wire) = (Scene::new().await, in_memory(), Tripwire::after(500));
    let job = |wire: &Tripwire, dies| {
        let parts = Parts::new().size(4000).age(Duration::from_secs(3600));
        let write = WriteCsv::new(scene.url("parts")).without_header().parts(parts);
        signed(dying_at_the_end(numbers(wire).step("write", write), dies), &scene.server)
    };
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    crash(job(&wire, false), &wire, checkpoints()).await;
    job(&Tripwire::none(), true).checkpoints(checkpoints()).run().await.unwrap_err();
    job(&Tripwire::none(), false).checkpoints(checkpoints()).run().await.unwrap();
    let mut rows: Vec<u64> = Vec::new();
    for key in scene.keys().await {
        let text = String::from_utf8(scene.get(&key).await).unwrap();
        rows.extend(text.lines().map(|line| line.parse::<u64>().unwrap()));
    }
    rows.sort_unstable();
    assert!(rows.into_iter().eq(1..=ROWS));
}

#[tokio::test]
#[ignore = "needs S3"]
async fn every_format_is_written_and_read_back() {
    let scene = Scene::new().await;
    for format in FORMATS {
        let path = scene.url(&format!("out.{}", format.extension));
        let write = |job| signed((format.write)(job, path.clone(), None), &scene.server);
        if format.extension == "xlsx" {
            let job = write(numbers(&Tripwire::none()));
            let checkpoints = on_demand(&in_memory(), CheckpointMode::Aligned);
            let refused = job.clone().checkpoints(checkpoints).run().await.unwrap_err();
            assert_says(refused, &["cannot be continued in a bucket"]);
            job.run().await.unwrap();
        } else {
            write_across_crashes(CheckpointMode::Aligned, write).await;
        }
        format.assert_whole(&path, |job| signed(job, &scene.server)).await;
    }
    assert_eq!(scene.uploads().await, 0);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn an_object_that_is_replaced_meanwhile_fails_the_run() {
    let scene = Scene::new().await;
    scene.put("in.csv", "n\n1\n").await;
    let prepared = scene.job("read_csv: '${there}/in.csv'").prepare_execution().await.unwrap();
    scene.put("in.csv", "n\n2\n").await;
    let error = prepared.start().wait_until_finished().await.unwrap_err();
    assert_says(error, &["in.csv", "replaced"]);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn a_refusal_gives_its_cause_and_no_secret() {
    let scene = Scene::new().await;
    scene.put("in/a.csv", "n\n1\n").await;
    for steps in ["read_csv: '${there}/in/'", "generate: 1, write_csv: '${there}/out.csv'"] {
        let job = scene.job(steps).set_var("AWS_SECRET_ACCESS_KEY", "not-the-key");
        let error = job.run().await.unwrap_err();
        assert_says(&error, &["SignatureDoesNotMatch", "s3://samovar/"]);
        assert!(error.kind() == ErrorKind::Init && !error.to_string().contains("not-the-key"));
    }
    let unsigned = scene.job("read_csv: '${there}/in/'").set_var("AWS_SKIP_SIGNATURE", "true");
    assert_says(unsigned.run().await.unwrap_err(), &["AccessDenied"]);
    let lost = scene.job("read_csv: 's3://no-such-bucket/in.csv'").run().await.unwrap_err();
    assert_says(lost, &["NoSuchBucket"]);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn the_servers_certificate_is_checked() {
    let scene = Scene::new().await;
    let port: u16 = scene.server.rsplit(':').next().unwrap().parse().unwrap();
    let job =
        scene.job("generate: 1, write_csv: '${there}/out.csv'").set_var("AWS_MAX_ATTEMPTS", 1);
    let job = signed(job, &format!("https://localhost:{}", port + 1));
    assert_says(job.clone().run().await.unwrap_err(), &["certificate"]);
    job.set_var("AWS_CA_BUNDLE", authority().await).run().await.unwrap();
    assert_eq!(scene.get("out.csv").await, b"n\n1\n");
}

#[cfg(feature = "cli")]
#[tokio::test]
#[ignore = "needs S3"]
async fn the_binary_keeps_checkpoints_in_a_bucket() {
    use crate::files::binary::Ended;

    let (scene, folder) = (Scene::new().await, Folder::job("steps: [generate: 5]"));
    let samovar = |arguments: &str| {
        let mut command = folder.command(&format!("{arguments} {}", scene.url("saved")));
        command.env("AWS_ACCESS_KEY_ID", LOGIN).env("AWS_SECRET_ACCESS_KEY", PASSWORD);
        command.env_remove("AWS_SESSION_TOKEN").env("AWS_ENDPOINT_URL_S3", &*scene.server);
        Ended::of(&mut command)
    };
    samovar("run job.yaml --checkpoint-dir").with_code(0);
    assert_says(samovar("run job.yaml --checkpoint-dir").stderr, &["--fresh"]);
    assert_says(samovar("checkpoints").with_code(0).stdout, &["generate"]);
    assert_eq!(folder.names(), ["job.yaml"]);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn a_run_is_cancelled_while_it_waits_for_an_object() {
    let (scene, (listener, url)) = (Scene::new().await, silent().await);
    scene.put("in.csv", "n\n1\n").await;
    let job = signed(scene.job("read_csv: '${there}/in.csv'"), &url);
    let forward = async || {
        let mut client = listener.accept().await.unwrap().0;
        let mut server = TcpStream::connect(&scene.server["http://".len()..]).await.unwrap();
        _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    };
    let prepared = tokio::select! {
        prepared = job.prepare_execution() => prepared.unwrap(),
        _ = futures::future::join_all([forward(), forward(), forward()]) => unreachable!(),
    };
    let run = prepared.start();
    let _unanswered = listener.accept().await.unwrap();
    run.kill_all_no_wait();
    // The request would take longer.
    let ended = tokio::time::timeout(Duration::from_secs(25), run.wait_until_finished()).await;
    assert_eq!(ended.unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
}

/// A server that accepts connections and says nothing.
async fn silent() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn wrong_settings_are_named_before_anything_is_contacted() {
    let (_listener, url) = silent().await;
    let cases = [
        (&[("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")][..], "no credentials"),
        (&[("AWS_SECRET_ACCESS_KEY", "")], "`AWS_SECRET_ACCESS_KEY` is not"),
        (&[("AWS_SESSION_TOKEN", "tea-for-two\nx")], "control character"),
        (&[("AWS_ENDPOINT_URL", &url.replace("//", "//me:tea-for-two@"))], "not a plain URL"),
        (&[("AWS_REGION", "a/b")], "name of a region"),
    ];
    for (variables, cause) in cases {
        let job = signed(Transformation::parse("steps: [read_csv: 's3://b/a.csv']").unwrap(), &url);
        let job = variables.iter().fold(job, |job, (name, value)| job.set_var(*name, value));
        let error = job.check().await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains(PASSWORD), "{error}");
    }
    for (path, cause) in [("s3://me:pw@b/a", "name of a bucket"), ("s3://b", "name of a file")] {
        let job = Transformation::parse(&format!("steps: [generate: 1, write_csv: '{path}']"));
        assert_says(job.unwrap().check().await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn a_server_that_is_down_fails_the_run_and_a_silent_one_can_be_left() {
    for steps in ["read_csv: 's3://b/a.csv'", "generate: 1, write_csv: 's3://b/a.csv'"] {
        let (listener, url) = silent().await;
        let job = Transformation::parse(&format!("steps: [{steps}]")).unwrap();
        let (job, cancel) =
            (signed(job, &url).set_var("AWS_MAX_ATTEMPTS", 1), samovar::CancellationToken::new());
        let cancelled = job.clone().cancelled_by(cancel.clone());
        let (ended, _connection) = tokio::join!(cancelled.run(), async {
            let connection = listener.accept().await;
            cancel.cancel();
            connection
        });
        assert_eq!(ended.unwrap_err().kind(), ErrorKind::Cancelled);

        // The port stays ours, and every connection is closed at once.
        let closing = async { while listener.accept().await.is_ok() {} };
        tokio::select! {
            ended = job.run() => assert_says(ended.unwrap_err(), &["s3://b/a.csv", &url]),
            () = closing => unreachable!(),
        }
    }
}
