//! Titles, blank rows, trailing delimiters and stray quotes.

use super::{Folder, assert_says, copy};

const CLEAN: &str = "id,name,price\n1,Zoë,2.5\n2,Bob,3.5\n3,,4.5\n";

async fn assert_all_give(clean: &str, forms: &[String]) {
    for form in forms {
        assert_eq!(
            copy(form, "").await.map_err(|it| it.to_string()).as_deref(),
            Ok(clean),
            "{form:?}"
        );
    }
}

/// The good rows, and the line and the message of each of the others.
pub async fn sorted(content: impl AsRef<[u8]>, options: &str) -> (String, Vec<String>) {
    let folder = Folder::new().with("in.csv", content);
    let yaml = format!(
        "steps:
          - read_csv: {{ path: '${{here}}/in.csv', {options} }}
          - write_csv: ${{here}}/good.csv
          - from: read_csv.errors
            select: [error_description]
          - write_csv: {{ path: '${{here}}/bad.csv', header: false }}"
    );
    folder.load(&yaml).unwrap().run().await.unwrap();
    let bad = folder.read("bad.csv");
    let bad = bad.lines().filter_map(|line| Some(line.split_once("in.csv:")?.1.to_owned()));
    (folder.read("good.csv"), bad.collect())
}

#[tokio::test]
async fn a_title_is_skipped() {
    let titles = [
        "Sales\n",
        "Sales\n\n",
        "Sales,,\n,,\n",
        ",Sales,\n",
        "Sales, January\n",
        "Sales, Q1, 2026\n",
        "Sales, north, south, east\n",
        "Sales; all shops | net\n",
        "Sales, north, south, east, west\n\n",
        "\"Best\" sellers\n",
        "\"Sales\n",
        "Sales\nExported:,2026-01-31\nBy:,Ann\n\n",
        "Details,,Values\n\n",
        "# made by a script\n# version 2\n",
    ];
    for delimiter in [",", ";", "\t", "|"] {
        let table = CLEAN.replace(',', delimiter);
        let padded =
            |title: &str| title.replace(", ", "\0").replace(',', delimiter).replace('\0', ", ");
        assert_all_give(CLEAN, &titles.map(|title| padded(title) + &table)).await;
    }
}

#[tokio::test]
async fn a_title_above_only_text_or_years_is_skipped() {
    for clean in ["name,city,country\nAnn,Oslo,NO\n", "country,2024,2025\nNO,1,2\n"] {
        assert_all_give(
            clean,
            &["Sales\n", "Sales,,\n", "Sales\n\n"].map(|it| it.to_owned() + clean),
        )
        .await;
    }
}

#[tokio::test]
async fn a_sentence_above_two_columns_is_a_title() {
    let clean = "name,city\nAnn,Oslo\n";
    assert_all_give(clean, &[format!("All our customers\n{clean}")]).await;
    assert_all_give("id,n\n1,2\n", &["Sales, January\nid,n\n1,2\n".into()]).await;
}

#[tokio::test]
async fn commas_in_the_rows_do_not_hide_the_delimiter() {
    let table = "id;price;tax\n1;2,5;0,25\n2;3,5;0,75\n";
    let forms = ["", "Sales, January\n", "Sales, north, south\nBy Ann, Bob\n"];
    assert_all_give(
        "id,price,tax\n1,2.5,0.25\n2,3.5,0.75\n",
        &forms.map(|it| it.to_owned() + table),
    )
    .await;
}

#[tokio::test]
async fn a_header_is_not_taken_for_a_title() {
    let files = [
        (",name,city\na,Ann,Oslo\n", "field_1,name,city\na,Ann,Oslo\n"),
        ("name,,city\nAnn,x,Oslo\nBob,y,Rome\n", "name,field_2,city\nAnn,x,Oslo\nBob,y,Rome\n"),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", "id,tags\n1,a;b;c\n2,d;e;f\n"),
        ("name\nAnn\nBob\nx;y;z\n", "name\nAnn\nBob\n\"x;y;z\"\n"),
        ("a,\"b;c\"\n", "a,\"b;c\"\n"),
    ];
    for (file, clean) in files {
        assert_all_give(clean, &[file.into(), clean.into()]).await;
    }
}

