//! Number patterns and their symbols, and words for booleans.

use proptest::prelude::*;
use samovar::{Mask, Type};

use super::support::{read, write};
use crate::engine::support::{block_on, seeded};

const MONEY: Type = Type::Decimal { precision: 10, scale: 2 };

async fn value(kind: Type, mask: impl Into<Mask>, text: &str) -> Option<String> {
    read(kind.with_mask(mask), &[text]).await.remove(0)
}

#[tokio::test]
async fn what_a_pattern_writes_it_also_reads() {
    for (mask, plain, text) in [
        (Mask::new("#,##0.00"), "-1234567.5", "-1,234,567.50"),
        (Mask::new("#,##0.00 ¤").locale("de"), "1234.5", "1.234,50 €"),
        (Mask::new("¤#,##0.00;(¤#)").currency("£"), "-1234.5", "(£1,234.50)"),
        (Mask::new("#,##0.0").decimal(","), "1234.5", "1.234,5"),
        (Mask::new("0.0").locale("sv"), "-1.5", "−1,5"),
        (Mask::new("00000.#"), "12.0", "00012"),
        (Mask::new("#.00"), "0.5", ".50"),
        (Mask::new("0.0%"), "0.075", "7.5%"),
        (Mask::new("0‰"), "0.075", "75‰"),
        (Mask::new("0.00E00"), "0.00123", "1.23E-03"),
        (Mask::new("##0.##E0"), "12300.0", "12.3E3"),
        (Mask::new("'#'0''"), "7.0", "#7'"),
        (Mask::new("0.0"), "-inf", "-∞"),
        (Mask::default().decimal(","), "1234.0625", "1234,0625"),
        (Mask::default().grouping("'"), "1234.5", "1'234.5"),
    ] {
        assert_eq!(write(Type::Number, mask.clone(), &[plain]).await, [text]);
        assert_eq!(value(Type::Number, mask, text).await.as_deref(), Some(plain));
    }
}

#[tokio::test]
async fn a_tie_in_the_exact_value_goes_to_the_even_digit() {
    let values = ["0.125", "0.375", "2.675", "0.005", "-0.001", "9.999"];
    let floats = ["0.12", "0.38", "2.67", "0.01", "-0.00", "10.00"];
    assert_eq!(write(Type::Number, "0.00", &values).await, floats);
    let decimals = ["0.12", "0.38", "2.68", "0.00", "-0.00", "10.00"];
    assert_eq!(write("decimal".parse().unwrap(), "0.00", &values).await, decimals);
}

#[tokio::test]
async fn only_a_lenient_mask_reads_what_is_not_quite_right() {
    for (kind, format, text, leniently) in [
        (Type::Number, "#,##0.00", "1,5", "15.0"),
        (Type::Number, "#,##0.00", "0,125", "125.0"),
        (Type::Number, "#,##0.00", "1234,567", "1234567.0"),
        (Type::Number, "#,##0.00", "1.234,56", "1.234"),
        (Type::Number, "0.00", "1,234", "1.0"),
        (Type::Integer, "#", "12 apples", "12"),
        (Type::Integer, "#", "-2.9", "-2"),
    ] {
        assert_eq!(value(kind, format, text).await, None, "{text}");
        assert_eq!(
            value(kind, Mask::new(format).lenient(), text).await.as_deref(),
            Some(leniently)
        );
    }
}

#[tokio::test]
async fn a_value_fits_its_type_exactly_or_not_at_all() {
    for (kind, text, expected) in [
        (MONEY, "1,234.500", Some("1234.50")),
        (MONEY, "1,234.505", None),
        (MONEY, "100,000,000", None),
        (Type::Integer, "-9,223,372,036,854,775,808", Some("-9223372036854775808")),
        (Type::Integer, "9,223,372,036,854,775,808", None),
        (Type::Integer, "1.5e+3", Some("1500")),
        (Type::Number, "1E999", None),
        (Type::Number, "1E-99999999999999999999", None),
        (Type::Number, "-", None),
    ] {
        assert_eq!(value(kind, "#,##0.00", text).await.as_deref(), expected, "{text}");
    }
}

#[tokio::test]
async fn keyboard_characters_do_for_a_locales_own() {
    for (locale, text) in [("fr", "-1 234,5 %"), ("sv", "-1 234,5%"), ("de-CH", "-1'234.5 %")] {
        let mask = Mask::new("#,##0.0 %").locale(locale);
        assert_eq!(value(Type::Number, mask, text).await.as_deref(), Some("-12.345"));
    }
}

#[tokio::test]
async fn a_boolean_has_two_words() {
    assert_eq!(write(Type::Boolean, "ja/nein", &["true", "false"]).await, ["ja", "nein"]);
    let values = read(Type::Boolean.with_mask("ja/nein"), &["JA", " nein", "true"]).await;
    assert_eq!(values, [Some("true".into()), Some("false".into()), None]);
}

#[tokio::test]
async fn every_listed_pattern_reads_what_it_writes() {
    for format in include_str!("numbers.txt").lines() {
        let text = write(Type::Integer, format, &["7"]).await.remove(0);
        assert_eq!(value(Type::Integer, format, &text).await.as_deref(), Some("7"), "{format}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_number_that_is_written_whole_is_read_back(
        values in prop::collection::vec(
            prop_oneof![prop::num::f64::NORMAL, any::<i32>().prop_map(|it| f64::from(it) / 100.0)],
            50,
        ),
        mask in prop::sample::select(vec![
            Mask::default(),
            Mask::default().grouping("_"),
            Mask::new("0.################E0;(#)"),
        ]),
        locale in prop::sample::select(vec!["en", "de", "fr", "sv"]),
    ) {
        let (plain, mask) = (Vec::from_iter(values.iter().map(f64::to_string)), mask.locale(locale));
        let back = block_on(0, async {
            let plain = Vec::from_iter(plain.iter().map(String::as_str));
            let texts = write(Type::Number, mask.clone(), &plain).await;
            read(Type::Number.with_mask(mask), &Vec::from_iter(texts.iter().map(String::as_str))).await
        });
        prop_assert_eq!(Vec::from_iter(back.iter().flatten().map(|it| it.parse::<f64>().unwrap())), values);
    }
}

#[tokio::test]
async fn a_tolerant_mask_takes_loose_digits_but_no_other_text() {
    let declared = Type::Integer.with_mask(Mask::new("#,##0").tolerant());
    let found = read(declared, &["1,5", "-2.9", "12 apples"]).await;
    assert_eq!(found, [Some("15".into()), Some("-2".into()), None]);
}

#[tokio::test]
async fn a_mask_rounds_by_its_rule() {
    for (rule, expected) in [
        ("half_up", ["0.3", "-0.3", "0.0", "10.0"]),
        ("down", ["0.2", "-0.2", "0.0", "9.9"]),
        ("ceiling", ["0.3", "-0.2", "0.1", "10.0"]),
    ] {
        for kind in [Type::Number, "decimal".parse().unwrap()] {
            let (mask, values) =
                (Mask::new("0.0").rounding(rule), ["0.25", "-0.25", "0.001", "9.99"]);
            assert_eq!(write(kind, mask, &values).await, expected, "{rule}");
        }
    }
}
