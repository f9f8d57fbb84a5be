//! A whole document in memory, and what paths find in it.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::Value;

use super::syntax::{Choice, Condition, Operand, Relation, Step};
use crate::formats::json::object::{explain, too_deep};
use crate::formats::json::scan::{self, Child, DEEPEST, Token};
use crate::formats::walked::Flaw;

#[derive(Clone, Copy)]
pub(super) struct Node {
    /// Null for an item of an array.
    pub key: Token,
    /// Where its value starts.
    start: u32,
    /// The position after its last descendant.
    end: u32,
}

/// The values in the order of the text.
pub(super) struct Tree {
    /// As one padded line.
    pub text: Vec<u8>,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
pub(super) enum Match<'a> {
    /// A key that its object lacks.
    Missing,
    Node(usize),
    /// An object with only these keys.
    Members(usize, &'a [String]),
}

impl Tree {
    /// About the bytes that a part of a document takes in a tree.
    pub fn size(part: &[u8]) -> usize {
        let values = part.iter().filter(|it| matches!(it, b',' | b'[' | b'{')).count();
        part.len() + values * size_of::<Node>()
    }

    pub fn new(document: &[u8]) -> Result<Self, Flaw> {
        simdutf8::compat::from_utf8(document).map_err(|why| Flaw::not_utf8(why.valid_up_to()))?;
        let (mut text, mut nodes) = (Vec::with_capacity(document.len() + 128), Vec::new());
        scan::push_line(document, &mut text);
        scan::pad(&mut text);
        let end = add(&text, Token::default(), scan::spaces(&text, 0), DEEPEST, &mut nodes);
        if end.and_then(|end| scan::line_end(&text, end)).is_some() {
            return Ok(Self { text, nodes });
        }
        Err(match serde_json::from_slice::<Value>(document) {
            Ok(_) => Flaw(0, too_deep()),
            Err(_) => {
                let Flaw(offset, error) = explain(&text[..document.len()]);
                Flaw(offset, error.or_help("mend the document"))
            }
        })
    }

    /// The first byte of a value, which tells its type.
    pub fn sign(&self, node: usize) -> u8 {
        self.text[self.nodes[node].start as usize]
    }

    pub fn token(&self, node: usize) -> Token {
        scan::value(&self.text, self.nodes[node].start as usize).unwrap_or_default().0
    }

    /// What a string says, or a number as it is written.
    pub fn content(&self, token: Token) -> Cow<'_, str> {
        match token.content(&self.text) {
            Cow::Borrowed(bytes) => str::from_utf8(bytes).unwrap_or_default().into(),
            Cow::Owned(bytes) => String::from_utf8(bytes).unwrap_or_default().into(),
        }
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let end = self.nodes[parent].end as usize;
        let inside = move |node: usize| (node < end).then_some(node);
        std::iter::successors(inside(parent + 1), move |it| inside(self.nodes[*it].end as usize))
    }

    /// Of a key that is there twice, the last.
    pub fn member(&self, object: usize, name: &str) -> Option<usize> {
        let is_it = |it: &usize| *self.nodes[*it].key.content(&self.text) == *name.as_bytes();
        self.children(object).filter(is_it).last()
    }

