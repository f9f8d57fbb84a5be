//! Masks in readers, writers, `select` and SQL.

use samovar::{Mask, Registry, Result, Transformation, Type};

use crate::files::{Folder, assert_says, mistake};

const MESSY: &str = "day;price;paid\n5. März 2026;1.234,50 €;ja\n31. Dez. 2026;-0,70 €;nein\n ;;\n";
const CLEAN: &str = "day,price,paid\n2026-03-05,1234.50,true\n2026-12-31,-0.70,false\n";
const FIELDS: &str = "{
    day: { type: date, format: d. MMM yyyy, locale: '${language}' },
    price: { type: number, format: '#,##0.00 ¤', locale: de },
    paid: { type: boolean, format: ja/nein } }";
const TEXTS: &str = "{ day: string, price: string, paid: string }";

/// What the steps make of the file `in`, as CSV.
async fn output(content: &str, steps: &[&str], writer: &str) -> Result<String> {
    let folder = Folder::new().with("in", content);
    let yaml = format!(
        "steps: [{}, {{ write_csv: {{ path: '${{here}}/out', {writer} }} }}]",
        Vec::from_iter(steps.iter().map(|step| format!("{{ {step} }}"))).join(", ")
    );
    folder.load(&yaml.replace('\n', " "))?.set_var("language", "de").run().await?;
    Ok(folder.read("out"))
}

fn csv(fields: &str) -> String {
    format!("read_csv: {{ path: '${{here}}/in', fields: {fields} }}")
}

fn json(fields: &str) -> String {
    csv(fields).replace("read_csv", "read_json")
}

#[tokio::test]
async fn csv_json_select_and_sql_give_the_clean_files_result() {
    let lines = r#"{"day": "5. März 2026", "price": "1.234,50 €", "paid": "ja"}
        {"day": "31. Dez. 2026", "price": "-0,70 €", "paid": "nein"}"#;
    let (select, filled) = (format!("select: {{ convert: {FIELDS} }}"), "filter: day is not null");
    let sql = r#"compute: {
        day: "parse_date(day, 'd. MMM yyyy', '${language}')",
        price: "parse_number(price, '#,##0.00 ¤', 'de')",
        paid: "paid = 'ja'" }"#;

    assert_eq!(output(MESSY, &[&csv(FIELDS), filled], "").await.unwrap(), CLEAN);
    assert_eq!(output(lines, &[&json(FIELDS)], "").await.unwrap(), CLEAN);
    // A number that is converted does not remember its trailing zeros, with a mask or without.
    for step in [&select, sql] {
        let converted = output(MESSY, &[&csv(TEXTS), step, filled], "").await.unwrap();
        assert_eq!(converted, CLEAN.replace("0,", ","));
    }
}

#[tokio::test]
async fn a_writer_select_and_sql_write_the_same_text() {
    let reader = csv("{}");
    let formats = "formats: {
        day: { format: \"d. MMMM ''yy\", locale: '${language}' },
        price: '#,##0.00',
        paid: 'Y\"/N' }";
    let select = "select: { convert: {
        day: { type: string, format: \"d. MMMM ''yy\", locale: de },
        price: { type: string, format: '#,##0.00' },
        paid: { type: string, format: 'Y\"/N' } } }";
    let sql = r#"compute: {
        day: "format_date(day, 'd. MMMM ''''yy', 'de')",
        price: "format_number(price, '#,##0.00')",
        paid: "case when paid then 'Y\"' else 'N' end" }"#;
    let expected = "day,price,paid\n5. März '26,\"1,234.50\",\"Y\"\"\"\n31. Dezember '26,-0.70,N\n";

    assert_eq!(output(CLEAN, &[&reader], formats).await.unwrap(), expected);
    assert_eq!(output(CLEAN, &[&reader, select], "").await.unwrap(), expected);
    assert_eq!(output(CLEAN, &[&reader, sql], "").await.unwrap(), expected);
}

#[tokio::test]
async fn a_writer_passes_its_rows_on_without_its_formats() {
    let first = "name: first, write_csv: { path: '${here}/first', formats: { day: yyyy } }";
    assert_eq!(output(CLEAN, &[&csv("{}"), first], "").await.unwrap(), CLEAN);
}

#[cfg(feature = "xml")]
#[tokio::test]
async fn xml_is_written_by_masks_and_read_back() {
    let folder = Folder::new().with("in", "at,n\n2026-01-31 10:20:00,1234\n");
    let (at, n) = ("format: 'd.M.y H:mm', zone: Asia/Tokyo", "format: '<#,##0>'");
    let yaml = format!(
        "steps:
          - read_csv: ${{here}}/in
          - write_xml: {{ path: '${{here}}/out', formats: {{ at: {{ {at} }}, n: {{ {n} }} }} }}"
    );
    folder.load(&yaml).unwrap().run().await.unwrap();
    let xml = folder.read("out");
    assert_says(&xml, &["<at>31.1.2026 19:20</at><n>&lt;1,234&gt;</n>"]);

    let fields = format!("{{ at: {{ type: timestamp, {at} }}, n: {{ type: integer, {n} }} }}");
    let reader = csv(&fields).replace("read_csv", "read_xml");
    assert_eq!(output(&xml, &[&reader], "").await.unwrap(), folder.read("in"));
}

