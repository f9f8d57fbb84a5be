//! XPath on a whole document in memory.

use std::borrow::Cow;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use quick_xml::events::attributes::Attributes;

use super::evaluate::{Context, Value};
use super::files::open_text;
use super::tree::{Kind, Tree};
use super::xpath::{self, Expr, Function, Syntax, Test};
use crate::error::{Result, every};
use crate::formats::Source;
use crate::formats::query::{Answers, Document, Query};

pub(crate) struct XmlQuery {
    records: Expr,
    fields: Vec<Field>,
    /// Whether a path may use the value of another.
    has_variables: bool,
    /// The user's, if any.
    pub encoding: Option<Option<&'static Encoding>>,
    pub allow_empty: bool,
}

struct Field {
    expr: Expr,
    is_raw: bool,
    /// Records that have the same ancestor this many levels up have the same value.
    levels: usize,
}

impl XmlQuery {
    pub fn new(records: &str, paths: &IndexMap<String, String>, raw: &[String]) -> Result<Self> {
        let names = Vec::from_iter(paths.keys().map(String::as_str));
        let parse = |xpath: &str, variables| {
            let syntax = Syntax { is_full: true, has_exact_names: true, variables };
            xpath::parse(xpath, syntax).map_err(|error| xpath::about(xpath, error))
        };
        let fields = every(paths.iter().enumerate().map(|(position, (name, xpath))| {
            let expr = parse(xpath, &names[..position]).map_err(|error| error.in_field(name))?;
            let levels = if xpath.contains('$') { 0 } else { levels(&expr) };
            Ok(Field { expr, is_raw: raw.contains(name), levels })
        }))?;
        let has_variables = paths.values().any(|xpath| xpath.contains('$'));
        let records = parse(records, &[])?;
        Ok(Self { records, fields, has_variables, encoding: None, allow_empty: false })
    }
}

impl Query for XmlQuery {
    fn run(&self, document: Document, rows: &mut Answers) -> Result<()> {
        let open = |file: &Source| Ok(open_text(file, self.encoding)?.0);
        let (text, _memory) = document.read(rows.budget, open, Tree::size)?;
        if self.allow_empty && text.is_empty() && matches!(document, Document::File(_)) {
            return Ok(());
        }
        let mut tree = Tree::of_document(&text).map_err(|flaw| document.blame(&text, flaw))?;
        let at = |node| Context { node, position: 1, last: 1 };
        let records = tree.evaluate(&self.records, at(0)).into_nodes();
        // Else each of many siblings would search all of them for `../title`.
        let mut known = vec![(usize::MAX, None); self.fields.len()];
        for record in records {
            tree.variables.clear();
            for (column, field) in self.fields.iter().enumerate() {
                let above = std::iter::successors(Some(record), |it| tree.parent(*it));
                let ancestor = above.take(field.levels.saturating_add(1)).last().unwrap_or(record);
                if field.levels == 0 && !self.has_variables {
                    if rows.is_needed(column) {
                        rows.set(column, field.value(&tree, &text, at(record)).as_deref())?;
                    }
                    continue;
                }
                if known[column].0 != ancestor {
                    let value = field.value(&tree, &text, at(record));
                    known[column] = (ancestor, value.map(Cow::into_owned));
                }
                rows.set(column, known[column].1.as_deref())?;
                if self.has_variables {
                    tree.variables.push(known[column].1.clone().unwrap_or_default());
                }
            }
            rows.end_row()?;
        }
        Ok(())
    }
}

impl Field {
    fn value<'a>(&'a self, tree: &'a Tree, text: &[u8], record: Context) -> Option<Cow<'a, str>> {
        match tree.evaluate(&self.expr, record) {
            Value::Nodes(found) if self.is_raw => found.first().map(|it| markup(tree, text, *it)),
            Value::Nodes(found) => found.first().map(|it| tree.text(*it)),
            other => Some(tree.text_of(other)),
        }
    }
}

/// How many levels all of an expression's paths go up before they look at anything.
fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::Text(_) | Expr::Number(_) => usize::MAX,
        Expr::Path(path) if path.is_absolute => usize::MAX,
        Expr::Path(path) => path
            .steps
            .iter()
            .take_while(|it| it.test == Test::Parent && it.predicates.is_empty())
            .count(),
        Expr::Call(Function::Then, parts) => levels(&parts[0]),
        Expr::Compare(parts, ..) => parts.iter().map(levels).min().unwrap_or(0),
        Expr::Call(_, parts) => parts.iter().map(levels).min().unwrap_or(0),
    }
}

/// A node as it is written. An element is given the namespaces around it that it may use.
fn markup<'a>(tree: &'a Tree, text: &[u8], position: usize) -> Cow<'a, str> {
    let node = &tree.nodes[position];
    match node.kind {
        Kind::Text => return tree.text(position),
        Kind::Attribute => {
            let value = quick_xml::escape::escape(&*node.value);
            return format!("{}=\"{value}\"", node.name).into();
        }
        Kind::Element | Kind::Document => {}
    }
    let uses = |declaration: &str| {
        let prefix = declaration.strip_prefix("xmlns:");
        tree.nodes[position..node.end].iter().any(|it| match it.name.split_once(':') {
            Some((used, _)) => prefix == Some(used),
            None => declaration == "xmlns" && it.kind == Kind::Element,
        })
    };
    let (mut declared, mut added) = (Vec::new(), String::new());
    for owner in std::iter::successors(Some(position), |it| tree.parent(*it)).filter(|it| *it > 0) {
        let start = tree.nodes[owner].span.start;
        let end = super::markup::markup(text, start).map_or(start, |(_, end)| end);
        let tag = str::from_utf8(&text[start + 1..end - 1]).unwrap_or_default();
        for attribute in Attributes::new(tag, tree.nodes[owner].name.len()).flatten() {
            let name = attribute.key.into_inner();
            if name.starts_with("xmlns") && !declared.contains(&name) {
                declared.push(name);
                if owner != position && uses(name) {
                    added += &format!(" {name}=\"{}\"", attribute.value);
                }
            }
        }
    }
    let mut written = String::from_utf8_lossy(&text[node.span.clone()]).replace("\r\n", "\n");
    if !added.is_empty() {
        written.insert_str(1 + node.name.len(), &added);
    }
    written.into()
}
