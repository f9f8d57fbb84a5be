//! Java's methods and casts. Those that are one piece of SQL are in `methods.txt`.

use super::{Java, Term, UNKNOWN, lacks};
use crate::error::{Error, Result};
use crate::kettle::steps::scripts::syntax::{Node, fill, rows};
use crate::kettle::value::Value;
use crate::row::Rounding;

const TABLE: &str = include_str!("methods.txt");

impl Java<'_> {
    pub(super) fn call(self, object: Option<&Node>, name: &str, nodes: &[Node]) -> Result<Term> {
        let Some(object) = object else { return self.call_static("", name, nodes) };
        if let Some(class) = self.class(object) {
            return self.call_static(&class, name, nodes);
        }
        let object = self.term(object)?.not_null();
        if matches!((name, nodes), ("toString" | "toPlainString", [])) {
            return object.text();
        }
        let class = if object.class == "int" { "long" } else { object.class };
        let is_it = |row: &str| {
            row.rsplit_once('.')
                .is_some_and(|it| it.1 == name && (it.0 == class || class == UNKNOWN))
        };
        let shown = if class == UNKNOWN { name.to_owned() } else { format!("{class}.{name}") };
        let term = listed(&shown, is_it, Some(object), self.terms(nodes)?)?;
        Ok(if class == UNKNOWN { Term::unknown() } else { term })
    }

    /// `path` may have the package.
    pub(super) fn call_static(self, path: &str, name: &str, nodes: &[Node]) -> Result<Term> {
        let class = path.rsplit('.').next().unwrap_or_default();
        let rounding = name.trim_start_matches("ROUND_").to_lowercase();
        match (class, name, nodes) {
            ("RoundingMode" | "BigDecimal", ..) if rounding.parse::<Rounding>().is_ok() => {
                Ok(Term::new(format!("'{rounding}'"), "RoundingMode"))
            }
            ("String", "format", [Node::Text(format), rest @ ..]) => {
                formatted(format, self.terms(rest)?)
            }
            _ => {
                let shown = match name {
                    "new" => format!("new {path}"),
                    _ => format!("{path}.{name}").trim_start_matches('.').to_owned(),
                };
                let is_it = |row: &str| row.split_once("::") == Some((class, name));
                listed(&shown, is_it, None, self.terms(nodes)?)
            }
        }
    }

    fn terms(self, nodes: &[Node]) -> Result<Vec<Term>> {
        nodes.iter().map(|node| self.term(node)).collect()
    }

    /// The name of a class, perhaps with its package, unless the node is a value.
    fn class(self, node: &Node) -> Option<String> {
        let has_statics =
            |name: &str| rows(TABLE).any(|it| it.0.split_once("::").is_some_and(|it| it.0 == name));
        let is_field = |name: &str| self.fields.list.iter().any(|it| it.name == name);
        match node {
            Node::Name(name)
                if !is_field(name) && (has_statics(name) || name == "RoundingMode") =>
            {
                Some(name.clone())
            }
            // In a constant's name, all letters are capitals.
            Node::Member(_, name) if name.contains(char::is_lowercase) || name == "UUID" => {
                dotted(node)
            }
            _ => None,
        }
    }
}

fn dotted(node: &Node) -> Option<String> {
    match node {
        Node::Name(name) => Some(name.clone()),
        Node::Member(outer, name) => Some(format!("{}.{name}", dotted(outer)?)),
        _ => None,
    }
}

/// Calls the first of the table's methods that `is_it` and that takes the arguments.
fn listed(
    shown: &str,
    is_it: impl Fn(&str) -> bool,
    object: Option<Term>,
    arguments: Vec<Term>,
) -> Result<Term> {
    let convert = |(parameter, term): (&&'static str, &Term)| {
        let term = if parameter.ends_with('?') { term.clone() } else { term.clone().not_null() };
        match parameter.trim_end_matches('?') {
            "Object" => term.text().ok(),
            class => term.widened(class),
        }
    };
    for (_, parameters, result, template) in
        rows(TABLE).filter(|it| is_it(it.0) && it.1.len() == arguments.len())
    {
        let Some(converted) =
            parameters.iter().zip(&arguments).map(convert).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        if arguments.iter().any(|it| it.class == UNKNOWN) {
            return Ok(Term::unknown());
        }
        let sql =
            fill(template, &Vec::from_iter(object.iter().chain(&converted).map(|it| &it.sql)));
        return Ok(Term {
            sql,
            class: result.trim_end_matches('?'),
            may_be_null: result.ends_with('?'),
        });
    }
    let classes = Vec::from_iter(arguments.iter().map(|it| it.class)).join(", ");
    match rows(TABLE).any(|it| is_it(it.0)) {
        true => Err(lacks(format_args!("`{shown}({classes})`"))),
        false => Err(lacks(format_args!("`{shown}`"))),
    }
}