#[cfg(feature = "excel")]
#[tokio::test]
async fn a_spreadsheets_own_timestamp_needs_no_format_but_takes_the_zone() {
    let folder = Folder::new().with("in", "a,b\n2026-01-31 10:20:00,x\n");
    let write = "steps: [{ read_csv: '${here}/in' }, { write_excel: '${here}/in.xlsx' }]";
    folder.load(write).unwrap().run().await.unwrap();
    let read = "steps:
      - read_excel:
          path: ${here}/in.xlsx
          fields: { a: { type: timestamp, format: d.M.y, zone: Asia/Tokyo } }
      - write_csv: ${here}/out";
    folder.load(read).unwrap().run().await.unwrap();
    assert_eq!(folder.read("out"), "a,b\n2026-01-31 01:20:00,x\n");
}

#[tokio::test]
async fn a_json_number_keeps_its_value_and_may_stand_for_a_date() {
    let fields = "{ day: { type: date, format: yyyyMMdd }, price: { type: number, locale: de } }";
    let lines =
        "{\"day\": 20260131, \"price\": 1.125}\n{\"day\": \"20260201\", \"price\": \"1.125\"}";
    let expected = "day,price\n2026-01-31,1.125\n2026-02-01,1125\n";
    assert_eq!(output(lines, &[&json(fields)], "").await.unwrap(), expected);
}

#[tokio::test]
async fn an_integer_and_a_date_convert_by_a_mask() {
    let select = "select: { convert: {
        a: { type: date, format: yyyyMMdd }, b: { type: integer, format: yyyyMM } } }";
    let converted = output("a,b\n20260131,2026-02-01\n", &[&csv("{}"), select], "").await;
    assert_eq!(converted.unwrap(), "a,b\n2026-01-31,202602\n");
}

#[tokio::test]
async fn a_readers_decimal_holds_for_its_masks() {
    let reader = csv("{ a: { type: number, format: '#,##0.0 kg' } }, decimal: ','");
    assert_eq!(output("a;b\n1.234 kg;x\n", &[&reader], "").await.unwrap(), "a,b\n1234,x\n");
}

#[tokio::test]
async fn a_misfit_names_the_mask_and_what_is_likely_wrong() {
    for (declared, text, advice) in [
        ("date, format: dd/MM/yyyy", "31/02/2026", "fits is \"31/01/2026\""),
        ("date, format: dd/mm/yyyy", "31/01/2026", "the month is `MM`"),
        ("date, format: d/M/y H", "31/01/2026 9", "declare it as a timestamp"),
        ("timestamp, format: d/M/y H, zone: Europe/Paris", "29/3/2026 2", "clocks skip"),
        ("integer, format: '0.0'", "2.5", "nothing is rounded"),
        ("boolean, format: Y/N", "true", "`Y` or `N`"),
    ] {
        let reader = csv(&format!("{{ a: {{ type: {declared} }} }}"));
        let error = output(&format!("a,b\n{text},x\n"), &[&reader], "").await.unwrap_err();
        assert_says(error, &["in:2", "field `a`", text, "with format \"", advice]);
    }
}

#[tokio::test]
async fn a_row_that_fails_in_sql_goes_to_the_error_hop_or_becomes_null() {
    let (days, reader) = ("a\n31/01/2026\n1 Feb 2026\n", csv("{ a: string }"));
    let parse = "name: parse, compute: { a: \"parse_date(a, 'dd/MM/yyyy')\" }";
    let rejects = "from: parse.errors, select: { keep: [a] }";
    assert_eq!(output(days, &[&reader, parse, rejects], "").await.unwrap(), "a\n1 Feb 2026\n");

    let either = "compute: { a: \"coalesce(try_parse_date(a, 'dd/MM/yyyy'), try_parse_date(a, 'd MMM y'))\" }";
    assert_eq!(output(days, &[&reader, either], "").await.unwrap(), "a\n2026-01-31\n2026-02-01\n");
}

