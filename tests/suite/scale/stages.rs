//! How a transformation is cut for Spark, and what is refused.

use super::{orders, orders_and};
use crate::files::binary::Ended;
use crate::files::{Folder, assert_says};

const SMALL: &str = "--spark-task-size 200K";

fn stages(steps: &str) -> String {
    let sources = "
steps:
  - { name: customers, read_csv: data/customers.csv }
  - { name: events, read_json: data/events.jsonl }
  - { name: orders, read_csv: data/orders.csv }";
    let folder = orders().with("job.yaml", format!("{sources}\n{steps}"));
    folder.samovar(&format!("graph job.yaml --spark {SMALL}")).with_code(0).stdout
}

#[test]
fn an_aggregate_runs_in_two_stages_and_the_driver_writes() {
    let graph = format!("graph rollup.yaml --spark {SMALL} -p data=data -p output=out.csv");
    assert_eq!(
        orders_and("benches/jobs/rollup.yaml").samovar(&graph).with_code(0).stdout,
        "stage 1: orders, live, totals (a task for each split)
└─ by range ─▶ stage 2: totals, result (a task for each range)
    └─ to the driver ─▶ stage 3: result (the driver)
"
    );
}

#[test]
fn a_small_table_is_broadcast_and_a_large_one_is_shuffled() {
    let small = stages("  - lookup: { table: customers, keys: [customer_id] }");
    assert_says(small, &["to every task ─▶ stage 3: orders, lookup"]);
    let large = stages("  - lookup: { table: events, keys: [order_id] }");
    assert_says(&large, &["by key ─▶ stage 4: lookup"]);
    assert!(!large.contains("to every task"), "{large}");
}

#[test]
fn order_is_restored_only_for_a_step_that_depends_on_it() {
    let join = "  - join: { table: events, keys: [order_id] }";
    assert_says(
        stages(&format!("{join}\n  - limit: 5")),
        &["by range ─▶ stage 5: join", "6: limit (one task)"],
    );
    let totals = stages(&format!("{join}\n  - group_by: {{ keys: [page] }}"));
    assert_says(totals, &["stage 4: join, group_by ("]);
}

#[test]
fn what_cannot_be_distributed_is_refused_by_name_before_spark_is_looked_for() {
    let folder = Folder::job(
        "
steps:
  - { name: ticks, generate: {} }
  - { name: some, generate: 5 }
  - { name: clock, watermark: { time: n, unit: s } }
  - { name: log, read_csv: { path: log.csv, follow: true } }",
    )
    .with("log.csv", "a\n1\n");
    let mut run = folder.command("run job.yaml --spark local");
    assert_says(
        Ended::of(run.env("PYSPARK_DRIVER_PYTHON", "nowhere")).with_code(7).stderr,
        &[
            "`ticks`: it cannot run on Spark, because it never ends",
            "`clock`: it cannot run on Spark, because event time",
            "`log`: it cannot run on Spark, because files that are followed",
            "job.yaml:6",
        ],
    );
    let job = Folder::job("entries:\n  - log: hello");
    assert_says(job.samovar("run job.yaml --spark local").with_code(7).stderr, &["a job cannot"]);
    job.samovar("run job.yaml --spark local --checkpoint-dir saved").with_code(2);
}

#[test]
fn without_pyspark_the_message_says_what_to_install() {
    let folder = Folder::job("steps:\n  - generate: 5\n  - write_csv: out.csv");
    let mut run = folder.command("run job.yaml --spark local");
    let ended = Ended::of(run.env("PYSPARK_DRIVER_PYTHON", "nowhere")).with_code(3);
    assert_says(ended.stderr, &["pip install pyspark pandas pyarrow"]);
    assert_eq!(folder.names(), ["job.yaml"]);
}
