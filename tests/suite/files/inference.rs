//! Inference picks the narrowest type that changes no value.

use samovar::Type;

use super::{Folder, assert_says, copy};

async fn inferred(text: &str) -> Type {
    let folder = Folder::new().with("in.csv", text);
    let reader = folder.load("steps: [read_csv: '${here}/in.csv']").unwrap();
    let (schema, _rows) = reader.batches().await.unwrap();
    Type::of(schema.field(0).data_type()).unwrap()
}

#[tokio::test]
async fn values_are_written_as_they_came() {
    let columns: [(&[&str], Type); 14] = [
        (&["7", "-12", "9223372036854775807"], Type::Integer),
        (&["12.50", "3.00"], Type::Number),
        (&["7", "7.25"], Type::Number),
        (&["true", "false"], Type::Boolean),
        (&["2024-02-29"], Type::Date),
        (&["2026-01-02 03:04:05"], Type::Timestamp),
        (&["7", "007"], Type::String),
        (&["+49301234"], Type::String),
        (&["12345678901234567890123"], Type::String),
        (&["9007199254740993", "0.5"], Type::String),
        (&["12E3"], Type::String),
        (&["2026-02-30"], Type::String),
        (&["1.2.34"], Type::String),
        (&["2026-01-02T03:04:05+02:00"], Type::String),
    ];
    for (values, kind) in columns {
        let text = format!("v\n{}\n", values.join("\n"));
        assert_eq!(inferred(&text).await, kind, "{values:?}");
        assert_eq!(copy(&text, "").await.unwrap(), text);
    }
}

#[tokio::test]
async fn a_declared_type_accepts_more_spellings() {
    let text = "i,b,at\n 007 ,yes,2026-01-02T03:04:05+02:00\n";
    let written = copy(text, "fields: { i: integer, b: boolean, at: timestamp }").await;
    assert_eq!(written.unwrap(), "i,b,at\n7,true,2026-01-02 01:04:05\n");
}

#[tokio::test]
async fn a_value_after_the_sample_is_refused_rather_than_changed() {
    let text = format!("zip,city\n{}01067,Dresden\n", "10115,Berlin-Mitte\n".repeat(120_000));
    let error = copy(text, "").await.unwrap_err();
    assert_says(error, &["in.csv:120002", "`zip`", "01067", "inferred", "`fields`"]);
}

#[tokio::test]
async fn arithmetic_on_a_string_names_the_value_that_made_it_one() {
    let folder = Folder::new().with("in.csv", "price\n1.5\nn/a\n");
    let yaml = "steps: [read_csv: '${here}/in.csv', compute: { twice: price * 2 }]";
    assert_says(folder.load(yaml).unwrap().run().await.unwrap_err(), &["in.csv:3", "n/a"]);
}
