//! The parts of XPath 1.0 that only a query on a whole document has: axes, arithmetic, unions and
//! the other functions.

use std::borrow::Cow;

use super::evaluate::{self, Context, Value};
use super::tree::{Kind, Tree};
use super::xpath::Expr;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    Child,
    Itself,
    Parent,
    Ancestor,
    AncestorOrSelf,
    Descendant,
    DescendantOrSelf,
    FollowingSibling,
    PrecedingSibling,
    Following,
    Preceding,
}

pub(super) const AXES: [(&str, Axis); 10] = [
    ("self::", Axis::Itself),
    ("parent::", Axis::Parent),
    ("ancestor::", Axis::Ancestor),
    ("ancestor-or-self::", Axis::AncestorOrSelf),
    ("descendant::", Axis::Descendant),
    ("descendant-or-self::", Axis::DescendantOrSelf),
    ("following-sibling::", Axis::FollowingSibling),
    ("preceding-sibling::", Axis::PrecedingSibling),
    ("following::", Axis::Following),
    ("preceding::", Axis::Preceding),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    /// With its position among the variables.
    Variable(usize),
    /// With its sign, or the first letter of its word.
    Arithmetic(u8),
    Union,
    Constant(bool),
    Boolean,
    Number,
    Sum,
    Floor,
    Ceiling,
    Round,
    Concat,
    Length,
    Substring,
    Before,
    After,
    Translate,
    EndsWith,
    Upper,
    Lower,
}

/// Each with the least and the most arguments.
pub(super) const FUNCTIONS: [(&str, Operation, usize, usize); 17] = [
    ("true", Operation::Constant(true), 0, 0),
    ("false", Operation::Constant(false), 0, 0),
    ("boolean", Operation::Boolean, 1, 1),
    ("number", Operation::Number, 0, 1),
    ("sum", Operation::Sum, 1, 1),
    ("floor", Operation::Floor, 1, 1),
    ("ceiling", Operation::Ceiling, 1, 1),
    ("round", Operation::Round, 1, 1),
    ("concat", Operation::Concat, 2, usize::MAX),
    ("string-length", Operation::Length, 0, 1),
    ("substring", Operation::Substring, 2, 3),
    ("substring-before", Operation::Before, 2, 2),
    ("substring-after", Operation::After, 2, 2),
    ("translate", Operation::Translate, 3, 3),
    ("ends-with", Operation::EndsWith, 2, 2),
    ("upper-case", Operation::Upper, 1, 1),
    ("lower-case", Operation::Lower, 1, 1),
];

impl Tree<'_> {
    /// The nodes on an axis, the nearest first.
    pub fn along(&self, axis: Axis, from: usize) -> Box<dyn Iterator<Item = usize> + '_> {
        let upwards = std::iter::successors(Some(from), |it| self.parent(*it));
        let (node, parent) = (&self.nodes[from], self.parent(from).unwrap_or(from));
        let nodes: Box<dyn Iterator<Item = usize>> = match axis {
            Axis::Itself => return Box::new(upwards.take(1)),
            Axis::Parent => Box::new(upwards.skip(1).take(1)),
            Axis::Ancestor => Box::new(upwards.skip(1)),
            Axis::AncestorOrSelf => return Box::new(upwards),
            Axis::Child => Box::new(self.children(from).map(|(position, _)| position)),
            Axis::Descendant => Box::new(from + 1..node.end),
            Axis::DescendantOrSelf => Box::new(from..node.end),
            Axis::FollowingSibling => {
                let inside = move |it: usize| (it < self.nodes[parent].end).then_some(it);
                Box::new(std::iter::successors(inside(node.end), move |it| {
                    inside(self.nodes[*it].end)
                }))
            }
            Axis::PrecedingSibling => Box::new(
                (parent + 1..from).rev().filter(move |it| self.nodes[*it].parent == parent),
            ),
            Axis::Following => Box::new(node.end..self.nodes.len()),
            Axis::Preceding => {
                Box::new((0..from).rev().filter(move |it| self.nodes[*it].end <= from))
            }
        };
        Box::new(nodes.filter(|it| self.nodes[*it].kind != Kind::Attribute))
    }

    pub fn operate<'e>(
        &'e self,
        operation: Operation,
        parts: &'e [Expr],
        at: Context,
    ) -> Value<'e> {
        let value = |position: usize| match parts.get(position) {
            Some(part) => self.evaluate(part, at),
            None => Value::Nodes(vec![at.node]),
        };
        let text = |position| self.text_of(value(position));
        let number = |position| match value(position) {
            Value::Number(number) => number,
            Value::Boolean(is_true) => is_true.into(),
            other => evaluate::number(&self.text_of(other)).unwrap_or(f64::NAN),
        };
        let round = |position| (number(position) + 0.5).floor();
        let owned = |text: String| Value::Text(Cow::Owned(text));
        match operation {
            Operation::Variable(position) => Value::Text(self.variables[position].as_str().into()),
            Operation::Arithmetic(sign) => Value::Number(match (sign, number(0), number(1)) {
                (b'+', left, right) => left + right,
                (b'-', left, right) => left - right,
                (b'*', left, right) => left * right,
                (b'd', left, right) => left / right,
                (_, left, right) => left % right,
            }),
            Operation::Union => {
                let mut found = [value(0).into_nodes(), value(1).into_nodes()].concat();
                found.sort_unstable();
                found.dedup();
                Value::Nodes(found)
            }
            Operation::Constant(is_true) => Value::Boolean(is_true),
            Operation::Boolean => Value::Boolean(value(0).is_true()),
            Operation::Number => Value::Number(number(0)),
            Operation::Sum => {
                let number = |node| evaluate::number(&self.text(node)).unwrap_or(f64::NAN);
                Value::Number(value(0).into_nodes().into_iter().map(number).sum())
            }
            Operation::Floor => Value::Number(number(0).floor()),
            Operation::Ceiling => Value::Number(number(0).ceil()),
            Operation::Round => Value::Number(round(0)),
            Operation::Concat => owned((0..parts.len()).map(text).collect()),
            Operation::Length => Value::Number(text(0).chars().count() as f64),
            Operation::Substring => {
                let end = if parts.len() > 2 { round(1) + round(2) } else { f64::INFINITY };
                let (whole, places) = (text(0), round(1)..end);
                let inside = whole.chars().zip(1..).filter(|it| places.contains(&f64::from(it.1)));
                owned(inside.map(|(character, _)| character).collect())
            }
            Operation::Before => owned(text(0).split_once(&*text(1)).unwrap_or_default().0.into()),
            Operation::After => owned(text(0).split_once(&*text(1)).unwrap_or_default().1.into()),
            Operation::Translate => {
                let (from, to) = (text(1), text(2));
                let changed = |old| match from.chars().position(|it| it == old) {
                    Some(position) => to.chars().nth(position),
                    None => Some(old),
                };
                owned(text(0).chars().filter_map(changed).collect())
            }
            Operation::EndsWith => Value::Boolean(text(0).ends_with(&*text(1))),
            Operation::Upper => owned(text(0).to_uppercase()),
            Operation::Lower => owned(text(0).to_lowercase()),
        }
    }

    /// The nodes of `start` that pass the conditions of the path's first step, and where the other
    /// steps lead from those.
    pub fn then(&self, start: &Expr, path: &Expr, at: Context) -> Vec<usize> {
        let mut found = self.evaluate(start, at).into_nodes();
        if let Expr::Path(path) = path
            && let [first, rest @ ..] = &path.steps[..]
        {
            self.keep_passing(&first.predicates, 0, &mut found);
            self.follow(rest, &mut found);
        }
        found
    }
}
