//! Kafka's payloads and settings, against the broker that librdkafka can imitate. Offsets,
//! transactions and outages are tested on a real one, under `servers`.

mod faults;
#[cfg(feature = "kettle")]
mod kettle;
pub mod topic;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use samovar::steps::{KafkaConnection, Payload, ReadKafka, Rows, Select, Watermark};
use samovar::{ErrorKind, Transformation, Type, Value};

use self::topic::Topic;
use crate::engine::support::{failure, finishes, numbers, rows, table};
use crate::files::{assert_says, mistake};

fn imitation(partitions: i32) -> (MockCluster<'static, DefaultProducerContext>, Topic) {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("things", partitions, 1).unwrap();
    let topic = Topic { brokers: cluster.bootstrap_servers(), name: "things".into() };
    (cluster, topic)
}

fn read(step: ReadKafka) -> Transformation {
    Transformation::new("read").step("read", step.end("latest"))
}

/// The good rows, and the offset and the description of each other message.
async fn good_and_bad(step: ReadKafka) -> (Vec<String>, Vec<(i64, String)>) {
    let why = Select::keep(["offset", "error_description"]);
    let bad = read(step).step("bad", why).from(["read.errors"]);
    let good = bad.clone().step("good", Select::all()).from(["read"]);
    (table(&good).await.split_off(1), rows(&bad).await)
}

#[track_caller]
fn assert_rejected(found: &[(i64, String)], expected: &[(i64, &str)]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for ((offset, why), (at, words)) in found.iter().zip(expected) {
        assert_eq!(offset, at, "{found:#?}");
        assert!(why.starts_with(&format!("partition 0, offset {at}: ")), "{why}");
        assert_says(why, &[words]);
    }
}

#[tokio::test]
async fn a_bad_json_message_takes_no_other_with_it() {
    let (_cluster, topic) = imitation(1);
    let payloads: [&[u8]; 10] = [
        br#"{"n":1,"other":true,"to":{"city":"Oslo"}}"#,
        b"{\n  \"n\": 2\n}\n",
        br#"{"n":3"#,
        br#"}"#,
        b"",
        br#"{"n":"x"}"#,
        b"{\"n\":4}\n{\"n\":5}",
        b"{\"n\":6,\"to\":\"a\nb\"}",
        b"{\"n\":7,\"to\":\"\xff\"}",
        br#"{"n":8}"#,
    ];
    topic.send(0, payloads);
    topic.send_records([topic.record(0)]);
    let step =
        topic.reader().field("n", Type::Integer).path("city", "$.to.city").offset_field("at");
    let (good, bad) = good_and_bad(step.clone()).await;
    assert_eq!(good, ["1,Oslo,0", "2,,1", "8,,9", ",,10"]);
    let reasons = ["JSON", "JSON", "blank", "not an integer", "JSON", "JSON", "UTF-8"];
    assert_rejected(&bad, &Vec::from_iter((2..).zip(reasons)));
    assert_says(failure(&read(step)).await, &["step `read`", "partition 0, offset 2"]);
}

#[tokio::test]
async fn a_bad_csv_message_takes_no_other_with_it() {
    let (_cluster, topic) = imitation(1);
    topic.send(
        0,
        ["1;\"a\r\nb\"", "2;\"open", "3;c\"", "4;d\n5;e", "", "6", "x;f", ";", "7;g\r\n", "8;h\r"],
    );
    let step = topic.reader().format(Payload::Csv).delimiter(";").offset_field("at");
    let (good, bad) =
        good_and_bad(step.field("n", Type::Integer).field("text", Type::String)).await;
    assert_eq!(good, ["1,a\r\nb,0", "3,c\",2", ",,7", "7,g,8", "8,h,9"]);
    assert_rejected(
        &bad,
        &[(1, "quote"), (3, "more than one record"), (4, "blank"), (5, "value"), (6, "integer")],
    );
}

