//! Compiles the common kinds of Java expression. What would throw in Java fails the row.

mod methods;

use super::syntax::{Node, bounded, fill};
use crate::error::{Error, Result};
use crate::kettle::field::{Fields, Kind};
use crate::kettle::value::{Value, cast};
use crate::kettle::xml::unsupported;

pub(super) const DATE_TEXT: &str = "format_timestamp({0}, 'EEE MMM dd HH:mm:ss zzz yyyy')";
pub(super) const DECIMAL_TEXT: &str = "format_number({0}, '0.##################')";

/// The type of a field that a check cannot see, and of all that is made of one.
const UNKNOWN: &str = "unknown";

/// Java's types for Kettle's. A boxed type goes by the name of the plain one.
const TYPES: [(&str, Kind); 11] = [
    (UNKNOWN, Kind::None),
    ("null", Kind::None),
    ("String", Kind::String),
    ("char", Kind::String),
    ("long", Kind::Integer),
    ("int", Kind::Integer),
    ("double", Kind::Number),
    ("BigDecimal", Kind::BigNumber),
    ("Date", Kind::Date),
    ("boolean", Kind::Boolean),
    ("byte[]", Kind::Binary),
];

#[derive(Clone, Copy)]
pub(super) struct Java<'a> {
    pub fields: &'a Fields,
}

#[derive(Clone)]
struct Term {
    sql: String,
    class: &'static str,
    may_be_null: bool,
}

impl Term {
    fn new(sql: impl Into<String>, class: &'static str) -> Self {
        Self { sql: sql.into(), class, may_be_null: false }
    }

    fn unknown() -> Self {
        Self::new("null", UNKNOWN)
    }

    fn kind(&self) -> Option<Kind> {
        TYPES.iter().find(|it| it.0 == self.class).map(|it| it.1)
    }

    fn is_numeric(&self) -> bool {
        matches!(self.class, "char" | "int" | "long" | "double")
    }

    fn not_null(self) -> Self {
        match self.may_be_null {
            true => Self::new(format!("java_not_null({})", self.sql), self.class),
            false => self,
        }
    }

    /// As another type, if Java widens it to that unasked.
    fn widened(&self, class: &'static str) -> Option<Self> {
        let sql = match (self.class, class) {
            (from, to) if from == to || from == UNKNOWN => self.sql.clone(),
            ("null", _) => Value::null(Self::new("", class).kind()?).sql,
            ("int", "long") => self.sql.clone(),
            ("int" | "long", "double") => cast(&self.sql, Kind::Number.native()),
            ("char", "int" | "long" | "double") => {
                return Self::new(format!("cast(ascii({}) as bigint)", self.sql), "int")
                    .widened(class);
            }
            _ => return None,
        };
        Some(Self { sql, class, ..*self })
    }

    /// As `String.valueOf` gives it.
    fn text(&self) -> Result<Self> {
        let template = match self.class {
            "String" | "char" | "StringBuilder" => "{0}",
            "int" | "long" | "boolean" | "null" | UNKNOWN => "cast({0} as string)",
            "double" => "java_double_text({0})",
            "BigDecimal" => DECIMAL_TEXT,
            "Date" => DATE_TEXT,
            other => return Err(lacks(format_args!("the text of a `{other}`"))),
        };
        let sql = fill(template, &[&self.sql]);
        Ok(Self::new(
            if self.may_be_null { format!("coalesce({sql}, 'null')") } else { sql },
            "String",
        ))
    }
}

