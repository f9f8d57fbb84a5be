//! Masks and regular expressions beside Java's own, on the cases that tests/java generates.

use std::process::Command;

use samovar::steps::{Compute, from_iter};
use samovar::{Mask, Transformation, Type};
use serde::{Deserialize, Serialize};

use crate::masks::support::{read, write};

fn java(arguments: &[&str]) -> String {
    let output = Command::new("java")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .arg("-XX:TieredStopAtLevel=1")
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs Java 17, whose locale data the masks have"]
async fn masks_read_and_write_as_java_does() {
    let cases =
        java(&["tests/java/MaskCases.java", "tests/suite/masks", "src/row/mask/locales.tsv"]);
    let lines: Vec<Vec<&str>> = cases.lines().map(|line| line.split('\t').collect()).collect();

    let (mut compared, mut differences) = (0, Vec::new());
    for group in lines.chunk_by(|_, next| next[0] != "mask") {
        let [_, kind, format, locale, zone, lenient] = group[0][..] else { panic!("{group:?}") };
        let (kind, mask) = (kind.parse::<Type>().unwrap(), Mask::new(format).locale(locale));
        let mask = if zone.is_empty() { mask } else { mask.zone(zone) };
        let mask = if lenient == "true" { mask.lenient() } else { mask };
        let cases = |verb| -> (Vec<&str>, Vec<&str>) {
            group.iter().filter(|case| case[0] == verb).map(|case| (case[1], case[2])).unzip()
        };
        let mut compare = |verb, given: &str, ours: Option<&str>, java: Option<&str>| {
            compared += 1;
            if ours != java {
                differences
                    .push(format!("{kind}, {mask}: {verb} {given:?}: {ours:?}, not {java:?}"));
            }
        };

        let (values, expected) = cases("write");
        for (at, ours) in write(kind, mask.clone(), &values).await.iter().enumerate() {
            compare("writes", values[at], Some(ours), Some(expected[at]));
        }

        let (texts, expected) = cases("read");
        // Java's spelling of a value becomes ours.
        let expected =
            Vec::from_iter(expected.iter().map(|it| if it.is_empty() { "?" } else { it }));
        let expected = read(kind, &expected).await;
        for (at, ours) in read(kind.with_mask(mask.clone()), &texts).await.iter().enumerate() {
            compare("reads", texts[at], ours.as_deref(), expected[at].as_deref());
        }
    }
    println!("{compared} cases were compared");
    assert!(compared > 100_000);
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct PatternCase {
    pattern: String,
    text: String,
    whole: bool,
    group: Option<String>,
    replaced: String,
    second: Option<String>,
}

#[tokio::test]
#[ignore = "needs Java 17, whose word boundaries the patterns have"]
async fn patterns_match_as_in_java() {
    let cases = java(&["tests/java/PatternCases.java"]);
    let cases: Vec<PatternCase> =
        cases.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let results = Compute::new()
        .field("whole", "java_matches(text, pattern)")
        .field("group", "java_group(text, pattern, 1)")
        .field("replaced", r"java_replace_all(text, pattern, '<$0\$>')")
        .field("second", "java_split_part(text, pattern, 2)");
    let ours: Vec<PatternCase> = Transformation::new("patterns")
        .step("cases", from_iter(cases.clone()))
        .step("results", results)
        .collect()
        .await
        .unwrap();
    assert_eq!(ours.len(), 30_000);
    ours.iter().zip(&cases).for_each(|(ours, java)| assert_eq!(ours, java));
}