#[tokio::test]
async fn a_doubtful_title_is_settled_by_skip_or_by_fields() {
    let file = "People,\nname,city\nAnn,Oslo\n";
    assert_says(
        copy(file, "").await.unwrap_err(),
        &["in.csv:1", "\"People\"", "`skip: 1`", "`skip: 0`"],
    );
    for options in ["skip: 1", "fields: { city: string }"] {
        assert_eq!(copy(file, options).await.unwrap(), "name,city\nAnn,Oslo\n");
    }
    assert_eq!(copy(file, "skip: 0").await.unwrap(), "People,field_2\nname,city\nAnn,Oslo\n");
}

#[tokio::test]
async fn later_files_may_have_titles_of_their_own() {
    let folder = Folder::new()
        .with("a.csv", "name,city\nAnn,Oslo\n")
        .with("b.csv", "Report;People\nCITY;Name;\nRome;Bob;\n");
    assert_eq!(folder.copy("*.csv", "").await.unwrap(), "name,city\nAnn,Oslo\nBob,Rome\n");
}

#[tokio::test]
async fn blank_rows_line_ends_and_spare_delimiters_change_nothing() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let forms = [
        CLEAN.replace("\n2", "\n,,\n  \n , ,\t\n,\n,,,,\n2") + ",,\r\n,,",
        format!(",,\n{CLEAN}"),
        CLEAN.replace("\n1", "\r1").replace("\n2", "\r\n2"),
        CLEAN.replace("\n3", "\r3"),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', ",,,\r\n"),
        format!("{header},\n{rows}"),
        format!("{header}\n{}", rows.replace('\n', ",\n")),
        CLEAN.replace(',', ", "),
        CLEAN.replace("Bob", "\"Bob\"").replace(',', "; "),
        format!("{CLEAN}\x1a"),
        format!("{CLEAN}\x1a\r\n"),
        format!("{}\x1a", CLEAN.trim_end()),
        format!("\"SEP=:\"\r\nSales\r\n{}", CLEAN.replace(',', ":")),
    ];
    assert_all_give(CLEAN, &forms).await;
    let text = format!("\u{feff}Sales\r\n{}", CLEAN.replace(',', "\t"));
    let big_endian = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
    assert_eq!(copy(big_endian, "").await.unwrap(), CLEAN);
    assert_all_give("n\n", &["n\r".into(), "n\x1a".into(), "n\n\x1a".into()]).await;
}

#[tokio::test]
async fn spaces_stay_unless_the_header_has_them_too() {
    assert_eq!(copy("a,b\nx, y\n", "").await.unwrap(), "a,b\nx, y\n");
    assert_eq!(copy("a, b\nx, y\n", "trim: false").await.unwrap(), "a,b\nx, y\n");
    assert_eq!(copy("a, b\nx, \" y, z\"\n", "").await.unwrap(), "a,b\nx,\" y, z\"\n");
}

#[tokio::test]
async fn one_row_with_a_delimiter_too_many_is_rejected() {
    let (good, bad) = sorted("id,name,note\n1,Ann,\n2,Smith,John,\n3,Bob,\n", "").await;
    assert_eq!(good, "id,name,note\n1,Ann,\n3,Bob,\n");
    assert_says(bad.concat(), &["3: ", "has 4 values"]);
    let (_, bad) = sorted(format!("a,b,\n{}1,2,3\n", "1,2,\n".repeat(100)), "").await;
    assert_says(bad.concat(), &["102: ", "has 3 values"]);
}

#[tokio::test]
async fn a_written_row_of_nulls_or_spaces_is_read_again() {
    let written = copy("s,n\na,1\n,\n ,\n", "keep_blank_rows: true").await.unwrap();
    assert_eq!(written, "s,n\na,1\n,\"\"\n\" \",\n");
    assert_eq!(copy(&written, "").await.unwrap(), written);
}

#[tokio::test]
async fn an_unclosed_quote_costs_only_its_line() {
    let rows = |range: std::ops::Range<u32>| String::from_iter(range.map(|n| format!("{n},a,b\n")));
    let (before, after) = (rows(0..2), rows(3..30_000));
    for last in ["", "7,\"c,d\",e\n", "7,c,\"d\ne\"\n"] {
        let (good, bad) = sorted(format!("n,x,y\n{before}2,\"a,b\n{after}{last}"), "").await;
        assert!(good == format!("n,x,y\n{before}{after}{last}"), "{last:?}");
        assert_eq!(bad.len(), 1);
        assert_says(&bad[0], &["4: ", "never closed"]);
    }
}

