//! Makes a transformation of a graph. Its copies and settings are drawn anew for each run.

use std::sync::Arc;

use samovar::step::StepConfig;
use samovar::steps::{
    Append, GroupBy, Iterate, Join, JoinType, Keyed, Limit, Repeat, Sort, TimeUnit, Window, map,
    process, try_map_async,
};
use samovar::{Time, Transformation};

use crate::graph::{Event, Graph, Kind, LAST_TIME, Stream};
use crate::lives::Listener;
use crate::model::{BLANK, LIMIT, SLIDE, WINDOW, changed};
use crate::steps::{Role, Rule, Simulated};
use crate::trouble::Method;
use crate::world::World;

thread_local! {
    /// Its clones share their compiled expressions, which would otherwise take most of the time.
    static EMPTY: Transformation = Transformation::new("simulated");
}

const UNCHANGED: Rule = |row| (0, row);
const CHANGED: Rule = |row| (0, changed(row));

/// `copies` has a number for each node.
pub fn transformation(graph: &Arc<Graph>, copies: &[u64], world: &World) -> Transformation {
    let (chaining, batch_size, capacity, spills) = world
        .draw(|it| (!it.one_in(4), it.pick(&[1, 2, 8, 8, 8]), it.within(1..=3), it.one_in(16)));
    world.lock().note(format_args!(
        "copies {copies:?}, chaining {chaining}, batches of {batch_size}, channels of {capacity}"
    ));
    let mut built = EMPTY
        .with(Transformation::clone)
        .chaining(chaining)
        .batch_size(batch_size)
        .channel_capacity(capacity)
        .memory_limit(if spills { 1 } else { 1 << 20 })
        .listener(Listener(world.clone()))
        .step_listener(Listener(world.clone()));
    for (position, copies) in copies.iter().enumerate() {
        built = Builder { graph, world, position, copies: *copies }.add_to(built);
    }
    built
}

/// Adds the steps of one node. That with its name gives its rows.
struct Builder<'a> {
    graph: &'a Arc<Graph>,
    world: &'a World,
    position: usize,
    copies: u64,
}

impl Builder<'_> {
    fn add_to(&self, to: Transformation) -> Transformation {
        let (node, name) = (&self.graph.nodes[self.position], self.name((self.position, 0)));
        let inputs = Vec::from_iter(node.inputs.iter().map(|it| self.name(*it)));
        let part = |part: &str| format!("{name} {part}");
        let own = |to, role| self.add_own(to, &name, role).copies(self.copies);
        let window = |to, window: Window| {
            let window = window.time("time").unit(TimeUnit::Milliseconds).keys(["key"]);
            let window = window.aggregate("value", "sum(value)");
            own(self.add(to, &part("window"), window, &inputs), Role::Concurrent(UNCHANGED))
        };
        let [length, slide] = [WINDOW, SLIDE].map(|millis| format!("{millis}ms"));
        match node.kind {
            Kind::Source => own(to, Role::Source(Arc::clone(self.graph), self.position)),
            Kind::Relay => own(to, Role::Relay(CHANGED)).from(inputs),
            Kind::Concurrent => own(to, Role::Concurrent(CHANGED)).from(inputs),
            Kind::Sink => own(to, Role::Sink(self.position)).from(inputs),
            Kind::Split => own(to, Role::Relay(|row| (row.key as usize % 2, row))).from(inputs),
            Kind::Map => self.add(to, &name, map(changed), &inputs),
            Kind::MapAsync => self.add(to, &name, self.map_async(), &inputs),
            Kind::Count => self.add(to, &name, count(), &inputs),
            Kind::Timers => self.add(to, &name, timers(), &inputs),
            Kind::Group => {
                let group = GroupBy::new(["key", "time"]).aggregate("value", "sum(value)");
                self.add(to, &name, group, &inputs)
            }
            Kind::Sort => to.step(&name, Sort::new(["value"])).from(inputs),
            Kind::Append => to.step(&name, Append::new(inputs)),
            Kind::Limit => {
                let limited = to.step(part("limit"), Limit::new(LIMIT as u64)).from(inputs);
                own(limited, Role::Relay(|_| (0, BLANK)))
            }
            Kind::Join => {
                let join = Join::new(&inputs[1]).key("key").key("time").kind(JoinType::Left);
                own(self.add(to, &part("join"), join, &inputs[..1]), Role::Concurrent(UNCHANGED))
            }
            Kind::Tumbling => window(to, Window::tumbling(&*length)),
            Kind::Sliding => window(to, Window::sliding(&*length, &*slide)),
            Kind::Session => window(to, Window::session(&*slide)),
            Kind::Distribute => {
                let to = self.add_own(to, &part("dealer"), Role::Relay(UNCHANGED));
                let to = to.from(inputs).distribute();
                let to = self.add_own(to, &part("left"), Role::Relay(UNCHANGED));
                let to = self.add_own(to, &part("right"), Role::Concurrent(UNCHANGED));
                own(to.from([part("dealer")]), Role::Relay(UNCHANGED))
                    .from([part("left"), part("right")])
            }
            Kind::Loop => {
                let round: Rule = |row| (usize::from(changed(row).key % 3 != 0), changed(row));
                own(to.step(part("head"), Iterate::new()).from(inputs), Role::Relay(round))
                    .step(part("tail"), Repeat::new(part("head")))
                    .from([self.name((self.position, 1))])
            }
        }
    }

    fn name(&self, (node, port): Stream) -> String {
        format!("{:?}{node}{}", self.graph.nodes[node].kind, ["", ".second"][port])
    }

    fn add(
        &self,
        to: Transformation,
        name: &str,
        step: impl StepConfig,
        inputs: &[String],
    ) -> Transformation {
        to.step(name, step).from(inputs).copies(self.copies)
    }

    fn add_own(&self, to: Transformation, name: &str, role: Role) -> Transformation {
        to.step(name, Simulated { world: self.world.clone(), name: name.to_owned(), role })
    }

    fn map_async(&self) -> impl StepConfig {
        let world = self.world.clone();
        let step = try_map_async(self.world.draw(|it| it.within(1..=3)), move |row| {
            let world = world.clone();
            async move { world.call(Method::Call, "a future").await.map(|()| changed(row)) }
        });
        if self.world.draw(|it| it.one_in(2)) { step.unordered() } else { step }
    }
}

fn count() -> impl StepConfig {
    process(
        |row: &Event| row.key,
        |row, key: &mut Keyed<i64, i64, Event>| {
            *key.state() += 1;
            let value = *key.state();
            key.emit(Event { key: row.key, time: LAST_TIME, value });
            Ok(())
        },
    )
}

fn timers() -> impl StepConfig {
    let add = |row: Event, key: &mut Keyed<(i64, i64), i64, Event>| {
        *key.state() += row.value;
        key.set_timer(Time::from_millis(row.time + 1));
        Ok(())
    };
    process(|row: &Event| (row.key, row.time), add).on_timer(|_, keyed| {
        let (&(key, time), value) = (keyed.key(), *keyed.state());
        keyed.emit(Event { key, time, value });
        keyed.clear();
        Ok(())
    })
}