#[tokio::test]
async fn a_wrong_mask_is_refused_before_any_file_is_opened() {
    for (declared, complaint) in [
        ("{ format: yyyy }", "`type` is missing"),
        ("{ type: date, fromat: yyyy }", "did you mean `format`?"),
        ("{ type: date, format: }", "put it in quotes"),
        ("{ type: date, locale: de }", "needs a `format`"),
        ("{ type: date, format: yyyy-MM-ddTHH }", "`T` is no part of a date"),
        ("{ type: date, format: \"yyyy'\" }", "a quote is not closed"),
        ("{ type: date, format: '%d', locale: xx }", "no locale `xx`"),
        ("{ type: timestamp, zone: Europe/Berlim }", "did you mean `Europe/Berlin`?"),
        ("{ type: number, zone: UTC }", "`zone` does not apply to a number"),
        ("{ type: date, decimal: ',' }", "`decimal` does not apply to a date"),
        ("{ type: number, format: '#.##0,00' }", "a `,` comes after the `.`"),
        ("{ type: number, format: yyyy }", "no `0` or `#`"),
        ("{ type: number, decimal: ',', grouping: ',' }", "must differ"),
        ("{ type: string, format: yyyy }", "`format` does not apply to a string"),
        ("{ type: boolean, format: Y }", "two different words"),
    ] {
        let yaml =
            format!("steps:\n- read_csv:\n    path: absent.csv\n    fields:\n      a: {declared}");
        let error = mistake(&yaml).await;
        assert_says(&error, &[complaint]);
        assert_eq!(error.location().unwrap().line, 5, "{error}");
    }
}

#[tokio::test]
async fn a_mask_that_would_do_nothing_is_refused() {
    for (step, complaint) in [
        ("select: { convert: { n: { type: number, locale: de } } }", "no text for a mask to read"),
        ("write_csv: { path: out.csv, formats: { m: '0' } }", "no field `m`"),
        ("write_csv: { path: out.csv, formats: { n: { type: date } } }", "takes no `type`"),
        ("filter: format_date(n, 'yyyy') = ''", "takes a date or a timestamp, not an integer"),
        ("filter: format_number(n, n || '') = ''", "in single quotes"),
        ("filter: format_number(n, '0.0.0') = ''", "more than one `.`"),
        ("filter: parse_number(n, '0') = 1", "takes a string"),
    ] {
        assert_says(mistake(&format!("steps:\n- generate: 1\n- {step}")).await, &[complaint]);
    }
}

#[test]
fn the_schema_has_both_forms_of_a_declaration() {
    let schema = Registry::default().json_schema();
    let reader = schema["properties"]["steps"]["items"]["properties"]["read_csv"].to_string();
    assert_says(reader, &["\"timestamp\"", "\"grouping\"", "Europe/Berlin"]);
}

/// A file's plainest masks are read by other code than `select` uses.
#[tokio::test]
async fn a_file_and_select_read_alike_by_plain_masks() {
    let numbers =
        "7 -7 0 -0 007 +7 1.5 -0.25 1. .5 1e3 1.5e3 1.5E3 12345678901234567 0.12345678901234567891";
    let times = "2026-01-31_23:59:59 2026-01-31T23:59:59 2026-01-31_23:59 2026-01-31 2026-01-31_23:59:59.5 \
        2026-02-30_00:00:00 2026-01-31_23:59+01 0001-01-01_00:00:00";
    let cases = [
        (Type::Integer, "#", numbers),
        (Type::Number, "#.#", numbers),
        (Type::Date, "yyyy-MM-dd", times),
        (Type::Timestamp, "yyyy-MM-dd HH:mm:ss", times),
    ];
    for (kind, pattern, texts) in cases {
        for mask in
            [Mask::new(pattern), Mask::new(pattern).lenient(), Mask::new(pattern).tolerant()]
        {
            for text in texts.split(' ').map(|it| it.replace('_', " ")) {
                let declared = kind.with_mask(mask.clone());
                let file = Transformation::new("file")
                    .step("read", samovar::steps::ReadCsv::new("-").field("v", declared.clone()))
                    .step("text", samovar::steps::Select::all().convert("v", Type::String))
                    .step("write", samovar::steps::WriteCsv::new("-"));
                let input = futures::stream::iter([std::io::Result::Ok(format!("v\n{text}\n"))]);
                let output = async {
                    futures::TryStreamExt::try_collect::<Vec<_>>(file.pipe(input).await?).await
                };
                let output = output.await.ok().map(|it| String::from_utf8(it.concat()).unwrap());
                let wanted = super::support::read(declared, &[&text]).await.remove(0);
                // A file's column keeps the decimals that it shows.
                let plain = |it: String| {
                    let text = it.trim_start_matches("v\n").trim_end();
                    let zeros = if text.contains('.') { "0" } else { "" };
                    text.trim_end_matches(|it| zeros.contains(it)).trim_end_matches('.').to_owned()
                };
                assert_eq!(output.map(plain), wanted.map(plain), "{text} by {mask}");
            }
        }
    }
}
