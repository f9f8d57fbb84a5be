//! With checkpoints, each row is written once.

use std::time::Duration;

use samovar::steps::{Generate, Throttle, custom};
use samovar::{
    CheckpointId, CheckpointMode, Checkpoints, Error, Flow, Input, Output, Result, Step,
};

use super::Database;
use crate::engine::support::{assert_mentions, failure};
use crate::recovery::support::{EXACTLY_ONCE, Tripwire, crash, in_memory, on_demand};

on_every_database!(
    a_crash_after_a_commit_repeats_nothing,
    a_crash_between_a_checkpoint_and_its_commit_loses_nothing,
    checkpoints_that_time_out_lose_nothing,
    a_reader_needs_keys,
);

const LOAD: &str = "
    - read_table: { $db, table: numbers, keys: [n] }
    - throttle: 4000
    - write_table: { $db, table: parents, truncate: true, generated: id }
    - compute: { part: n % 7 }
    - combination: { $db, table: parts, create: true, surrogate: part_key, keys: [part] }
    - write_table: { $db, table: children, fields: [n, id, part_key] }
    - execute_sql: { $db, when: each_row, sql: UPDATE total SET n = n + ?, parameters: [n] }
    - execute_sql: { $db, when: end, sql: UPDATE total SET n = -n }
    - select: [n]";

async fn prepare(db: &Database) {
    let id = db.pick(["integer", "serial", "int AUTO_INCREMENT"]);
    let tables = ["children", "parents", "parts", "total", "numbers"];
    db.execute(
        &tables.map(|it| format!("DROP TABLE IF EXISTS {it}")).each_ref().map(String::as_str),
    )
    .await;
    db.numbers(1000).await;
    db.execute(&[
        &format!("CREATE TABLE parents (id {id} PRIMARY KEY, n int)"),
        "CREATE TABLE children (n int, id int, part_key int)",
        "CREATE TABLE total (n int)",
        "INSERT INTO parents (n) VALUES (-1)",
        "INSERT INTO total VALUES (0)",
    ])
    .await;
}

async fn assert_is_loaded(db: &Database) {
    let joined = "SELECT count(*) AS n_rows, count(DISTINCT c.n) FROM children c \
                  JOIN parents p ON p.id = c.id AND p.n = c.n \
                  JOIN parts ON parts.part_key = c.part_key AND part = c.n % 7";
    assert_eq!(db.rows(joined).await, ["1000,1000"]);
    assert_eq!(db.rows("SELECT count(*) FROM parents").await, ["1000"]);
    assert_eq!(db.rows("SELECT n FROM total").await, ["-500500"]);
}

async fn a_crash_after_a_commit_repeats_nothing(db: &Database) {
    for mode in EXACTLY_ONCE {
        prepare(db).await;
        let (wire, storage) = (Tripwire::after(100), in_memory());
        // The second source keeps the run from ending.
        let waiting = (db.load(LOAD).batch_size(50).step("wire", wire.clone()))
            .step("more", Generate::endless())
            .step("slowly", Throttle::new(1000.0));
        crash(waiting, &wire, on_demand(&storage, mode)).await;
        let again = db.load(LOAD).checkpoints(on_demand(&storage, mode).discard_unmatched_state());
        again.run().await.unwrap();
        assert_is_loaded(db).await;
    }
}

/// Fails at its first commit, which comes before those of the steps after it.
struct Crash(bool);

impl Step for Crash {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        input.get_batch().map_or(Ok(()), |rows| output.put_batch(rows)).map(|()| Flow::NeedInput)
    }

    async fn commit(&mut self, _: CheckpointId) -> Result<()> {
        if self.0 { Err(Error::new("crash")) } else { Ok(()) }
    }
}

async fn a_crash_between_a_checkpoint_and_its_commit_loses_nothing(db: &Database) {
    use samovar::step::{Binder, Bound, StepConfig};

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Crashing {
        fails: bool,
    }

    #[samovar::async_trait]
    impl StepConfig for Crashing {
        async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
            let fails = self.fails;
            Ok(Bound::new(binder.input()).stage(move || Crash(fails)).writes().resumable())
        }
    }

    // In the middle of the run, and at its end.
    for every in [Duration::from_millis(100), Duration::MAX] {
        prepare(db).await;
        let checkpoints = Checkpoints::new(in_memory()).every(every);
        let load = |fails| {
            let steps = LOAD.replace(
                "throttle: 4000",
                &format!("throttle: 4000\n    - crash: {{ fails: {fails} }}"),
            );
            let registry = samovar::Registry::default().register::<Crashing>("crash");
            let load =
                registry.parse(&format!("steps:{}", steps.replace("$db", "url: '${db}'"))).unwrap();
            load.set_var("db", &db.url).batch_size(50).checkpoints(checkpoints.clone())
        };
        assert_mentions(&failure(&load(true)).await, "crash");
        assert_eq!(db.rows("SELECT n FROM parents").await, ["-1"]);
        let report = load(false).run().await.unwrap();
        assert!(report.checkpoints.unwrap().restored_from.is_some());
        assert_is_loaded(db).await;
    }
}

/// Has no snapshot for as long as it has rows to pass on.
struct Stubborn;

impl Step for Stubborn {
    async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
        Ok(if input.get_batch().is_some() || !input.is_ended() {
            Flow::NeedInput
        } else {
            Flow::Done
        })
    }

    fn can_snapshot(&self) -> bool {
        false
    }
}

async fn checkpoints_that_time_out_lose_nothing(db: &Database) {
    prepare(db).await;
    let checkpoints = Checkpoints::new(in_memory())
        .mode(CheckpointMode::Unaligned)
        .every(Duration::from_millis(50))
        .timeout(Duration::from_millis(100))
        .tolerate_failures(u32::MAX);
    let load = db.load(LOAD).step("stubborn", custom(|| Stubborn).resumable());
    let report = load.checkpoints(checkpoints).run().await.unwrap();
    assert!(report.checkpoints.unwrap().failed > 0);
    assert_is_loaded(db).await;
}

async fn a_reader_needs_keys(db: &Database) {
    db.numbers(1).await;
    let read = db.load(" [read_table: { $db, table: numbers }]");
    assert_mentions(
        &failure(&read.checkpoints(Checkpoints::new(in_memory()))).await,
        "give the step `keys`",
    );
}
