//! Checkpoints. The first byte chooses the steps. The body of a manifest follows, and after a mark
//! its one data file. The checksums are made to fit, so that the damage reaches what decodes them.
//!
//! No step here writes files, since a checkpoint names those that are to be renamed or removed.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use regex::bytes::{Captures, Regex};
use samovar::object_store::memory::InMemory;
use samovar::object_store::{ObjectStore, ObjectStoreExt};
use samovar::steps::{Keyed, from_position, process};
use samovar::{CheckpointMode, Checkpoints, Error, Result, Storage, Time, Transformation};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use twox_hash::XxHash3_64;

use super::{ROOT, attempt, pick};

const HEADER: &[u8] = b"samovar\n\x01\0\0\0";
const MARK: &[u8] = b"=DATA=";
const DATA: &str = "data-0000000000000000-000001";

/// What follows the step `events`.
const STEPS: &[&str] = &[
    "{ sequence: { field: line } }, { limit: 20 }, { abort: { when: n > 3, after: 99 } }",
    "{ sort: [who, n desc] }",
    "{ unique: [who] }",
    "{ unique: { keys: [who], expire: 5s } }",
    "{ group_by: { keys: [who], aggregates: { a: count(*), b: avg(n), c: max(who) } } }",
    "{ group_by: { aggregates: { a: median(n), b: count(distinct who), c: last_value(n) } } }",
    "{ group_by: { keys: [who], consecutive: true, keep_rows: true, aggregates: { a: sum(n) } } }",
    "{ neighbours: { fields: { before: lag(n), after: lead(who) } } }",
    "{ window: { sliding: 4s, every: 2s, keys: [who], aggregates: { a: sum(n) } }, copies: 2 }",
    "{ window: { session: 5s, keys: [who], aggregates: { a: count(*) } } }",
    "{ name: t, rows: [{ n: 1 }, { n: 30 }] }, { from: events, join: { table: t, keys: [n], type: full } }",
    "{ name: t, rows: [{ n: 1 }, { n: 30 }] }, { from: events, join: { table: t, keys: [n], method: merge } }",
    "{ name: t, filter: n > 2 }, { from: events, interval_join: { table: t, keys: [who], from: 0s, to: 5s, fields: [n] } }",
    "{ name: t, filter: n > 2 }, { merge_sorted: { inputs: [events, t], keys: [n] } }",
    "{ name: t, filter: n > 2 }, { from: events, compare: { with: t, keys: [n] } }",
    "{ name: t, read_json: '${users}' }, { name: u, select: [team] }, { from: events, join: { table: u, type: cross } }",
    "{ name: t, generate: 3 }, { name: u, limit: 9 }, { from: events, lookup: { table: u, keys: [n] } }",
    PROCESS,
];
const PROCESS: &str = "{ select: [n] }";

#[derive(Deserialize, Serialize)]
struct Event {
    n: u32,
    who: String,
}

/// With `stalled`, the source gives half of its rows, says so, and never ends.
fn transformation(steps: &str, stalled: Option<Arc<Notify>>) -> Transformation {
    let source = from_position(move |read| {
        let (stalled, end) = (stalled.clone(), if stalled.is_some() { 8 } else { 16 });
        let events = (read..end).map(|n| Event { n: n as u32, who: format!("u{}", n / 2 % 3) });
        let rest = stream::iter(stalled).then(|stalled| {
            stalled.notify_one();
            std::future::pending()
        });
        stream::iter(events.map(Ok::<_, Error>)).chain(rest)
    });
    let yaml = format!(
        "steps: [{{ name: source, generate: 0 }},
          {{ name: events, watermark: {{ time: n, unit: s, delay: 2s }} }}, {steps}]"
    );
    let users = format!("{ROOT}/tests/fixtures/format-1/input/users.jsonl");
    let built = Transformation::parse(&yaml).unwrap().set_var("users", users);
    let built = built.replace("source", source);
    let collect = |n, key: &mut Keyed<i64, Vec<i64>, i64>| {
        key.state().push(n);
        key.set_timer(Time::from_millis(20_000));
        Ok(())
    };
    match steps {
        PROCESS => built.step("process", process(|n: &i64| n % 3, collect).on_timer(|_, _| Ok(()))),
        _ => built,
    }
}

fn on_demand(store: &Arc<InMemory>) -> Checkpoints {
    let storage = Storage::object_store(Arc::clone(store));
    Checkpoints::new(storage).every(Duration::MAX).mode(CheckpointMode::Unaligned)
}

pub fn resume(input: &[u8]) {
    let [choice, files @ ..] = input else { return };
    let (body, data) = match memchr::memmem::find(files, MARK) {
        Some(at) => (&files[..at], &files[at + MARK.len()..]),
        None => (files, &[][..]),
    };
    let body = with_checksums(body, data);
    let manifest = [HEADER, &XxHash3_64::oneshot(&body).to_le_bytes(), &body].concat();
    _ = attempt(async {
        let store = Arc::new(InMemory::new());
        store.put(&"checkpoint-0000000001".into(), manifest.into()).await.unwrap();
        store.put(&DATA.into(), data.to_vec().into()).await.unwrap();
        let resumed = transformation(pick(STEPS, *choice), None).checkpoints(on_demand(&store));
        resumed.batches().await?.1.try_collect::<Vec<_>>().await
    });
}

fn with_checksums(body: &[u8], data: &[u8]) -> Vec<u8> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s-u)(offset(.{1,9}?)\xa3len(.{1,9}?)\xa8checksum\xcf).{8}").unwrap()
    });
    let mended = PART.replace_all(body, |part: &Captures| {
        let [offset, len] = [2, 3].map(|it| rmp_serde::from_slice(&part[it]).unwrap_or(0));
        let rest = data.get(offset..).unwrap_or_default();
        [&part[1], &XxHash3_64::oneshot(&rest[..rest.len().min(len)]).to_be_bytes()].concat()
    });
    mended.into_owned()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let turns = (0..STEPS.len() as u8).flat_map(|choice| [(choice, 0), (choice, 100)]);
    turns.map(|(choice, turns)| attempt(seed(choice, turns)).unwrap()).collect()
}

/// The fewer `turns` the steps get before the checkpoint, the more rows it has on their way.
async fn seed(choice: u8, turns: usize) -> Result<Vec<u8>> {
    let (store, stalled) = (Arc::new(InMemory::new()), Arc::new(Notify::new()));
    let stalling = transformation(pick(STEPS, choice), Some(Arc::clone(&stalled)));
    let (_, mut rows) = stalling.checkpoints(on_demand(&store)).batches().await?;
    let run = rows.run().clone();
    let checkpoint = async {
        stalled.notified().await;
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        run.checkpoint().await
    };
    tokio::select! {
        taken = checkpoint => taken.map(drop)?,
        ended = rows.by_ref().try_collect::<Vec<_>>() => panic!("{choice}: {:?}", ended.err()),
    }
    let (mut body, mut data) = (Vec::new(), Vec::new());
    for file in store.list(None).try_collect::<Vec<_>>().await.unwrap() {
        let bytes = store.get(&file.location).await.unwrap().bytes().await.unwrap();
        match bytes.strip_prefix(HEADER) {
            Some(rest) => body = rest[8..].to_vec(),
            None if file.location.as_ref().starts_with("data-") => data = bytes.to_vec(),
            None => {}
        }
    }
    let name = Regex::new("data-[0-9a-f]{16}-000001").unwrap();
    Ok([&[choice], &*name.replace_all(&body, DATA.as_bytes()), MARK, &data].concat())
}
