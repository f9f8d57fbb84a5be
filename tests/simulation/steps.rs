//! The simulation's own steps: a source that can be replayed, a relay, and a two-phase sink.

use std::sync::Arc;

use samovar::arrow::array::{ArrayRef, Int64Array};
use samovar::arrow::datatypes::Schema;
use samovar::step::{Binder, Bound, Coordinator, Copies, Ports, Restored, Snapshot, StepConfig};
use samovar::{
    CheckpointId, Context, Flow, Input, Outcome, Output, Result, Row, Step, Time, Type, Value,
    async_trait,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::graph::{Event, Graph};
use crate::lives::Watched;
use crate::trouble::Method;
use crate::world::World;

/// Gives a row's output port, and what it becomes.
pub type Rule = fn(Event) -> (usize, Event);

#[derive(Clone)]
pub enum Role {
    /// For the node at this position.
    Source(Arc<Graph>, usize),
    Relay(Rule),
    Concurrent(Rule),
    /// For the node at this position.
    Sink(usize),
}

#[derive(Clone)]
pub struct Simulated {
    pub world: World,
    pub name: String,
    pub role: Role,
}

#[async_trait]
impl StepConfig for Simulated {
    fn ports(&self) -> Ports {
        match self.role {
            Role::Source(..) => Ports::source(),
            _ => Ports::default().output("second"),
        }
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let Self { world, name, role } = self.clone();
        world.call(Method::Bind, &name).await?;
        let fields = ["key", "time", "value"].map(|name| Type::Integer.field(name));
        let bound = Bound::new(Arc::new(Schema::new(fields))).resumable();
        let fields = Fields::of(&binder.input());
        Ok(match role {
            Role::Source(graph, node) => {
                let starter = Starter(world.clone());
                bound
                    .stage(move || {
                        let (graph, splits) = (Arc::clone(&graph), Vec::new());
                        let source =
                            Source { world: world.clone(), graph, node, splits, may_start: false };
                        Watched::new(source, &world, &name)
                    })
                    .coordinator(move || starter.clone())
            }
            Role::Relay(rule) => bound.stage(move || {
                let relay = Relay { world: world.clone(), fields, rule, may_sleep: true };
                Watched::new(relay, &world, &name)
            }),
            Role::Concurrent(rule) => bound.concurrent_stage(move || {
                let relay = Relay { world: world.clone(), fields, rule, may_sleep: false };
                Watched::new(relay, &world, &name)
            }),
            Role::Sink(node) => bound.writes().stage(move || {
                let (fresh, prepared) = Default::default();
                let sink = Sink { world: world.clone(), fields, node, fresh, prepared };
                Watched::new(sink, &world, &name)
            }),
        })
    }
}

/// Where the input has the key, the time and the value, and the value that a join has added.
#[derive(Clone, Copy)]
struct Fields([Option<usize>; 4]);

impl Fields {
    fn of(schema: &Schema) -> Self {
        let position = |name| schema.fields().iter().position(|field| field.name() == name);
        let time = position("window_start").or(position("time"));
        Self([position("key"), time, position("value"), position("value_right")])
    }

    fn read(self, row: Row) -> Event {
        let [key, time, value, added] = self.0.map(|it| match it.map(|it| row.value(it)) {
            Some(Value::Integer(integer)) => integer,
            _ => 0,
        });
        Event { key, time, value: value + added }
    }

    /// Often only some of the waiting rows, so that barriers find the others in the inbox.
    fn take(self, world: &World, input: &mut Input) -> Vec<Event> {
        let most = world.draw(|it| it.pick(&[1, 2, 9, 9]));
        let watermark = input.watermark();
        let rows = std::iter::from_fn(|| Some(self.read(input.get_row()?)));
        let rows = Vec::from_iter(rows.take(most));
        let late = rows.iter().find(|row| Time::from_millis(row.time) < watermark);
        world.lock().check(late.is_none(), format_args!("late: {late:?} is behind {watermark:?}"));
        rows
    }
}

fn put(rows: &[Event], output: &mut Output) -> Result<()> {
    if rows.is_empty() || !output.is_read(0) {
        return Ok(());
    }
    let column = |field: fn(&Event) -> i64| -> ArrayRef {
        Arc::new(Int64Array::from(Vec::from_iter(rows.iter().map(field))))
    };
    let columns = vec![column(|it| it.key), column(|it| it.time), column(|it| it.value)];
    output.put_columns(columns, rows.len())
}

/// Now and then a nap, which lets checkpoints fall due and queues build up.
fn nap(world: &World, one_in: usize, otherwise: Flow) -> Flow {
    world.draw(|it| match it.one_in(one_in) {
        true => Flow::Sleep(Instant::now() + it.millis(1..=4)),
        false => otherwise,
    })
}

/// A split's number, its next row and its end.
type Position = (usize, usize, usize);

struct Source {
    world: World,
    graph: Arc<Graph>,
    node: usize,
    splits: Vec<Position>,
    may_start: bool,
}

/// Lets each copy of a source start when it has asked.
#[derive(Clone)]
struct Starter(World);

impl Coordinator for Starter {
    type Event = ();

    fn restore(&mut self, _: &Restored) -> Result<()> {
        self.0.call_now(Method::Restore, "a coordinator");
        Ok(())
    }

    async fn event(&mut self, copy: usize, (): (), copies: &Copies) -> Result<()> {
        self.0.call(Method::Event, "a coordinator").await?;
        copies.execute(copy, |source: &mut Watched<Source>, _| {
            source.step.may_start = true;
            Ok(())
        });
        Ok(())
    }

    async fn checkpoint(&mut self, _: CheckpointId) -> Result<()> {
        self.0.call(Method::Announce, "a coordinator").await
    }
}

impl Source {
    fn publish_ends(&self) {
        self.splits.iter().for_each(|(split, _, end)| self.world.lock().ends[*split] = *end);
    }
}

impl Step for Source {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let saved = context.restored().all::<Vec<Position>>()?.concat();
        let own = self.graph.nodes[self.node].splits.iter().skip(context.copy());
        let start = |&split: &usize| {
            let saved = saved.iter().find(|it| it.0 == split).copied();
            saved.unwrap_or((split, 0, self.graph.splits[split].len()))
        };
        self.splits = own.step_by(context.copies()).map(start).collect();
        self.publish_ends();
        context.coordinator::<Starter>()?.send(());
        Ok(())
    }

    /// Its watermark is as high as it can be with no row late.
    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        if !self.may_start {
            return Ok(Flow::Wait);
        }
        let splits = &self.graph.splits;
        let mut open = Vec::from_iter(self.splits.iter_mut().filter(|(_, next, end)| next < end));
        if open.is_empty() {
            return Ok(Flow::Done);
        }
        let (chosen, count) = self.world.draw(|it| (it.below(open.len()), it.within(1..=3)));
        let (split, next, end) = &mut *open[chosen];
        let rows = &splits[*split][*next..(*next + count).min(*end)];
        *next += rows.len();
        put(rows, output)?;
        let left = open.iter().flat_map(|(split, next, end)| &splits[*split][*next..*end]);
        if let Some(time) = left.map(|row| row.time).min() {
            output.put_watermark(Time::from_millis(time))?;
        }
        Ok(nap(&self.world, 2, Flow::Continue))
    }

    /// It may have accepted one more row of each split.
    fn stop(&mut self) -> Flow {
        let accepted = self.world.draw(|it| it.below(2));
        self.splits.iter_mut().for_each(|(_, next, end)| *end = (*next + accepted).min(*end));
        self.publish_ends();
        if accepted == 0 { Flow::Done } else { Flow::Continue }
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.splits)
    }
}

