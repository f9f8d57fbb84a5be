//! A row of units under the header, and one of totals at the end.

use samovar::Transformation;
use samovar::steps::ReadCsv;

use super::{Folder, assert_says, copy};
use crate::recovery::support::straight_and_resumed;

const HEADER: &str = "id,name,price\n";
const ROWS: &str = "1,Zoë,2.5\n2,Bob,3.5\n3,,4.5\n";

#[tokio::test]
async fn units_and_totals_change_nothing() {
    let forms = [
        format!("{HEADER},,EUR\n{ROWS}"),
        format!("Sales\n\n{HEADER}-,text,(in €/kg)\r\n{ROWS}"),
        format!("{HEADER}running number,,[m/s²]\n{ROWS}"),
        format!("{HEADER}s,,m\n{ROWS}"),
        format!("{HEADER}{ROWS}Total,,10.5\n"),
        format!("{HEADER}{ROWS},,\n,\"Grand total:\",10.50\r\n\r\n,,\n"),
        format!("{HEADER},,$\n{ROWS}SUM,,10.5"),
        "id;name;price\n;;%\n1;Zoë;2,5\n2;Bob;3,5\n3;;4,5\nSumme;;10,5\n".to_owned(),
    ];
    for form in forms {
        for options in ["", "fields: { id: integer, price: number }"] {
            assert_eq!(copy(&form, options).await.unwrap(), format!("{HEADER}{ROWS}"), "{form:?}");
        }
    }
}

#[tokio::test]
async fn rows_that_only_look_like_them_stay() {
    let files = [
        "firm,sales\nEsso,10\nShell,20\nTotal,25\n",
        "firm,sales\nShell,20\nTotal,20\n",
        "firm,sales\nEsso,0\nShell,0\nTotal,0\n",
        "firm,sales\nEsso,10\nShell,20\nTotal,30\nZenex,1\n",
        "sex,people\nf,1\nm,2\nTotal,3\nf,1\nm,1\nTotal,8\n",
        "name,size\nAl,m\nBo,38\nCy,40\n",
        "name,size\n,L\nBo,38\nCy,40\n",
        "name,room\n,A2\nBo,38\nCy,40\n",
        "name,size\n,N/A\nBo,38\nCy,40\n",
        "name,unit\n,kg\nBo,m\nCy,g\n",
    ];
    for file in files {
        assert_eq!(copy(file, "").await.unwrap(), file);
    }
}

#[tokio::test]
async fn options_say_whether_they_are_rows() {
    let file = "name,price\n,EUR\na,1\nb,2\nTotal,3\n";
    assert_eq!(copy(file, "units: false, keep_totals: true").await.unwrap(), file);
    for (rest, rows) in [("\na,1\n", "a,1\n"), ("\n", ""), ("", "")] {
        let read = copy(format!("name,price\nwho,doubloons{rest}"), "units: true").await;
        assert_eq!(read.unwrap(), format!("name,price\n{rows}"));
    }
    assert_says(copy(file, "units: true, header: false").await.unwrap_err(), &["needs a header"]);
}

#[tokio::test(start_paused = true)]
async fn each_long_file_loses_its_own_though_the_run_resumes() {
    let rows = format!("{},1.25\n", "x".repeat(500)).repeat(3000);
    let file = format!("name,price\n,EUR\n{rows}Total,\"3,750.00\"\n");
    let folder = Folder::new().with("a.csv", &file).with("b.csv", &file);
    let (straight, resumed) = straight_and_resumed(1000, [1, 1], |wire, _| {
        let read = ReadCsv::new(folder.path("*.csv").display().to_string());
        Transformation::new("long").step("read", read).step("wire", wire)
    })
    .await;
    for read in resumed.into_iter().chain([straight]) {
        assert!(read.iter().eq(rows.repeat(2).lines()));
    }
}

#[cfg(feature = "cli")]
#[test]
fn what_is_skipped_or_in_doubt_is_reported_once() {
    let cases = [
        (",,kg\n", "", "", Some("in.csv:2: skipped the units under the header: \"kg\"")),
        (",who,doubloons\n", "", "", Some("in.csv:2: \"who doubloons\" may be units")),
        ("", "Total,,10.5\n", "", Some("in.csv:5: skipped the last row, which has the totals")),
        ("", "Total,,11.5\n", "", Some("in.csv:5: the last row looks like totals")),
        (",,kg\n", "Total,,11.5\n", "units: true, keep_totals: true", None),
        (",Al,n/a\n", "Total,Al,1\n", "", None),
        ("", "Total,,10.5\n4,Al,1.5\n", "", None),
    ];
    for (first, last, options, report) in cases {
        let folder = Folder::job(&format!("steps: [read_csv: {{ path: in.csv, {options} }}]"));
        let folder = folder.with("in.csv", format!("{HEADER}{first}{ROWS}{last}"));
        let log = folder.samovar("run job.yaml").with_code(0).stderr;
        assert_eq!(log.matches("WARN").count(), usize::from(report.is_some()), "{log}");
        assert_says(log, report.as_slice());
    }
}
