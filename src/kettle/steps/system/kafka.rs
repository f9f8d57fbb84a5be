//! Steps that read and write Kafka topics.

use serde_json::{Map, Value as Json, json};

use crate::error::Result;
use crate::kettle::children::Child;
use crate::kettle::connections::password;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

const PROPERTIES: &str = "Properties go to librdkafka; those that only Java's client knows, such as key stores, are refused.";

pub const PRODUCER: StepType =
    step_type!(["KafkaProducerOutput", "KettleKafkaProducerOutput"], producer)
        .harmless("clusterName topicField")
        .lacks(&[("topicInField", "a topic from a field"), ("headersField", "headers")])
        .notes(&["Keys and messages are sent as text or bytes. The topic must exist.", PROPERTIES]);

pub const CONSUMER: StepType = step_type!(["KafkaConsumerInput", "KettleKafkaConsumerInput", "KafkaConsumer"], consumer)
    .runs_without_input()
    .harmless("clusterName PARALLELISM prefetchMessageCount AUTO_COMMIT maxIdleTimeMs executionInformationLocation executionDataProfile kafkaName")
    .lacks(&[("stopWhenIdle", "stopping when idle"), ("headersField/outputName", "headers")])
    .notes(&[
        "It reads one topic, and must be the only consumer in its group. Offsets are committed after each batch.",
        "Passing on the rows of one of the child's steps is refused, and so are keys and messages that are neither text nor bytes.",
        PROPERTIES,
    ]);

/// The options that native steps share, and `auto.offset.reset`.
fn connection(step: &mut Lowering, xml: Xml) -> (Json, Option<String>) {
    xml.choice("connectionType", &[("DIRECT", ())]);
    let (mut connection, mut properties, mut reset) = (Map::new(), Map::new(), None);
    properties
        .extend(xml.given("clientId").map(|it| ("client.id".into(), xml.template_of(it).into())));
    for option in xml.all("advancedConfig/option|options/option") {
        let part = |name| option.element.attribute(name).unwrap_or_else(|| option.text(name));
        match (part("property"), part("value")) {
            (_, "")
            | ("acks" | "enable.idempotence" | "enable.auto.commit" | "max.poll.records", _) => {}
            ("auto.offset.reset", value) => reset = Some(xml.substitute(value)),
            ("security.protocol", value) if ["SSL", "PLAINTEXT"].contains(&value) => {
                connection.insert("tls".into(), (value == "SSL").into());
            }
            (name, value) if ["password", "secret", "jaas"].iter().any(|it| name.contains(it)) => {
                let secret = step.secret(name, &password(xml, value));
                properties.insert(name.into(), secret.into());
            }
            (name, value) => _ = properties.insert(name.into(), xml.template_of(value).into()),
        }
    }
    connection.insert("properties".into(), properties.into());
    let (brokers, topic) = (xml.template("directBootstrapServers"), xml.template("topic"));
    (json!({ "brokers": brokers, "topic": topic, "connection": connection }), reset)
}

async fn producer(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (options, _) = connection(step, xml);
    let sent = |name: &str| {
        let field = step.field(&xml.substitute(name))?;
        if field.kind == Kind::Binary { Ok(field.value) } else { field.to(Kind::String) }
    };
    let key = xml.given("keyField").map(sent).transpose()?.map(|it| it.nulled().sql);
    let message = sent(xml.text("messageField"))?;
    let message = step.temporary(message).await?.name;
    let more = json!({ "format": "raw", "fields": [message], "key": key, "at_once": true });
    step.add("write_kafka", merged(options, more)).await
}

async fn consumer(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (options, reset) = connection(step, xml);
    let options = merged(options, json!({ "group": xml.template("consumerGroup") }));
    if xml.all("topic").len() > 1 {
        xml.refuse("topic", "reading several topics");
    }
    if xml.given("SUB_STEP|subStep").is_some() && !step.readers.is_empty() {
        xml.refuse("SUB_STEP|subStep", "passing on the rows of the child");
    }
    let old = xml.all("OutputField");
    let field = |kafka_name: &'static str| {
        let found = old.iter().find(|it| it.element.attribute("kafkaName") == Some(kafka_name));
        let (name, kind) = match found {
            Some(it) => (it.text(""), it.element.attribute("type").unwrap_or_default()),
            None => (
                xml.text(&format!("{kafka_name}Field/outputName")),
                xml.text(&format!("{kafka_name}Field/type")),
            ),
        };
        if ["key", "message"].contains(&kafka_name) && !["", "String", "Binary"].contains(&kind) {
            xml.refuse("OutputField", format_args!("a {kafka_name} of the type {kind}"));
        }
        (kafka_name, xml.substitute(name), kind == "Binary")
    };
    let fields = ["key", "message", "topic", "partition", "offset", "timestamp"].map(field);
    let rows = xml.count::<u64>("batchSize").unwrap_or(0);
    let every = xml.number::<u64>("batchDuration").filter(|it| *it > 0).map(|it| format!("{it}ms"));
    let file = Child::Path(xml.text("transformationPath|pipelinePath").into()).find(xml.scope());
    let file = file
        .map_err(|error| xml.report("transformationPath|pipelinePath", error))
        .unwrap_or_default();
    // The first copy reads all the partitions.
    if step.whole.copy > 0 {
        return Ok(());
    }

    let reading = json!({
        "format": "raw",
        "fields": { "message": if fields[1].2 { "binary" } else { "string" } },
        "key_field": "key",
        "binary_key": fields[0].2,
        "partition_field": "partition",
        "offset_field": "offset",
        "timestamp_field": "timestamp",
        "start": reset.unwrap_or("latest".into()),
    });
    step.add("read_kafka", merged(options.clone(), reading)).await?;
    step.set("topic", Value::template(&xml.template("topic"))).await?;
    step.set("timestamp", Value::new("to_unix_millis(\"timestamp\")", Kind::Integer)).await?;
    let mut selected = Vec::new();
    for (kafka_name, name, _) in fields {
        selected.push((
            step.field(kafka_name)?,
            if name.is_empty() { kafka_name.to_owned() } else { name },
        ));
    }
    let places = json!({ "partition_field": selected[3].1, "offset_field": selected[4].1 });
    step.select(selected).await?;
    step.add(
        "run",
        json!({ "file": xml.path_of(&file.to_string_lossy()), "rows": rows, "every": every }),
    )
    .await?;
    step.add("commit_kafka", merged(options, places)).await?;
    if !step.readers.is_empty() {
        step.add("filter", json!("false")).await?;
    }
    Ok(())
}