#[tokio::test]
async fn two_stray_quotes_do_not_make_one_value_of_the_records_between() {
    let file = "n,x,y\n1,\"a,b\n2,a,b\n3,5\",b\n4,a,b\n";
    let (good, bad) = sorted(file, "").await;
    assert_eq!(good, "n,x,y\n4,a,b\n");
    assert_says(bad.concat(), &["2: ", "look like records"]);
    assert_says(copy(file, "").await.unwrap_err(), &["in.csv:2", "`multiline`"]);
    assert_eq!(copy(file, "multiline: true").await.unwrap(), file);

    // In different columns they cannot be a pair, whatever `multiline` is.
    for (file, options) in [(file, "multiline: false"), (&file.replace("5\",b", "a,5\""), "")] {
        let (good, bad) = sorted(file, options).await;
        assert_eq!((good.lines().count(), bad.len()), (4, 1));
        assert_says(&bad[0], &["2: ", "never closed"]);
    }
    let prose = "n,x\n1,\"Ann\na, b\nc, d\ne, f\ng, h\"\n";
    assert_eq!(copy(prose, "").await.unwrap(), prose);
}

#[tokio::test]
async fn lines_are_counted_whatever_ends_them() {
    let file = "Sales\r\rid,name,price\r\n1,\"a\rb\",2\n\r2,b,3\r";
    let rows = copy(file, "line_field: line").await.unwrap();
    assert_eq!(rows, "id,name,price,line\n1,\"a\rb\",2,4\n2,b,3,7\n");
}

#[tokio::test]
async fn steps_name_fields_as_they_spell_them() {
    let yaml = "steps:
      - { name: names, read_csv: '${here}/names.csv' }
      - read_csv: ${here}/in.csv
      - filter: order_id > 0
      - compute: { unit_price: unit_price * 2 }
      - lookup: { table: names, keys: [country], fields: [full_name] }
      - sort: [order_id desc]
      - write_csv: ${here}/rows.out
      - group_by: { keys: [full_name, country], aggregates: { total: sum(unit_price) } }
      - sort: [total]
      - select: [country, total]
      - write_csv: ${here}/totals.out";
    let headers = [
        ("order_id,country,unit_price", "country,full_name"),
        ("ORDER_ID, Country ,Unit_Price", "COUNTRY,FULL_NAME"),
        ("Order ID,country,Unit-Price", "Country,Full name"),
    ];
    for (orders, names) in headers {
        let folder = Folder::new()
            .with("in.csv", format!("{orders}\n1,NO,2\n2,IT,3\n"))
            .with("names.csv", format!("{names}\nNO,Norway\nIT,Italy\n"));
        folder.load(yaml).unwrap().run().await.unwrap();
        let rows = "order_id,country,unit_price,full_name\n2,IT,6,Italy\n1,NO,4,Norway\n";
        assert_eq!(folder.read("rows.out"), rows);
        assert_eq!(folder.read("totals.out"), "country,total\nNO,4\nIT,6\n");
    }
}

#[tokio::test]
async fn a_field_that_is_spelled_otherwise_is_not_pruned() {
    let folder = Folder::new().with("in.csv", "A B,C,D\n1,2,3\n");
    let yaml = "steps:
      - read_csv: ${here}/in.csv
      - filter: c > 0
      - select: [a_b]
      - write_csv: ${here}/out";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("out"), "a_b\n1\n");
}

#[cfg(feature = "cli")]
#[test]
fn skipped_lines_are_reported_once() {
    let folder = Folder::job("steps: [read_csv: in.csv, write_csv: '-']")
        .with("in.csv", format!("Sales,,\nBy Ann,,\n{CLEAN},,\n,,\n"));
    let ended = folder.samovar("run job.yaml").with_code(0);
    assert_eq!(ended.stdout, CLEAN);
    for report in [
        "in.csv: skipped lines 1 to 2 above the header: \"Sales\", \"By Ann\"",
        "in.csv:7: skipped 2 rows",
    ] {
        assert_eq!(ended.stderr.matches(report).count(), 1, "{}", ended.stderr);
    }
}
