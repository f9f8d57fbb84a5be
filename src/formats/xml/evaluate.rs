//! XPath on a document in memory, or on an element that no path leaves: `selection` has seen to that.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::markup::is_blank;
use super::tree::{Kind, Node, Tree};
use super::xpath::{Expr, Function, Reading, Step, Test};
use crate::error::{Error, Result};

/// A node, and its place among those that a condition is choosing from.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub node: usize,
    /// Counted from 1.
    pub position: usize,
    pub last: usize,
}

pub(super) enum Value<'a> {
    Nodes(Vec<usize>),
    Text(Cow<'a, str>),
    Number(f64),
    Boolean(bool),
}

/// Whether an element's name passes a test. A test without a prefix ignores namespaces.
#[inline]
pub(super) fn is_named(name: &[u8], test: &str) -> bool {
    match name.strip_suffix(test.as_bytes()) {
        Some(prefix) => matches!(prefix, [] | [.., b':']),
        None if let Some(exact) = test.strip_prefix(':') => name == exact.as_bytes(),
        None => test.strip_suffix('*').is_some_and(|prefix| name.starts_with(prefix.as_bytes())),
    }
}

/// XPath's numbers have no exponent, and no words.
pub(super) fn number(text: &str) -> Option<f64> {
    let text = text.trim_ascii();
    text.parse().ok().filter(|_| text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'.' | b'-')))
}

fn normalized(text: &str) -> String {
    Vec::from_iter(text.split_ascii_whitespace()).join(" ")
}

pub(super) fn several_matches() -> Error {
    Error::new("its path matches more than once")
        .with_code("layout")
        .help("choose one, as in `item[1]` or `string(item)`, or make each a row with `records`")
}

