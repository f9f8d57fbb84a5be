//! Which graphs can run in shards.

use crate::files::binary::Ended;
use crate::files::{Folder, assert_says};

fn check(steps: &str) -> Ended {
    let job = format!(
        "
steps:
  - {{ name: teams, rows: [{{ team: 1, colour: red }}] }}
  - name: events
    read_kafka:
      brokers: localhost:1
      topic: events
      fields: {{ team: integer, user: integer, n: integer, at: timestamp }}
      key_field: key
      partitioned_by: [team, user]
      watermark: {{ time: at }}
{steps}"
    );
    Folder::job(&job).samovar("check job.yaml --offline --shard 1/2")
}

#[test]
fn keys_that_decide_the_partition_are_followed_through_the_steps() {
    for steps in [
        "  - unique: [key, n]",
        "  - unique: { keys: [user, n, team], expire: 1h }",
        "  - select: { rename: { key: id } }\n  - filter: id <> ''\n  - unique: [id]",
        "  - window: { tumbling: 1m, keys: [team, user] }\n  - unique: [user, team]",
        "  - join: { table: teams, keys: [team] }\n  - window: { session: 1m, keys: [key] }",
        "  - write_csv: out-${shard}.csv\n  - write_csv: { path: out, parts: true }",
    ] {
        check(steps).with_code(0);
    }
}

#[test]
fn a_step_that_would_need_another_shards_rows_is_refused() {
    let other_keys = "rows with equal keys may be in other shards";
    for (steps, reason) in [
        ("  - unique: [team]", other_keys),
        ("  - window: { tumbling: 1m, keys: [n] }", other_keys),
        ("  - compute: { key: upper(key) }\n  - unique: [key]", other_keys),
        (
            "  - unpivot: { label: of, values: { user: [user, n] } }\n  - unique: [team, user]",
            other_keys,
        ),
        ("  - window: { tumbling: 1m, aggregates: { n: count(*) } }", "needs rows"),
        ("  - limit: 5", "needs rows"),
        ("  - join: { table: teams, keys: [team], type: full }", "needs rows"),
        ("  - { from: teams, lookup: { table: events, keys: [team] } }", "needs rows"),
        ("  - { from: teams, write_csv: 'out-${shard}.csv' }", "the same rows"),
        ("  - write_csv: out.csv", "replace the same file"),
    ] {
        assert_says(
            check(steps).with_code(7).stderr,
            &["cannot run in a shard", reason, "job.yaml:"],
        );
    }
}

#[test]
fn a_shard_needs_a_topic_and_a_number() {
    let folder = Folder::job("steps:\n  - generate: 5");
    assert_says(folder.samovar("run job.yaml --shard 0/2").with_code(7).stderr, &["`read_kafka`"]);
    folder.samovar("run job.yaml --shard 3/2").with_code(2);
}
