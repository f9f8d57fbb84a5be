//! Kettle's steps for Kafka.

use samovar::Transformation;
use samovar::kettle::Project;

use super::imitation;
use super::topic::Topic;
use crate::engine::support::finishes;
use crate::files::Folder;

fn load(kind: &str, topic: &Topic) -> Transformation {
    let path = format!("{}/tests/kettle/kafka/{kind}.ktr", env!("CARGO_MANIFEST_DIR"));
    Project::new().load(path).unwrap().set_var("brokers", &topic.brokers)
}

#[tokio::test]
async fn the_producer_sends_keys_and_messages_as_text() {
    let (_cluster, topic) = imitation(1);
    load("KafkaProducerOutput", &topic).run().await.unwrap();
    let sent = topic.messages().into_iter().map(|it| (it.key, it.payload.unwrap()));
    assert_eq!(Vec::from_iter(sent), [(Some(b"a".into()), b"1".into()), (None, b"2".into())]);
}

#[tokio::test]
async fn the_consumer_goes_on_where_its_group_has_got_to() {
    let ((_cluster, topic), folder) = (imitation(1), Folder::new());
    for messages in [&["a", "b", "c"][..], &["d"]] {
        topic.send(0, messages);
        let consumer =
            load("KafkaConsumerInput", &topic).set_var("folder", folder.path("").display());
        let run = consumer.execute().await.unwrap();
        // The last batch is not full, so only its time ends it.
        finishes(async {
            while run.report().counters("take").written < messages.len() as u64 {
                tokio::task::yield_now().await;
            }
        })
        .await;
        run.safe_stop();
        run.wait_until_finished().await.unwrap();
    }
    assert_eq!(folder.read("taken.txt"), "a\nb\nc\nd\n");
}