impl Tree<'_> {
    /// Replaces `found` with the nodes that the steps lead to, in the order of the text.
    pub fn select(&self, steps: &[Step], from: usize, found: &mut Vec<usize>) {
        found.clear();
        found.push(from);
        self.follow(steps, found);
    }

    /// Replaces some nodes with those that the steps lead to from them.
    pub fn follow(&self, steps: &[Step], found: &mut Vec<usize>) {
        for step in steps {
            let sources = found.len();
            let mut covered = 0;
            for source in 0..sources {
                let node = found[source];
                let end = if step.is_deep { self.nodes[node].end } else { node + 1 };
                (node.max(covered)..end).for_each(|node| self.take_step(step, node, found));
                covered = covered.max(end);
            }
            found.drain(..sources);
            if found.len() > 1 {
                found.sort_unstable();
                found.dedup();
            }
        }
    }

    fn take_step(&self, step: &Step, from: usize, found: &mut Vec<usize>) {
        let start = found.len();
        let mut add = |kind, passes: &dyn Fn(&Node) -> bool| {
            let children = self.children(from).filter(|(_, it)| it.kind == kind && passes(it));
            found.extend(children.map(|(position, _)| position));
        };
        match &step.test {
            Test::Element(test) => add(Kind::Element, &|it| is_named(it.name.as_bytes(), test)),
            // `type` and `xsi:type` are often side by side, and are not the same.
            Test::Attribute(test) => add(Kind::Attribute, &|it| {
                it.name == test || test.ends_with('*') && is_named(it.name.as_bytes(), test)
            }),
            Test::Text => {
                let is_leaf = self.is_leaf(from);
                add(Kind::Text, &|it| is_leaf || !is_blank(it.value.as_bytes()));
            }
            Test::Itself => found.push(from),
            Test::Parent => found.extend(self.parent(from)),
            Test::Along(axis, test) => {
                let nodes =
                    self.along(*axis, from).filter(|it| match (&**test, &self.nodes[*it]) {
                        (Test::Element(test), it) => {
                            it.kind == Kind::Element && is_named(it.name.as_bytes(), test)
                        }
                        (Test::Text, it) => it.kind == Kind::Text,
                        (test, _) => *test == Test::Itself,
                    });
                // `preceding-sibling::a[1]` need not go over all of them.
                found.extend(nodes.take(match step.predicates.first() {
                    Some(Expr::Number(position)) => *position as usize,
                    _ => usize::MAX,
                }));
            }
        }
        self.keep_passing(&step.predicates, start, found);
    }

    /// Applies conditions to the nodes from `start` on.
    pub fn keep_passing(&self, predicates: &[Expr], start: usize, found: &mut Vec<usize>) {
        for predicate in predicates {
            let (last, mut kept) = (found.len() - start, start);
            for position in 1..=last {
                let node = found[start + position - 1];
                if self.passes(predicate, Context { node, position, last }) {
                    found[kept] = node;
                    kept += 1;
                }
            }
            found.truncate(kept);
        }
    }

    pub fn passes(&self, predicate: &Expr, context: Context) -> bool {
        match self.evaluate(predicate, context) {
            Value::Number(position) => position == context.position as f64,
            other => other.is_true(),
        }
    }

    /// What a field makes of the nodes that its path has found.
    pub fn reading(&self, reading: Reading, found: &[usize]) -> Result<Option<Cow<'_, str>>> {
        Ok(match (reading, found) {
            (Reading::Count, _) => Some(found.len().to_string().into()),
            (_, []) => None,
            (Reading::Only, [_, _, ..]) => return Err(several_matches()),
            (Reading::Only | Reading::String, [first, ..]) => self.value(*first),
            (Reading::NormalizeSpace, [first, ..]) => {
                self.value(*first).map(|text| normalized(&text).into())
            }
            (Reading::Name, [first, ..]) => Some(self.nodes[*first].name.into()),
            (Reading::LocalName, [first, ..]) => Some(self.nodes[*first].local_name().into()),
        })
    }

    pub fn evaluate<'e>(&'e self, expr: &'e Expr, context: Context) -> Value<'e> {
        let (function, arguments) = match expr {
            Expr::Text(text) => return Value::Text(text.into()),
            Expr::Number(number) => return Value::Number(*number),
            Expr::Path(path) => {
                let mut found = Vec::new();
                self.select(
                    &path.steps,
                    if path.is_absolute { 0 } else { context.node },
                    &mut found,
                );
                return Value::Nodes(found);
            }
            Expr::Compare(sides, order, holds) => {
                let [left, right] = sides.each_ref().map(|it| self.evaluate(it, context));
                return Value::Boolean(self.compare(&left, &right, *order, *holds));
            }
            Expr::Call(function, arguments) => (*function, arguments),
        };
        let argument = |position: usize| self.evaluate(&arguments[position], context);
        let text = |position| self.text_of(argument(position));
        let mut truths = (0..arguments.len()).map(|position| argument(position).is_true());
        match function {
            Function::And => Value::Boolean(truths.all(|it| it)),
            Function::Or => Value::Boolean(truths.any(|it| it)),
            Function::Not => Value::Boolean(!truths.any(|it| it)),
            Function::Position => Value::Number(context.position as f64),
            Function::Last => Value::Number(context.last as f64),
            Function::Contains => Value::Boolean(text(0).contains(&*text(1))),
            Function::StartsWith => Value::Boolean(text(0).starts_with(&*text(1))),
            Function::Of(reading) => match argument(0) {
                Value::Nodes(found) if reading == Reading::Count => {
                    Value::Number(found.len() as f64)
                }
                Value::Nodes(found) => {
                    Value::Text(self.reading(reading, &found).ok().flatten().unwrap_or_default())
                }
                other if reading == Reading::NormalizeSpace => {
                    Value::Text(normalized(&self.text_of(other)).into())
                }
                other => Value::Text(self.text_of(other)),
            },
            Function::Then => Value::Nodes(self.then(&arguments[0], &arguments[1], context)),
            Function::Full(operation) => self.operate(operation, arguments, context),
        }
    }

    pub fn text_of<'e>(&'e self, value: Value<'e>) -> Cow<'e, str> {
        match value {
            Value::Nodes(found) => found.first().map(|it| self.text(*it)).unwrap_or_default(),
            Value::Text(text) => text,
            // Adding 0 takes the sign off -0.
            Value::Number(number) => (number + 0.0).to_string().replace("inf", "Infinity").into(),
            Value::Boolean(is_true) => is_true.to_string().into(),
        }
    }

    fn compare(&self, left: &Value, right: &Value, order: Ordering, holds: bool) -> bool {
        let text = |node: &usize| Value::Text(self.text(*node));
        match (left, right) {
            (Value::Boolean(_), _) | (_, Value::Boolean(_)) => {
                (left.is_true().cmp(&right.is_true()) == order) == holds
            }
            (Value::Nodes(nodes), _) => {
                nodes.iter().any(|node| self.compare(&text(node), right, order, holds))
            }
            (_, Value::Nodes(nodes)) => {
                nodes.iter().any(|node| self.compare(left, &text(node), order, holds))
            }
            (Value::Text(left), Value::Text(right)) if order.is_eq() => (left == right) == holds,
            _ => match left.number().zip(right.number()).and_then(|(a, b)| a.partial_cmp(&b)) {
                Some(found) => (found == order) == holds,
                None => order.is_eq() && !holds,
            },
        }
    }
}

impl Value<'_> {
    pub fn into_nodes(self) -> Vec<usize> {
        if let Self::Nodes(found) = self { found } else { Vec::new() }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nodes(found) => !found.is_empty(),
            Self::Text(text) => !text.is_empty(),
            Self::Number(number) => number.abs() > 0.0,
            Self::Boolean(is_true) => *is_true,
        }
    }

    fn number(&self) -> Option<f64> {
        match self {
            Self::Text(text) => number(text),
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }
}