#[tokio::test]
async fn raw_payloads_and_keys_are_text_or_bytes() {
    let (_cluster, topic) = imitation(1);
    let record =
        |key: &'static [u8], payload: &'static [u8]| topic.record(0).key(key).payload(payload);
    let first = record(b"a", "é\n".as_bytes()).timestamp(1_000_500);
    topic.send_records([first, record(b"\xff", b""), record(b"c", b"\xfe")]);
    let step = topic.reader().format(Payload::Raw).key_field("key");
    let text = step.clone().field("text", Type::String).partition_field("p").timestamp_field("at");
    let (good, bad) = good_and_bad(text).await;
    assert_eq!(good, ["é\n,a,0,1970-01-01 00:16:40.500"]);
    assert_rejected(&bad, &[(1, "UTF-8"), (2, "UTF-8")]);
    let bytes = table(&read(step.field("bytes", Type::Binary).binary_key())).await;
    assert_eq!(bytes, ["bytes,key", "c3a90a,61", ",ff", "fe,63"]);
}

#[tokio::test]
async fn a_message_without_an_event_time_is_rejected() {
    let (_cluster, topic) = imitation(1);
    topic.send(0, [r#"{"at":"2026-01-31 12:00:00"}"#, "{}", "{"]);
    let step = topic.reader().field("at", Type::Timestamp).watermark(Watermark::new("at"));
    let (good, bad) = good_and_bad(step).await;
    assert_eq!(good, ["2026-01-31 12:00:00"]);
    assert_rejected(&bad, &[(1, "event time is null"), (2, "JSON")]);
}

#[tokio::test]
async fn what_is_written_is_read_back_the_same() {
    let texts = [Some("plain"), Some("a,\"b\"\r\nc"), Some(""), None];
    let written = texts.map(|text| (text.map(|it| it.len() as i64), text.map(str::to_owned)));
    let input = written.iter().fold(Rows::new(), |rows, (n, text)| {
        rows.row([("n", Value::from(*n)), ("text", Value::from(text.clone()))])
    });
    for format in [Payload::Json, Payload::Csv] {
        let (_cluster, topic) = imitation(1);
        let write = topic.writer().format(format).at_once();
        let transformation =
            Transformation::new("write").step("rows", input.clone()).step("write", write);
        finishes(transformation.run()).await.unwrap();
        let step =
            topic.reader().format(format).field("n", Type::Integer).field("text", Type::String);
        assert_eq!(rows::<(Option<i64>, Option<String>)>(&read(step)).await, written, "{format:?}");
    }
}

#[tokio::test]
async fn a_key_goes_to_the_partition_that_java_would_choose() {
    let (_cluster, topic) = imitation(7);
    let input = Rows::new().row([("key", "foobar".into()), ("value", Value::Null)]);
    let write = topic.writer().format(Payload::Raw).fields(["value"]).key("key").at_once();
    let transformation = Transformation::new("write").step("rows", input).step("write", write);
    finishes(transformation.run()).await.unwrap();
    let [message] = &topic.messages()[..] else { panic!("there is not one message") };
    // Kafka's murmur2 of "foobar" is -790332482.
    assert_eq!(message.partition, (-790_332_482 & i32::MAX) % 7);
    assert_eq!((message.key.as_deref(), &message.payload), (Some(&b"foobar"[..]), &None));
}

#[tokio::test]
async fn a_row_that_is_too_large_is_rejected_before_anything_is_promised() {
    let (_cluster, topic) = imitation(1);
    let limit = KafkaConnection::new().property("message.max.bytes", "1000");
    let write = topic.writer().format(Payload::Raw).fields(["n"]).key("repeat('k', 960 + n)");
    let transformation = numbers(5)
        .step("write", write.connection(limit).at_once())
        .step("bad", Select::keep(["n"]))
        .from(["write.errors"]);
    assert_eq!(rows::<i64>(&transformation).await, [4, 5]);
    assert_eq!(topic.texts(), ["1", "2", "3"]);
}

#[cfg(feature = "cli")]
#[test]
fn a_preview_writes_nothing() {
    let (_cluster, topic) = imitation(1);
    let folder = crate::files::Folder::job(&format!(
        "steps: [generate: 2, {{ name: out, write_kafka: {{ brokers: '{}', topic: things }} }}]",
        topic.brokers
    ));
    assert_eq!(
        folder.samovar("preview job.yaml --step out --format csv").with_code(0).stdout,
        "n\n1\n2\n"
    );
    assert!(topic.messages().is_empty());
}

#[tokio::test]
async fn a_run_that_could_never_commit_is_refused() {
    let (_cluster, topic) = imitation(1);
    let transformation = Transformation::new("endless")
        .step("read", topic.reader().field("n", Type::Integer))
        .step("write", topic.writer());
    transformation.check().await.unwrap();
    assert_says(failure(&transformation).await, &["no end and no checkpoints", "at_once"]);
}

#[tokio::test]
async fn brokers_that_are_away_fail_the_run_before_it_starts() {
    let (cluster, topic) = imitation(1);
    cluster.broker_down(1).unwrap();
    let brief = KafkaConnection::new().timeout("300ms");
    let reading = read(topic.reader().field("n", Type::Integer).connection(brief.clone()));
    for transformation in [reading, numbers(1).step("write", topic.writer().connection(brief))] {
        let error = failure(&transformation).await;
        assert_eq!(error.kind(), ErrorKind::Init);
        assert_says(error, &["the topic `things`", &topic.brokers, "300ms"]);
    }
}

#[tokio::test]
async fn mistakes_are_found_without_a_broker() {
    let fields = "fields: { n: integer }";
    for (options, words) in [
        ("format: csv".to_owned(), "`fields` must name"),
        (format!("{fields}, format: raw"), "a string or binary"),
        (format!("{fields}, delimiter: ';'"), "only CSV"),
        (format!("{fields}, format: csv, paths: {{ a: $.a }}"), "only JSON"),
        (format!("{fields}, key_field: n"), "two fields"),
        (format!("{fields}, start: yesterday"), "`start` cannot be"),
        (format!("{fields}, end: earliest"), "`end` cannot be"),
        (format!("{fields}, watermark: {{ time: m }}"), "`m`"),
        (format!("{fields}, connection: {{ password: hush }}"), "go together"),
        (
            format!("{fields}, connection: {{ properties: {{ sasl.pasword: hush }} }}"),
            "sasl.pasword",
        ),
        (format!("{fields}, connection: {{ properties: {{ acks: 0 }} }}"), "cannot be set"),
        (
            format!(
                "{fields}, connection: {{ properties: {{ topic.auto.offset.reset: latest }} }}"
            ),
            "skip_lost",
        ),
    ] {
        let error =
            mistake(&format!("steps: [read_kafka: {{ brokers: localhost, topic: t, {options} }}]"))
                .await;
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert!(!error.to_string().contains("hush"), "{error}");
        assert_says(error, &[words]);
    }
    let write = "steps: [rows: [{ a: 1, b: 2 }], write_kafka: { brokers: localhost, topic: ";
    assert_says(mistake(&format!("{write} t, format: raw }}]")).await, &["one field, not 2"]);
    assert_says(mistake(&format!("{write} a b }}]")).await, &["not the name of a topic"]);
    let secrets = KafkaConnection::new().login("ada", "hush").property("ssl.key.password", "hush");
    assert!(
        !format!("{:?}", ReadKafka::new("localhost", "t").connection(secrets)).contains("hush")
    );
}

#[tokio::test]
async fn the_writer_passes_all_its_rows_on() {
    let (_cluster, topic) = imitation(1);
    for count in [0, 1, 17] {
        for writer in [topic.writer(), topic.writer().at_once()] {
            let passing = numbers(count).step("write", writer).step("next", Select::all());
            assert_eq!(rows::<u64>(&passing.batch_size(16)).await, Vec::from_iter(1..=count));
        }
    }
}
