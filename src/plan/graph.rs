//! The hops between steps.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use crate::definition::Declaration;
use crate::error::{Error, Result};
use crate::step::Ports;

const ERRORS: &str = "errors";
pub(crate) const MOST_STEPS: usize = 10_000;
const MOST_PROBLEMS: usize = 100;

/// Steps are known by their positions in the definition.
pub(crate) struct Graph {
    pub steps: Vec<Vertex>,
    /// Each step comes after those that it reads.
    pub order: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Vertex {
    /// The hops that lead to each input port.
    pub inputs: Vec<Vec<Hop>>,
    /// The hops that leave it, in the order of their readers.
    pub readers: Vec<Hop>,
    /// Each output port's name; the first, the main one, has none, and the last is `errors`.
    pub outputs: Vec<String>,
    /// Whether it has a mistake, so that it cannot be bound.
    pub is_broken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Hop {
    pub from: usize,
    pub output: usize,
    pub to: usize,
    pub input: usize,
}

impl Vertex {
    pub fn errors_port(&self) -> usize {
        self.outputs.len() - 1
    }

    pub fn readers_of(&self, output: usize) -> impl Iterator<Item = &Hop> {
        self.readers.iter().filter(move |hop| hop.output == output)
    }

    /// The steps that it reads.
    pub fn upstream(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().flatten().map(|hop| hop.from)
    }

    /// The steps that read it.
    pub fn downstream(&self) -> impl Iterator<Item = usize> {
        self.readers.iter().map(|hop| hop.to)
    }

    pub fn has_error_hop(&self) -> bool {
        self.readers_of(self.errors_port()).next().is_some()
    }
}

impl Graph {
    /// Leaves out the hops that are wrong, and adds them to `problems`.
    pub fn new(steps: &[Declaration], problems: &mut Vec<Error>) -> Result<Self> {
        match steps.len() {
            0 => return Err(Error::invalid("the transformation has no steps")),
            1..=MOST_STEPS => {}
            _ => {
                return Err(Error::invalid(format!(
                    "a transformation can have at most {MOST_STEPS} steps"
                )));
            }
        }
        let ports: Vec<Option<Ports>> =
            steps.iter().map(|step| Some(step.config.as_ref()?.ports())).collect();
        let mut graph = Self { steps: Vec::new(), order: Vec::new() };
        let mut names = Names { steps, positions: HashMap::new() };
        for (position, (step, ports)) in steps.iter().zip(&ports).enumerate() {
            let named = ports.iter().flat_map(|ports| ports.outputs.iter().cloned());
            let outputs: Vec<String> =
                [String::new()].into_iter().chain(named).chain([ERRORS.into()]).collect();
            let is_taken = *names.positions.entry(&step.name).or_insert(position) != position;
            let problem = match outputs[1..outputs.len() - 1]
                .iter()
                .find(|it| ["", ERRORS].contains(&it.as_str()))
            {
                Some(port) => {
                    Some(Error::invalid(format!("a port cannot be named `{port}`")).about(port))
                }
                None if step.name.trim().is_empty() => {
                    Some(Error::invalid("the step's name is empty"))
                }
                None => is_taken.then(|| {
                    Error::invalid("an earlier step has the same name").about(&*step.name)
                }),
            };
            graph.steps.push(Vertex { outputs, is_broken: ports.is_none(), ..Vertex::default() });
            problems.extend(problem.map(|problem| step.blame(problem)));
        }
        for (to, ports) in ports.iter().enumerate() {
            let Some(ports) = ports else { continue };
            if let Err(error) = graph.add_hops(to, ports, &names) {
                graph.steps[to].is_broken = true;
                problems.push(steps[to].blame(error));
                // Each one costs a search for a near name.
                if problems.len() > MOST_PROBLEMS {
                    Error::all(problems.drain(..))?;
                }
            }
        }
        problems.extend(graph.sort(steps).err());
        Ok(graph)
    }

    /// The step and output port that `name` stands for.
    pub fn find(&self, steps: &[Declaration], name: &str) -> Result<(usize, usize)> {
        let positions = steps.iter().map(|step| &*step.name).zip(0..).collect();
        Names { steps, positions }.find(name, self)
    }

    /// For each step, whether it is `start` or can be reached from there by way of `next`.
    pub fn reached<I: IntoIterator<Item = usize>>(
        &self,
        start: usize,
        next: impl Fn(usize) -> I,
    ) -> Vec<bool> {
        let mut is_reached = vec![false; self.steps.len()];
        let mut unvisited = vec![start];
        while let Some(step) = unvisited.pop() {
            if !std::mem::replace(&mut is_reached[step], true) {
                unvisited.extend(next(step));
            }
        }
        is_reached
    }

    fn add_hops(&mut self, to: usize, ports: &Ports, names: &Names) -> Result<()> {
        let find_all =
            |sources: &[String]| crate::error::every(sources.iter().map(|it| names.find(it, self)));
        let main = match (&names.steps[to].from, ports.has_main_input) {
            (None, false) => None,
            (Some(_), false) => {
                return Err(Error::invalid("this type of step takes no `from`").about("from"));
            }
            (Some(sources), true) if !sources.is_empty() => Some(find_all(sources)?),
            (None, true) if to > 0 => Some(vec![(to - 1, 0)]),
            (_, true) => {
                let error = Error::invalid("the step has nothing to read");
                return Err(error.help("put a source such as `read_csv` above it, or say `from`"));
            }
        };
        let others = find_all(&ports.inputs)?;
        if let (None, Some([above])) = (&names.steps[to].from, main.as_deref())
            && others.contains(above)
        {
            let error = Error::invalid(format!(
                "the step would read `{}` twice",
                names.steps[above.0].name
            ));
            return Err(error.help("say `from`, since by default its input is the step above"));
        }
        for (input, sources) in
            main.into_iter().chain(others.into_iter().map(|it| vec![it])).enumerate()
        {
            let mut hops = Vec::new();
            for (from, output) in sources {
                let hop = Hop { from, output, to, input };
                if hops.contains(&hop) {
                    return Err(Error::invalid(format!(
                        "`from` has `{}` twice",
                        names.steps[from].name
                    ))
                    .about("from"));
                }
                self.steps[from].readers.push(hop);
                hops.push(hop);
            }
            self.steps[to].inputs.push(hops);
        }
        Ok(())
    }

    /// Fills `order`, keeping that of the definition where it can. Steps on a loop are left out.
    fn sort(&mut self, steps: &[Declaration]) -> Result<()> {
        let mut unmet = vec![0; steps.len()];
        self.steps.iter().flat_map(|step| &step.readers).for_each(|hop| unmet[hop.to] += 1);
        let mut ready: BinaryHeap<_> =
            (0..steps.len()).filter(|step| unmet[*step] == 0).map(Reverse).collect();
        while let Some(Reverse(step)) = ready.pop() {
            self.order.push(step);
            for hop in &self.steps[step].readers {
                unmet[hop.to] -= 1;
                ready.extend((unmet[hop.to] == 0).then_some(Reverse(hop.to)));
            }
        }
        // Going upstream from any step that is left must lead onto a loop.
        let Some(start) = unmet.iter().position(|count| *count > 0) else { return Ok(()) };
        let upstream = |step: &usize| self.steps[*step].upstream().find(|it| unmet[*it] > 0);
        let on_loop =
            std::iter::successors(Some(start), upstream).take(steps.len()).last().unwrap_or(start);
        let others = std::iter::successors(upstream(&on_loop), upstream);
        let others = others.take_while(|it| *it != on_loop).map(|it| steps[it].shown_name());
        let way = String::from_iter(others.map(|name| format!(", from `{name}`")));
        let error = Error::invalid(format!("the step reads its own rows{way}")).about("from");
        Err(steps[on_loop].blame(
            error.help("hops cannot form a loop; without `from`, a step reads the one above"),
        ))
    }
}

struct Names<'a> {
    steps: &'a [Declaration],
    positions: HashMap<&'a str, usize>,
}

impl Names<'_> {
    /// A step may have a dot in its name, so the whole name is tried first.
    fn find(&self, name: &str, graph: &Graph) -> Result<(usize, usize)> {
        if let Some(step) = self.positions.get(name) {
            return Ok((*step, 0));
        }
        let mut splits = name.rmatch_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
        let Some((step, port)) =
            splits.find_map(|(step, port)| Some((*self.positions.get(step)?, port)))
        else {
            let step = name.split('.').next().unwrap_or(name);
            return Err(Error::unknown("step", step, self.steps.iter().map(|step| &*step.name)));
        };
        let ports = &graph.steps[step].outputs[1..];
        match ports.iter().position(|other| other == port) {
            Some(position) => Ok((step, position + 1)),
            // A step that could not be loaded may have any port.
            None if self.steps[step].config.is_none() => Ok((step, 0)),
            None => Err(Error::unknown("port", port, ports.iter().map(String::as_str))),
        }
    }
}
