//! Masks. The first byte chooses the type and the second the flags. The first line has the pattern
//! and the other options, with tabs between them, and each further line has a text.

use samovar::steps::{Select, for_each, from_iter};
use samovar::{Declared, Mask, Transformation, Type};

use super::{attempt, our_text, pick};

const NUMBERS: &[&str] = &["0", "-1234.5", "0.0005", "-9223372036854775808", "1.7e308", "5e-324"];
const TIMES: &[&str] =
    &["2026-01-31", "0001-01-01", "2026-03-29 01:30:00.12", "9999-12-31 23:59:59.999999"];

/// Each with values that are always written.
const TYPES: &[(Type, &[&str])] = &[
    (Type::Date, TIMES),
    (Type::Timestamp, TIMES),
    (Type::Integer, NUMBERS),
    (Type::Number, NUMBERS),
    (Type::Decimal { precision: 38, scale: 4 }, NUMBERS),
    (Type::Decimal { precision: 38, scale: 38 }, NUMBERS),
    (Type::Boolean, &["true", "false"]),
];

pub fn both_ways(input: &[u8]) {
    let [kind, flags, text @ ..] = input else { return };
    let (kind, values) = pick(TYPES, *kind);
    let text = String::from_utf8_lossy(text);
    let (options, texts) = text.split_once('\n').unwrap_or((&text, ""));
    let mask = mask(options, *flags);
    let (reading, writing) = (kind.with_mask(mask.clone()), Type::String.with_mask(mask));
    convert(texts.lines(), [reading.clone(), writing.clone()]);
    convert(texts.lines().chain(values.iter().copied()), [kind.into(), writing, reading]);
}

fn mask(options: &str, flags: u8) -> Mask {
    let setters: [fn(Mask, String) -> Mask; 7] = [
        |_, format| Mask::new(format),
        Mask::locale,
        Mask::zone,
        Mask::rounding,
        Mask::decimal,
        Mask::grouping,
        Mask::currency,
    ];
    let given = setters.iter().zip(options.split('\t')).filter(|(_, text)| !text.is_empty());
    let mask = given.fold(Mask::default(), |mask, (set, text)| set(mask, text.to_owned()));
    let switches = [Mask::lenient, Mask::tolerant, Mask::or_iso].into_iter().enumerate();
    switches.filter(|(bit, _)| flags >> bit & 1 == 1).fold(mask, |mask, (_, set)| set(mask))
}

/// Converts to each type in turn, and drops what does not fit.
fn convert<'a>(texts: impl Iterator<Item = &'a str>, types: impl IntoIterator<Item = Declared>) {
    let texts = Vec::from_iter(texts.map(String::from));
    let mut masks = Transformation::new("masks").step("0", from_iter(texts));
    let mut last = "0".to_owned();
    for (declared, number) in types.into_iter().chain([Type::String.into()]).zip(1..) {
        masks = masks
            .step(format!("{number}"), Select::all().convert("value", declared))
            .from([last])
            .step(format!("why {number}"), Select::keep(["error_description"]))
            .from([format!("{number}.errors")])
            .step(format!("refused {number}"), for_each(drop::<String>));
        last = format!("{number}");
    }
    _ = attempt(masks.step("last", Select::all()).from([last]).collect::<Option<String>>());
}

pub fn seeds() -> Vec<Vec<u8>> {
    let dates = [
        "\n2026-01-31\n20260131\n2026/01/31 23:59:59.500\n01/02/2026",
        "\tde\tEurope/Berlin\n31. Januar 2026\nSa., 31 Jan. 26 11:59 PM CET\n2026-03-29T02:30+01:00",
    ];
    let numbers = [
        "\n12\n-1,234.50\n(1.5)\n1.2E3\n50%\n$7",
        "\tfr-CH\t\thalf_up\t,\t'\t€\n1'234,5\n-0,125 €\nNaN\n∞",
    ];
    let mut seeds = vec![b"\x06\0Y/N\nY\nno".to_vec()];
    for (name, kinds, rests) in [("dates", 0..2, dates), ("numbers", 2..6, numbers)] {
        let patterns = our_text(&format!("tests/suite/masks/{name}.txt"));
        for ((pattern, kind), number) in patterns.lines().zip(kinds.cycle()).zip(0u8..) {
            let text = format!("{pattern}{}", pick(&rests, number / 5));
            seeds.push([&[kind, number % 5], text.as_bytes()].concat());
        }
    }
    seeds
}