pub(super) fn cast_to(class: &str, term: Term) -> Result<Term> {
    let class = match class {
        "Object" => term.class,
        "String" => "String",
        "boolean" => "boolean",
        "char" => "char",
        "int" | "short" | "Integer" => "int",
        "long" | "Long" => "long",
        _ => "double",
    };
    match (term.widened(class), term.class, class) {
        (_, UNKNOWN, _) => Ok(term),
        (Some(widened), ..) => Ok(widened),
        (_, from @ ("long" | "double"), "int" | "long") => {
            let method = format!("{from}.{class}Value");
            listed(&method, |it| it == method, Some(term.not_null()), Vec::new())
        }
        (_, "int" | "long", "char") => {
            Ok(Term::new(format!("chr({})", term.not_null().sql), class))
        }
        (_, from, _) => Err(Error::invalid(format!("a `{from}` cannot be cast to `{class}`"))),
    }
}

/// `String.format`, with `%s`, `%d` and `%f`, widths, and the flags `0`, `,` and `-`.
fn formatted(mut format: &str, arguments: Vec<Term>) -> Result<Term> {
    let (mut pieces, mut arguments) = (Vec::new(), arguments.into_iter());
    while let Some((before, rest)) = format.split_once('%') {
        let (options, rest) =
            rest.split_at(rest.find(|it| !"-,.0123456789".contains(it)).unwrap_or(0));
        let letter = rest.chars().next().unwrap_or(' ');
        let refused = || lacks(format_args!("`%{options}{letter}` for `String.format`"));
        let (width, decimals) =
            options.split_once('.').map_or((options, None), |it| (it.0, Some(it.1)));
        let size = width.trim_start_matches(['-', ',', '0']);
        let flags = &width[..width.len() - size.len()];
        let size = |text: &str| {
            if text.is_empty() { Ok(0) } else { text.parse::<u8>().map_err(|_| refused()) }
        };
        let (width, count) = (size(&width[flags.len()..])?, size(decimals.unwrap_or("6"))?);
        let mut next = || {
            arguments.next().ok_or_else(|| Error::invalid("`String.format` needs more arguments"))
        };
        let whole = if flags.contains(',') { "#,##0" } else { "0" };
        let number = |term: Term, mask: String| {
            format!(
                "coalesce(format_number({}, '{mask}', rounding => 'half_up'), 'null')",
                term.sql
            )
        };
        let text = match letter {
            '%' => "'%'".to_owned(),
            'n' => "chr(10)".to_owned(),
            's' if decimals.is_none() => next()?.text()?.sql,
            'd' => number(next()?, whole.to_owned()),
            'f' => number(
                next()?,
                format!("{whole}.{}", "0".repeat(count.into())).trim_end_matches('.').to_owned(),
            ),
            _ => return Err(refused()),
        };
        let padded = match flags {
            _ if width == 0 => "{0}",
            _ if flags.contains('-') => "rpad({0}, greatest({1}, length({0})))",
            _ if flags.contains('0') => {
                "regexp_replace(lpad({0}, greatest({1}, length({0})), '0'), '^(0+)-', '-\\1')"
            }
            _ => "lpad({0}, greatest({1}, length({0})))",
        };
        pieces.extend([Value::text(before).sql, fill(padded, &[text, width.to_string()])]);
        format = &rest[1..];
    }
    pieces.push(Value::text(format).sql);
    Ok(Term::new(format!("({})", pieces.join(" || ")), "String"))
}
