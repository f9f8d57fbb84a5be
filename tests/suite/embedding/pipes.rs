//! Bytes in and bytes out.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt, stream};
use samovar::{Engine, ErrorKind, Result, Transformation};

use crate::engine::support::{assert_mentions, block_on, finishes};
use crate::files::Folder;

const DOUBLE: &str = "
steps:
  - read_csv: { path: '-', fields: { n: integer } }
  - compute: { n: n * 2 }
  - write_csv: '-'
";

async fn piped(
    transformation: &Transformation,
    chunks: Vec<io::Result<&'static str>>,
) -> Result<String> {
    let output: Vec<_> = transformation.pipe(stream::iter(chunks)).await?.try_collect().await?;
    Ok(String::from_utf8(output.concat()).unwrap())
}

#[test]
fn chunks_may_end_anywhere_on_any_runtime() {
    let double = Transformation::parse(DOUBLE).unwrap();
    for workers in [0, 2] {
        let output = block_on(workers, piped(&double, ["n", "\n1", "", "2\n3"].map(Ok).into()));
        assert_eq!(output.unwrap(), "n\n24\n6\n");
    }
}

#[tokio::test]
async fn an_upload_that_breaks_off_fails_the_run_and_commits_nothing() {
    let folder = Folder::new();
    let copied = folder.load(&format!("{DOUBLE}  - write_json: ${{here}}/copy.jsonl")).unwrap();
    let error = piped(&copied, vec![Ok("n\n1\n"), Err(io::Error::other("reset by peer"))]).await;
    assert_mentions(&error.unwrap_err(), "reset by peer");
    assert_eq!(folder.names(), [""; 0]);
}

#[tokio::test]
async fn a_bad_row_ends_the_output_though_the_upload_goes_on() {
    let upload = stream::iter(["n\n1\n", "two\n"].map(io::Result::Ok)).chain(stream::pending());
    let output = Transformation::parse(DOUBLE).unwrap().pipe(upload).await.unwrap();
    assert_mentions(
        &finishes(output.try_collect::<Vec<_>>()).await.unwrap_err(),
        "standard input:3",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endless_upload_is_read_only_as_fast_as_the_output() {
    let (read, lines) = (Arc::new(AtomicUsize::new(0)), "4\n".repeat(1 << 14));
    let counter = Arc::clone(&read);
    let chunks = stream::repeat(lines).inspect(move |it| _ = counter.fetch_add(it.len(), Relaxed));
    let upload = stream::iter(["n\n".to_owned()]).chain(chunks).map(io::Result::Ok);
    let mut output = Transformation::parse(DOUBLE).unwrap().pipe(upload).await.unwrap();
    let mut written = 0;
    while written < 8 << 20 {
        written += output.try_next().await.unwrap().unwrap().len();
        assert!(read.load(Relaxed) < written + (4 << 20));
    }
}

/// The test's runtime would never end while a thread was left waiting.
#[tokio::test]
async fn a_reader_that_leaves_cancels_the_run_and_frees_its_threads() {
    let engine = Engine::new();
    let double = Transformation::parse(DOUBLE).unwrap().engine(&engine);
    let upload = stream::iter([io::Result::Ok("n\n1\n")]).chain(stream::pending());
    let mut output = double.pipe(upload).await.unwrap();
    let run = output.run().clone();
    assert!(output.try_next().await.unwrap().unwrap().starts_with(b"n\n"));
    drop(output);
    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);

    // This one has not even its header yet.
    let silent = double.pipe(stream::pending::<io::Result<&str>>());
    let (started, ()) = tokio::join!(silent, engine.shutdown(std::time::Duration::ZERO));
    assert_eq!(started.err().map(|error| error.kind()), Some(ErrorKind::Cancelled));
}
