//! `compare`.

use samovar::Transformation;
use samovar::steps::{Compare, Compute, Filter, Generate};

use super::support::{assert_mentions, failure, table};
use crate::recovery::support::assert_resumes;

fn compare(old: &str, new: &str, options: &str) -> Transformation {
    let yaml = format!(
        "steps: [{{ name: old, rows: [{old}] }}, rows: [{new}], compare: {{ with: old, keys: [id], {options} }}]"
    );
    Transformation::parse(&yaml).unwrap()
}

#[tokio::test]
async fn each_row_is_new_changed_same_or_deleted() {
    let old = "{ id: 1, v: a }, { id: 2, v: ~ }, { id: 4, v: d }, { id: 6, v: f }, { id: ~, v: g }";
    let new = "{ id: 2, v: ~, w: 0 }, { id: 3, v: c, w: 0 }, { id: 4, v: D, w: 0 }, { id: ~, v: g, w: 0 }";
    let expected = [
        "id,v,w,change",
        "1,a,,deleted",
        "2,,0,same",
        "3,c,0,new",
        "4,D,0,changed",
        "6,f,,deleted",
        ",g,0,same",
    ];
    for batch_size in [1, 2, 100] {
        assert_eq!(table(&compare(old, new, "fields: [v]").batch_size(batch_size)).await, expected);
    }
    assert_mentions(&failure(&compare(old, new, "")).await, "in `old`: there is no field `w`");
}

#[tokio::test]
async fn keys_must_rise() {
    let twice = compare("{ id: 1 }, { id: 1 }", "{ id: 1 }", "").batch_size(1);
    assert_mentions(&failure(&twice).await, "among the old rows, the key (id = 1) comes twice");
    let unsorted = compare("{ id: 1 }", "{ id: 2 }, { id: 1 }", "");
    assert_mentions(
        &failure(&unsorted).await,
        "among the new rows, the key (id = 1) is out of order",
    );
}

#[tokio::test(start_paused = true)]
async fn it_resumes() {
    assert_resumes(300, |wire| {
        Transformation::new("test")
            .batch_size(64)
            .step("all", Generate::new(2000))
            .step("some", Filter::new("n % 3 > 0"))
            .step("old", Compute::new().field("v", "n % 2"))
            .step("again", Generate::new(1500))
            .step("wire", wire)
            .step("new", Compute::new().field("v", "n % 4"))
            .step("compare", Compare::new("old", ["n"]))
    })
    .await;
}