impl Java<'_> {
    pub fn value(self, node: &Node) -> Result<Value> {
        let term = self.term(node)?;
        match term.kind() {
            Some(Kind::None) => Ok(Value::null(Kind::None)),
            Some(kind) => Ok(Value::new(term.sql, kind)),
            None => Ok(Value::new(term.text()?.sql, Kind::String)),
        }
    }

    pub fn condition(self, node: &Node) -> Result<Value> {
        Ok(Value::new(self.test(node)?, Kind::Boolean))
    }

    fn test(self, node: &Node) -> Result<String> {
        let term = self.term(node)?;
        let wrong = || Error::invalid(format!("expected a boolean, but found a `{}`", term.class));
        Ok(term.widened("boolean").ok_or_else(wrong)?.not_null().sql)
    }

    fn term(self, node: &Node) -> Result<Term> {
        let term = match node {
            Node::Number(text) => literal(text)?,
            Node::Text(text) => Term::new(Value::text(text).sql, "String"),
            Node::Character(it) => Term::new(Value::text(&it.to_string()).sql, "char"),
            Node::Name(name) if name == "true" || name == "false" => Term::new(name, "boolean"),
            Node::Name(name) if name == "null" => {
                Term { may_be_null: true, ..Term::new(name, "null") }
            }
            Node::Name(name) => {
                let field = self.fields.get(name)?.value;
                let kind = if field.kind == Kind::Timestamp { Kind::Date } else { field.kind };
                let class = TYPES.iter().find(|it| it.1 == kind).map_or(UNKNOWN, |it| it.0);
                Term { may_be_null: true, ..Term::new(field.sql, class) }
            }
            Node::Unary("!", operand) => {
                Term::new(format!("(not {})", self.test(operand)?), "boolean")
            }
            Node::Unary("~", operand) => {
                binary("-", Term::new("(-1)", "int"), self.term(operand)?)?
            }
            Node::Unary(sign, operand) => {
                binary("*", Term::new(format!("({sign}1)"), "int"), self.term(operand)?)?
            }
            // The right side must not run unless it is needed, since it may throw.
            Node::Binary(operator @ ("&&" | "||"), sides) => {
                let (a, b) = (self.test(&sides[0])?, self.test(&sides[1])?);
                let (yes, no) = if *operator == "&&" { (&*b, "false") } else { ("true", &*b) };
                Term::new(format!("case when {a} then {yes} else {no} end"), "boolean")
            }
            Node::Binary(operator, sides) => {
                binary(operator, self.term(&sides[0])?, self.term(&sides[1])?)?
            }
            Node::Choice(parts) => {
                let (condition, yes, no) =
                    (self.test(&parts[0])?, self.term(&parts[1])?, self.term(&parts[2])?);
                let [yes, no] = common(&yes, &no)
                    .map_or_else(|| Ok::<_, Error>([yes.text()?, no.text()?]), Ok)?;
                let sql = format!("case when {condition} then {} else {} end", yes.sql, no.sql);
                Term { sql, class: yes.class, may_be_null: yes.may_be_null || no.may_be_null }
            }
            Node::Cast(class, operand) => methods::cast_to(class, self.term(operand)?)?,
            Node::Call(object, name, arguments) => self.call(object.as_deref(), name, arguments)?,
            Node::Member(object, name) => self.call(Some(object), name, &[])?,
            Node::New(class, arguments) => self.call_static(class, "new", arguments)?,
            Node::Field(_) | Node::Nothing => Term::unknown(),
        };
        Ok(Term { sql: bounded(term.sql)?, ..term })
    }
}

fn lacks(what: impl std::fmt::Display) -> Error {
    unsupported(format_args!("{what} in a Java expression"))
}

fn literal(written: &str) -> Result<Term> {
    let text = written.replace('_', "").to_lowercase();
    let (digits, class) = text.strip_suffix('l').map_or((&*text, "int"), |it| (it, "long"));
    let whole = match (digits.strip_prefix("0x"), digits.starts_with('0')) {
        (Some(digits), _) => i64::from_str_radix(digits, 16),
        (None, true) => i64::from_str_radix(digits, 8),
        (None, false) => digits.parse(),
    };
    match (whole, text.trim_end_matches(['d', 'f']).parse::<f64>()) {
        (Ok(whole), _) => Ok(Term::new(whole.to_string(), class)),
        (_, Ok(number)) if number.is_finite() => Ok(Term::new(format!("{number:?}"), "double")),
        _ => Err(Error::invalid(format!("`{written}` is not a number"))),
    }
}

/// Both with the type that holds either.
fn common(a: &Term, b: &Term) -> Option<[Term; 2]> {
    if a.class == UNKNOWN || b.class == UNKNOWN {
        return Some([Term::unknown(), Term::unknown()]);
    }
    [a.class, b.class].into_iter().find_map(|class| Some([a.widened(class)?, b.widened(class)?]))
}

fn binary(operator: &str, a: Term, b: Term) -> Result<Term> {
    let wrong =
        Error::invalid(format!("`{operator}` cannot take a `{}` and a `{}`", a.class, b.class));
    if operator == "+" && (a.class == "String" || b.class == "String") {
        return Ok(Term::new(format!("({} || {})", a.text()?.sql, b.text()?.sql), "String"));
    }
    let Some([x, y]) = common(&a, &b) else { return Err(wrong) };
    if x.class == UNKNOWN {
        return Ok(x);
    }
    let is_test = matches!(operator, "==" | "!=" | "<" | "<=" | ">" | ">=");
    let sign = match (operator, x.class) {
        // Only a comparison with a plain value unboxes.
        ("==" | "!=", class)
            if class != "double" && !(x.is_numeric() && x.may_be_null != y.may_be_null)
                || [a.class, b.class].contains(&"null") =>
        {
            let not = if operator == "==" { " not" } else { "" };
            return Ok(Term::new(
                format!("({} is{not} distinct from {})", x.sql, y.sql),
                "boolean",
            ));
        }
        ("==", _) => "=",
        ("!=" | "^", "boolean") | ("!=", _) => "<>",
        ("&", "boolean") => "and",
        ("|", "boolean") => "or",
        (">>>", _) => return Err(lacks("`>>>`")),
        ("&" | "|" | "^" | "<<" | ">>", "double") => return Err(wrong),
        ("^", _) if x.is_numeric() => "xor",
        _ if x.is_numeric() => operator,
        _ => return Err(wrong),
    };
    let [x, y] = [x, y].map(|it| it.widened("int").unwrap_or(it).not_null());
    Ok(Term::new(
        format!("({} {sign} {})", x.sql, y.sql),
        if is_test { "boolean" } else { x.class },
    ))
}
