//! Brokers that give damaged messages or no answer.

use std::io::{Read, Write};
use std::net::TcpStream;

use samovar::Type;
use samovar::steps::Payload;

use super::{imitation, read};
use crate::engine::support::failure;
use crate::files::assert_says;

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

#[tokio::test]
async fn a_message_that_fails_its_checksum_fails_the_run() {
    let (_cluster, topic) = imitation(1);
    // No client would send it, and the imitation does not look. Version 2 with the checksum 1, no
    // times and no producer; then one record, which is `x`.
    let batch: [&[u8]; 5] =
        [b"\0\0\0\0\x02\0\0\0\x01", &[0; 22], &[0xff; 14], b"\0\0\0\x01", b"\x0e\0\0\0\x01\x02x\0"];
    let batch = [&[0; 8], &sized(&batch.concat())[..]].concat();
    // `Produce` in version 3, to the first partition of one topic.
    let head = b"\0\0\0\x03\0\0\0\x01\xff\xff\xff\xff\0\x01\0\0\x10\0\0\0\0\x01\0\x06things\0\0\0\x01\0\0\0\0";
    let mut broker = TcpStream::connect(&topic.brokers).unwrap();
    broker.write_all(&sized(&[head, &sized(&batch)[..]].concat())).unwrap();
    broker.read_exact(&mut [0; 4]).unwrap();
    assert_eq!(topic.texts(), ["x"]);

    let step = topic.reader().format(Payload::Raw).field("text", Type::String);
    assert_says(failure(&read(step)).await, &["cannot read the topic `things`", "Bad message"]);
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_producer_whose_request_was_lost_ends_by_itself() {
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
    use samovar::steps::KafkaConnection;

    use crate::engine::support::{finishes, numbers};
    use crate::recovery::support::in_memory;

    let is_waiting = || {
        let mut threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        threads.any(|it| {
            std::fs::read(it.path().join("comm")).is_ok_and(|it| it == b"samovar-marker\n")
        })
    };
    let (cluster, topic) = imitation(1);
    let write = topic.writer().connection(KafkaConnection::new().timeout("5s"));
    let job = numbers(1).step("write", write).checkpoints(samovar::Checkpoints::new(in_memory()));
    let prepared = job.prepare_execution().await.unwrap();
    let refusals = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_COORDINATOR; 200];
    cluster.request_errors(RDKafkaApiKey::FindCoordinator, &refusals);
    let error = finishes(prepared.start().wait_until_finished()).await.unwrap_err();
    assert_says(error, &["cannot write to the topic `things`"]);
    assert!(is_waiting());

    cluster.clear_request_errors(RDKafkaApiKey::FindCoordinator);
    let mut ticks = tokio::time::interval(std::time::Duration::from_millis(50));
    finishes(async {
        while is_waiting() {
            ticks.tick().await;
        }
    })
    .await;
    assert!(topic.messages().is_empty());
}

#[cfg(feature = "cli")]
#[test]
fn no_password_is_logged_at_any_level() {
    let (_cluster, topic) = imitation(1);
    let folder = crate::files::Folder::job(&format!(
        "steps: [generate: 1, write_kafka: {{ brokers: '{}', topic: things, connection: {{
           user: ada, password: oolong, tls: false, timeout: 1s,
           properties: {{ debug: all, ssl.key.password: sencha }} }} }}]",
        topic.brokers
    ));
    let log = folder.samovar("run job.yaml --log-level trace").with_code(3).stderr;
    // The error quotes the file.
    let log = String::from_iter(log.lines().filter(|line| line.contains("librdkafka")));
    assert_says(&log, &["sasl.password"]);
    assert!(!log.contains("oolong") && !log.contains("sencha"), "{log}");
}
