//! Texts through a mask and back, by way of `select`.

use samovar::steps::{Log, Select, from_iter};
use samovar::{Declared, Mask, Transformation, Type};
use serde::{Deserialize, Serialize};

#[derive(Clone, Deserialize, Serialize)]
struct Numbered {
    at: usize,
    text: String,
}

/// The plain form of what each text is read as, or `None` if it is refused.
pub async fn read(declared: impl Into<Declared>, texts: &[&str]) -> Vec<Option<String>> {
    convert(texts, declared.into(), Type::String.into()).await
}

/// What each value, given in its plain form, is written as.
pub async fn write(kind: Type, mask: impl Into<Mask>, values: &[&str]) -> Vec<String> {
    let written = convert(values, kind.into(), Type::String.with_mask(mask)).await;
    written.into_iter().map(|text| text.expect("the value has its type")).collect()
}

async fn convert(texts: &[&str], first: Declared, second: Declared) -> Vec<Option<String>> {
    let rows = texts.iter().enumerate().map(|(at, text)| Numbered { at, text: text.to_string() });
    let converted: Vec<Numbered> = Transformation::new("masks")
        .step("texts", from_iter(Vec::from_iter(rows)))
        .step("first", Select::all().convert("text", first))
        .step("refused", Log::new())
        .from(["first.errors"])
        .step("second", Select::all().convert("text", second))
        .from(["first"])
        .collect()
        .await
        .unwrap();
    let mut all = vec![None; texts.len()];
    converted.into_iter().for_each(|row| all[row.at] = Some(row.text));
    all
}