    /// With `has_gaps`, an object that lacks the last name gives [`Match::Missing`].
    pub fn find<'a>(
        &self,
        steps: &'a [Step],
        from: usize,
        has_gaps: bool,
        to: &mut Vec<Match<'a>>,
    ) {
        let [Step { is_deep, choice }, rest @ ..] = steps else {
            return to.push(Match::Node(from));
        };
        let end = if *is_deep { self.nodes[from].end as usize } else { from + 1 };
        for node in from..end {
            let mut go_on = |child| self.find(rest, child, has_gaps, to);
            match (choice, self.sign(node)) {
                (Choice::Names(names), b'{') => match &names[..] {
                    [name] if rest.is_empty() => {
                        let found = self.member(node, name).map(Match::Node);
                        to.extend(found.or(has_gaps.then_some(Match::Missing)));
                    }
                    _ if rest.is_empty() => to.push(Match::Members(node, names)),
                    _ => names.iter().filter_map(|it| self.member(node, it)).for_each(go_on),
                },
                (Choice::Every, _) => self.children(node).for_each(go_on),
                (Choice::Indexes(indexes), b'[') => {
                    let item = |index: &i64| self.children(node).nth(self.place(node, *index)?);
                    indexes.iter().filter_map(item).for_each(go_on);
                }
                (Choice::Slice(start, end), b'[') => {
                    let place = |index| self.place(node, index).unwrap_or(0);
                    let items = self.children(node).take(end.map_or(usize::MAX, place));
                    items.skip(start.map_or(0, place)).for_each(go_on);
                }
                (Choice::Filter(test), b'{') if self.passes(test, node) => go_on(node),
                (Choice::Filter(test), b'[') if !is_deep => {
                    self.children(node).filter(|it| self.passes(test, *it)).for_each(go_on);
                }
                _ => {}
            }
        }
    }

    /// A negative index counts from the end.
    fn place(&self, array: usize, index: i64) -> Option<usize> {
        let len = if index < 0 { self.children(array).count() as i64 } else { 0 };
        usize::try_from(len + index).ok()
    }

    fn passes(&self, condition: &Condition, node: usize) -> bool {
        let value = |operand| self.value(operand, node);
        match condition {
            Condition::All(parts) => parts.iter().all(|it| self.passes(it, node)),
            Condition::Any(parts) => parts.iter().any(|it| self.passes(it, node)),
            Condition::Not(inner) => !self.passes(inner, node),
            Condition::Exists(operand) => value(operand).is_some(),
            Condition::Matches(operand, pattern) => match value(operand).as_deref() {
                Some(Value::String(text)) => pattern.is_match(text),
                other => other.is_some_and(|it| pattern.is_match(&it.to_string())),
            },
            Condition::Holds(left, relation, right) => {
                let [left, right] = [left, right].map(|it| value(it).unwrap_or_default());
                holds(&left, *relation, &right)
            }
        }
    }

    /// Several matches make an array.
    fn value<'a>(&self, operand: &'a Operand, node: usize) -> Option<Cow<'a, Value>> {
        let (from, steps, is_length) = match operand {
            Operand::Literal(value) => return Some(Cow::Borrowed(value)),
            Operand::Path { is_absolute, steps, is_length } => {
                (if *is_absolute { 0 } else { node }, steps, *is_length)
            }
        };
        let mut found = Vec::new();
        self.find(steps, from, false, &mut found);
        let mut values = found.into_iter().filter_map(|found| match found {
            Match::Node(node) if is_length => Some(self.children(node).count().into()),
            Match::Node(node) => {
                Some(serde_json::from_slice(self.token(node).raw(&self.text)).unwrap_or_default())
            }
            _ => None,
        });
        let is_single = steps.iter().all(|step| match &step.choice {
            Choice::Names(_) => !step.is_deep,
            Choice::Indexes(indexes) => !step.is_deep && indexes.len() == 1,
            _ => false,
        });
        let first: Value = values.next()?;
        Some(Cow::Owned(if is_single {
            first
        } else {
            [first].into_iter().chain(values).collect()
        }))
    }
}

/// Adds the value at `at`, and returns the offset after it.
fn add(text: &[u8], key: Token, at: usize, depth: usize, to: &mut Vec<Node>) -> Option<usize> {
    let position = to.len();
    to.push(Node { key, start: at as u32, end: 0 });
    let end = scan::children(text, at, |child, at| {
        let key = if let Child::Key(key) = child { key } else { Token::default() };
        add(text, key, at, depth.checked_sub(1)?, to)
    })?;
    to[position].end = to.len() as u32;
    Some(end)
}

fn holds(left: &Value, relation: Relation, right: &Value) -> bool {
    let has = |list: &Value, wanted: &Value| {
        items(list).iter().any(|it| order(it, wanted) == Some(Ordering::Equal))
    };
    let len = || left.as_str().map(|it| it.chars().count()).or(left.as_array().map(Vec::len));
    match relation {
        Relation::Order(Ordering::Equal, is) => (order(left, right) == Some(Ordering::Equal)) == is,
        Relation::Order(wanted, is) => {
            !left.is_null() && order(left, right).is_some_and(|it| (it == wanted) == is)
        }
        Relation::In(is) => has(right, left) == is,
        Relation::AnyOf(is) => left.is_array() && items(left).iter().any(|it| has(right, it)) == is,
        Relation::SubsetOf => left.is_array() && items(left).iter().all(|it| has(right, it)),
        Relation::Contains => match (left, right) {
            (Value::String(text), Value::String(part)) => text.contains(part),
            _ => has(left, right),
        },
        Relation::Size => len().is_some_and(|len| *right == len),
        Relation::Empty => len().is_some_and(|len| *right == (len == 0)),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string that spells a number is compared with a number as that.
fn order(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |it: &Value| it.as_f64().or_else(|| it.as_str()?.parse().ok());
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ if left.is_i64() && right.is_i64() => Some(left.as_i64().cmp(&right.as_i64())),
        _ if left == right => Some(Ordering::Equal),
        _ => number(left)?.partial_cmp(&number(right)?),
    }
}