struct Relay {
    world: World,
    fields: Fields,
    rule: Rule,
    may_sleep: bool,
}

impl Step for Relay {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let mut first = Vec::new();
        for row in self.fields.take(&self.world, input) {
            match (self.rule)(row) {
                (0, row) => first.push(row),
                (port, Event { key, time, value }) => {
                    output.put_row_on(port, [key, time, value].map(Value::from))?;
                }
            }
        }
        put(&first, output)?;
        Ok(if self.may_sleep { nap(&self.world, 8, Flow::NeedInput) } else { Flow::NeedInput })
    }
}

#[derive(Serialize, Deserialize)]
struct Transaction {
    number: u64,
    prepared_at: CheckpointId,
    rows: Vec<Event>,
}

struct Sink {
    world: World,
    fields: Fields,
    node: usize,
    fresh: Vec<Event>,
    prepared: Vec<Transaction>,
}

impl Sink {
    fn prepare(&mut self, prepared_at: CheckpointId) {
        if !self.fresh.is_empty() {
            let (number, rows) = (self.world.draw(|it| it.bits()), std::mem::take(&mut self.fresh));
            self.prepared.push(Transaction { number, prepared_at, rows });
        }
    }
}

impl Step for Sink {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.prepared = context.restored().dealt::<Vec<_>>()?.into_iter().flatten().collect();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let rows = self.fields.take(&self.world, input);
        put(&rows, output)?;
        self.fresh.extend(rows);
        Ok(nap(&self.world, 8, Flow::NeedInput))
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.prepare(to.id());
        to.put(&self.prepared)
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        if id == CheckpointId::END {
            self.prepare(id);
        }
        let mut world = self.world.lock();
        if id != CheckpointId::END {
            let is_durable = id.0 <= world.durable;
            world.check(is_durable, format_args!("commit: checkpoint {id} is not stored"));
            if world.run.trouble.loses_commits && world.random.one_in(2) {
                world.cover("a lost commit notice");
                return Ok(());
            }
        }
        for Transaction { number, rows, .. } in
            self.prepared.extract_if(.., |it| it.prepared_at <= id)
        {
            world.note(format_args!("{} commits {rows:?} at {id}", self.node));
            world.ledger.insert(number, (self.node, rows));
        }
        Ok(())
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        let has_committed = self.fresh.is_empty() && self.prepared.is_empty();
        self.world.lock().check(
            has_committed || !matches!(outcome, Outcome::Succeeded),
            format_args!("dispose: a sink that has not committed was told of success"),
        );
        Ok(())
    }
}
