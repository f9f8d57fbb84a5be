//! `samovar test`

use std::process::Command;

use super::Folder;
use super::binary::Ended;

const PRICES: &str = "
params: { rate: 1 }
steps:
  - { name: orders, read_table: { url: 'sqlite:missing.db', table: orders } }
  - { name: priced, compute: { net: 'quantity * price * ${rate}' } }
  - { name: file, write_csv: out.csv }
";

fn test(tests: &str) -> (Folder, Ended) {
    let folder = Folder::new()
        .with("project/prices.yaml", PRICES)
        .with("project/orders.csv", "code,quantity,price\nN,3,0.1\n007,1,2.5\nc,,1\n")
        .with("project/prices.test.yaml", format!("file: prices.yaml\ntests:{tests}"));
    let ended = folder.samovar("test");
    (folder, ended)
}

#[test]
fn the_example_passes() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_samovar"));
    let ended =
        Ended::of(command.args(["test", "examples"]).current_dir(env!("CARGO_MANIFEST_DIR")));
    assert!(ended.with_code(0).stdout.ends_with("2 of 2 passed\n"));
}

#[test]
fn expected_rows_take_the_types_of_those_found_and_nothing_is_written() {
    let (folder, ended) = test(
        "
  - name: from a file
    given: { orders: orders.csv }
    expect:
      file: [{ code: N, net: 0.3 }, { code: 007, net: 2.50 }, { code: c, net: ~ }]
  - name: with a parameter
    params: { rate: 2 }
    given: { orders: { rows: [{ quantity: 1, price: 1 }, { quantity: 2, price: 2 }] } }
    ordered: false
    expect: { priced: [net: 8, net: 2], priced.errors: [] }",
    );
    assert!(ended.with_code(0).stdout.ends_with("2 of 2 passed\n"));
    assert_eq!(folder.names(), ["project"]);
    folder.samovar("check --offline project").with_code(0);
}

#[test]
fn a_difference_is_shown_row_by_row() {
    let (_, ended) = test(
        "
  - name: wrong
    given: { orders: orders.csv }
    expect:
      priced: [{ code: N, net: 0.3 }, { code: 007, net: 3 }]
  - name: out of order
    given: { orders: orders.csv }
    expect: { priced: [code: c, code: N, code: 007] }",
    );
    let ended = ended.with_code(1);
    let wrong = "\
FAILED wrong (./project/prices.test.yaml:3)
  `priced` differs (- expected, + found):
     code  net
     N     0.3
  -  007   3.0
  +  007   2.5
  +  c     ∅
";
    assert!(ended.stdout.starts_with(wrong), "{}", ended.stdout);
    assert!(ended.stdout.contains("`ordered: false`") && ended.stderr.contains("2 of 2 failed"));
}

#[test]
fn mistakes_in_a_test_are_named() {
    let cases = [
        ("given: { order: [] }, expect: { priced: [] }", 1, "`orders`"),
        ("given: { orders: orders.csv }, expect: { priced: [nett: 1] }", 1, "`net`"),
        (
            "given: { orders: orders.csv }, expect: { priced: [net: one] }",
            1,
            "in the expected rows",
        ),
        ("expect: {}", 7, "expects nothing"),
        ("expect: { priced: ~ }", 7, "a list of rows"),
        ("expected: { priced: [] }", 7, "`expect`"),
    ];
    for (options, code, words) in cases {
        let stderr = test(&format!(" [{{ name: t, {options} }}]")).1.with_code(code).stderr;
        assert!(stderr.contains(words) && stderr.contains("prices.test.yaml:2"), "{stderr}");
    }
}

#[test]
fn a_step_of_kettles_is_replaced_with_its_connection() {
    let ktr = "<transformation>
      <order><hop><from>Read</from><to>Sort</to></hop></order>
      <step><name>Read</name><type>TableInput</type><connection>gone</connection><copies>2</copies></step>
      <step><name>Sort</name><type>SortRows</type>
        <fields><field><name>id</name><ascending>N</ascending></field></fields></step>
    </transformation>";
    let tests = "{ file: sort.ktr, tests: [{ name: sorts, given: { Read: [id: 1, id: 2] }, expect: { Sort: [id: 2, id: 1] } }] }";
    let folder = Folder::new().with("sort.ktr", ktr).with("sort.test.yaml", tests);
    folder.samovar("test sort.test.yaml").with_code(0);
    let misspelled = folder.with("sort.test.yaml", tests.replace("Read", "Reed"));
    assert!(misspelled.samovar("test").with_code(1).stderr.contains("`Read`"));
}
