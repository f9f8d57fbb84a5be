use serde_json::json;

use crate::error::Result;
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const RANDOM_VALUE: StepType = step_type!(["RandomValue"], random_value)
    .runs_without_input()
    .notes(&["Every UUID is of version 4. A random MAC is random hexadecimal text of its length."]);

#[derive(Clone, Copy)]
enum Random {
    /// A function of Java's generator, and how many draws it takes.
    Drawn(&'static str, u64, Kind),
    Uuid,
    Hexadecimal(usize),
}

const TYPES: [(&str, (Random, u32, u32)); 9] = [
    ("random number", (Random::Drawn("number", 2, Kind::Number), 10, 5)),
    ("random integer", (Random::Drawn("integer", 1, Kind::Integer), 10, 0)),
    ("random string", (Random::Drawn("text", 2, Kind::String), 13, 0)),
    ("random uuid|random uuid4", (Random::Uuid, 36, 0)),
    ("random machmacmd5", (Random::Hexadecimal(32), 100, 0)),
    ("random machmacsha1", (Random::Hexadecimal(40), 100, 0)),
    ("random machmacsha256", (Random::Hexadecimal(64), 100, 0)),
    ("random machmacsha384", (Random::Hexadecimal(96), 100, 0)),
    ("random machmacsha512", (Random::Hexadecimal(128), 100, 0)),
];

async fn random_value(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let fields =
        xml.all("fields/field").into_iter().map(|it| (it.text("name"), it.choice("type", &TYPES)));
    let fields = Vec::from_iter(fields);
    if !step.has_input {
        step.one_row().await?;
    }
    // With a seed, a row's values follow from how many draws came before.
    let (seed, before) = match xml.number::<i64>("seed") {
        Some(seed) => {
            let draws = fields
                .iter()
                .map(|(_, it)| if let Random::Drawn(_, draws, _) = it.0 { draws } else { 0 });
            let name = step.temporary_name();
            step.add(
                "sequence",
                json!({ "field": name, "start": 0, "increment": draws.sum::<u64>() }),
            )
            .await?;
            (seed.to_string(), Value::identifier(&name))
        }
        None => ("cast(floor(random() * 1e15) as integer)".to_owned(), "0".to_owned()),
    };
    let mut drawn = 0;
    for (name, (random, length, precision)) in fields {
        let value = match random {
            Random::Drawn(function, draws, kind) => {
                drawn += draws;
                Value::new(
                    format!("java_random_{function}({seed}, {before} + {})", drawn - draws),
                    kind,
                )
            }
            Random::Uuid => Value::new("uuid()", Kind::String),
            Random::Hexadecimal(length) => {
                Value::new(format!("left(encode(sha512(uuid()), 'hex'), {length})"), Kind::String)
            }
        };
        let format =
            Format { length: Some(length), precision: Some(precision), ..Format::default() };
        step.append(name, Value { may_be_empty: false, ..value.with_format(&format) }).await?;
    }
    Ok(())
}
