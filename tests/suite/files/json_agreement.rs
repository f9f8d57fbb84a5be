//! `read_json` accepts the lines that `serde_json` does, and finds the same values in them.

use proptest::prelude::*;
use samovar::steps::ReadJson;
use samovar::{Transformation, Type};
use serde_json::{Map, Value};

use super::{Folder, seeded};

const KEYS: [&str; 4] = ["a", "b\"é", "a key that is longer than one comparison covers", "unread"];

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-99..99).prop_map(Value::from),
        (-1e6..1e6).prop_map(Value::from),
        "[a-z\"\\\\\n\u{1}é😀{},: ]{0,40}".prop_map(Value::from),
        "[a-zé]{0,40}".prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            inner.prop_map(|value| serde_json::json!({ "k": value, "z": [] })),
        ]
    })
}

/// An object, often with one byte changed, added or removed.
fn line() -> impl Strategy<Value = Vec<u8>> {
    let keys = prop::sample::subsequence(KEYS.to_vec(), 0..=4);
    let values = prop::collection::vec(value(), 4);
    let bytes = prop::sample::select(b"\"\\{}[],: \t0-.eu\x01\xff".to_vec());
    let damage = (0..6, any::<prop::sample::Index>(), bytes);
    (keys, values, damage).prop_map(|(keys, values, (how, at, byte))| {
        let object: Map<_, _> = keys.into_iter().map(String::from).zip(values).collect();
        let mut line = serde_json::to_vec(&object).unwrap();
        let at = at.index(line.len());
        match how {
            0 => line[at] = byte,
            1 => line.insert(at, byte),
            2 => drop(line.remove(at)),
            _ => {}
        }
        line
    })
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Texts {
    a: Option<String>,
    #[serde(rename = "b\"é")]
    b: Option<String>,
    #[serde(rename = "a key that is longer than one comparison covers")]
    c: Option<String>,
}

async fn read(lines: &[Vec<u8>]) -> Vec<[Option<String>; 3]> {
    let folder = Folder::new().with("in.jsonl", [b"{}\n".to_vec(), lines.join(&b'\n')].concat());
    let source = ReadJson::new(folder.path("in.jsonl").display().to_string());
    let source = KEYS[..3].iter().fold(source, |source, key| source.field(*key, Type::String));
    let rows = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let sink = std::sync::Arc::clone(&rows);
    let keep = move |it: Texts| sink.lock().unwrap().push([it.a, it.b, it.c]);
    Transformation::new("agreement")
        .step("in", source)
        .step("rows", samovar::steps::for_each(keep))
        .step("rejects", samovar::steps::Filter::new("false"))
        .from(["in.errors"])
        .run()
        .await
        .unwrap();
    rows.lock().unwrap().split_off(1)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn lines_agree_with_serde_json(mut lines in prop::collection::vec(line(), 100)) {
        // A number too large for a float is valid JSON, which only `serde_json` refuses.
        let parse = |line: &Vec<u8>| serde_json::from_slice::<Map<String, Value>>(line);
        lines.retain(|line| !parse(line).is_err_and(|why| why.to_string().contains("out of range")));
        // A key with a space more is still its column.
        let letters = |key: &str| key.replace([' ', '\t', '-'], "");
        let is_alike = |key: &String| KEYS.iter().any(|it| it != key && letters(it) == letters(key));
        lines.retain(|line| !parse(line).is_ok_and(|object| object.keys().any(is_alike)));
        let expected: Vec<_> = lines.iter().filter_map(|line| parse(line).ok()).collect();
        let rows = tokio::runtime::Runtime::new().unwrap().block_on(read(&lines));
        prop_assert_eq!(rows.len(), expected.len());
        for (row, object) in rows.iter().zip(&expected) {
            for (text, key) in row.iter().zip(KEYS) {
                match object.get(key).unwrap_or(&Value::Null) {
                    Value::Null => prop_assert_eq!(text, &None),
                    Value::String(string) => prop_assert_eq!(text.as_ref(), Some(string)),
                    other => {
                        let found: Value = serde_json::from_str(text.as_ref().unwrap()).unwrap();
                        prop_assert_eq!(&found, other);
                    }
                }
            }
        }
    }
}
