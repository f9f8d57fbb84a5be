//! No digit of a decimal is lost unasked.

use samovar::Result;

use crate::files::{Folder, assert_says};

async fn text(folder: Folder, steps: &str) -> Result<String> {
    Ok(folder.load(&format!("steps: [{steps}]"))?.collect::<String>().await?.remove(0))
}

async fn product([a, b]: [&str; 2], kind: &str) -> Result<String> {
    let steps = format!(
        "rows: [{{ a: '{a}', b: '{b}' }}], select: {{ convert: {{ a: '{kind}', b: '{kind}' }} }}, \
         compute: {{ x: a * b }}, select: [x]"
    );
    text(Folder::new(), &steps).await
}

#[tokio::test]
async fn a_product_is_exact_or_an_error() {
    let long = ["999999999999999999", "123456789012345678"];
    let exact = [
        (["12", "12"], "decimal(2, 0)", "144"),
        (long, "decimal(18, 0)", "123456789012345677876543210987654322"),
        (
            ["123456789.123456789", "987654321.987654321"],
            "decimal(18, 9)",
            "121932631356500531.347203169112635269",
        ),
    ];
    for (factors, kind, expected) in exact {
        assert_eq!(product(factors, kind).await.unwrap(), expected);
    }
    assert_says(product(long, "decimal(38, 10)").await.unwrap_err(), &["`a * b`", "overflow"]);
    // This fits 128 bits, but has 39 digits.
    let wide = product(["12000000000000000000", "10000000000000000000"], "decimal(38, 0)").await;
    assert_says(wide.unwrap_err(), &["`a * b`", "too large"]);
}

#[tokio::test]
async fn every_way_to_a_decimal_refuses_a_digit_too_many() {
    let ways = [
        "read_csv: { path: '${here}/in.csv', fields: { x: 'decimal(5, 2)' } }",
        "read_json: { path: '${here}/number.json', fields: { x: 'decimal(5, 2)' } }",
        "read_json: { path: '${here}/string.json', fields: { x: 'decimal(5, 2)' } }",
        "read_json: '${here}/string.json', select: { convert: { x: 'decimal(5, 2)' } }",
        "read_json: '${here}/string.json', compute: { x: 'cast(x as decimal(5, 2))' }",
    ];
    let read = async |value: &str, way| {
        let folder = Folder::new()
            .with("in.csv", format!("x\n{value}\n"))
            .with("number.json", format!("{{\"x\":{value}}}"))
            .with("string.json", format!("{{\"x\":\"{value}\"}}"));
        text(folder, way).await
    };
    for way in ways {
        for value in ["1.239", "1239e-3", "0.1239E1"] {
            assert_says(
                read(value, way).await.unwrap_err(),
                &["is not a decimal(5, 2)", "round()"],
            );
        }
        for value in ["1.230", "123e-2"] {
            assert_eq!(read(value, way).await.unwrap(), "1.23", "{way}");
        }
    }
}
