//! What a graph gives, worked out one node after another on plain lists.

use std::collections::BTreeMap;

use crate::graph::{Event, Graph, Kind, LAST_TIME};

/// The length of a window, in milliseconds.
pub const WINDOW: i64 = 6;
/// How often a sliding window starts, and the gap that ends a session.
pub const SLIDE: i64 = 3;
pub const LIMIT: usize = 3;

/// Each sink's rows, sorted, if the sources read each split up to its end in `ends`.
pub fn outputs(graph: &Graph, ends: &[usize]) -> Vec<(usize, Vec<Event>)> {
    let mut streams = BTreeMap::<_, Vec<Event>>::new();
    let mut sinks = Vec::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        let inputs = Vec::from_iter(node.inputs.iter().map(|it| streams[it].clone()));
        let mut rows = inputs.concat();
        rows.sort_unstable();
        let output = match node.kind {
            Kind::Source => {
                node.splits.iter().flat_map(|it| &graph.splits[*it][..ends[*it]]).copied().collect()
            }
            Kind::Distribute | Kind::Append | Kind::Sort => rows,
            Kind::Relay | Kind::Concurrent | Kind::Map | Kind::MapAsync => {
                rows.into_iter().map(changed).collect()
            }
            Kind::Split => {
                let (even, odd) = rows.iter().partition(|row| row.key % 2 == 0);
                streams.insert((position, 1), odd);
                even
            }
            Kind::Join => left_join(&inputs[0], &inputs[1]),
            Kind::Count => counts(&rows),
            Kind::Limit => vec![BLANK; rows.len().min(LIMIT)],
            Kind::Group | Kind::Timers => totals(rows),
            Kind::Tumbling => windows(&rows, WINDOW),
            Kind::Sliding => windows(&rows, SLIDE),
            Kind::Session => sessions(rows),
            Kind::Loop => rows.into_iter().map(looped).collect(),
            Kind::Sink => {
                sinks.push((position, rows.clone()));
                rows
            }
        };
        streams.insert((position, 0), output);
    }
    sinks
}

/// What is left of a row after `limit`, since any of the rows may pass that.
pub const BLANK: Event = Event { key: 0, time: LAST_TIME, value: 1 };

pub fn changed(row: Event) -> Event {
    Event { key: (row.key + 1) % 5, value: row.value + 1, ..row }
}

/// The sum of the values for each key and time.
pub fn totals(rows: impl IntoIterator<Item = Event>) -> Vec<Event> {
    let mut totals = BTreeMap::new();
    for row in rows {
        *totals.entry((row.key, row.time)).or_default() += row.value;
    }
    totals.into_iter().map(|((key, time), value)| Event { key, time, value }).collect()
}

fn looped(row: Event) -> Event {
    let row = changed(row);
    if row.key % 3 == 0 { row } else { looped(row) }
}

fn left_join(rows: &[Event], table: &[Event]) -> Vec<Event> {
    let joined = rows.iter().flat_map(|row| {
        let matches = table.iter().filter(|it| (it.key, it.time) == (row.key, row.time));
        let mut added = Vec::from_iter(matches.map(|it| it.value));
        added.resize(added.len().max(1), 0);
        added.into_iter().map(|added| Event { value: row.value + added, ..*row })
    });
    joined.collect()
}

/// For each row, how many of its key have come.
fn counts(rows: &[Event]) -> Vec<Event> {
    let keys = rows.chunk_by(|a, b| a.key == b.key);
    let counted = keys.flat_map(|rows| rows.iter().zip(1..));
    counted.map(|(row, value)| Event { key: row.key, time: LAST_TIME, value }).collect()
}

fn windows(rows: &[Event], every: i64) -> Vec<Event> {
    totals(rows.iter().flat_map(|row| {
        let starts = (row.time - WINDOW + 1..=row.time).filter(|start| start % every == 0);
        starts.map(|time| Event { time, ..*row })
    }))
}

fn sessions(rows: Vec<Event>) -> Vec<Event> {
    let sessions = rows.chunk_by(|a, b| a.key == b.key && b.time - a.time < SLIDE);
    sessions.map(|rows| Event { value: rows.iter().map(|it| it.value).sum(), ..rows[0] }).collect()
}
