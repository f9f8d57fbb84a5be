//! The conditions of Kettle's filters and joins. Each is true or false, never null.

use super::field::{Fields, Format, Kind};
use super::value::{Comparison, Value};
use super::xml::Xml;
use crate::error::Result;

/// A longer chain is grouped, since an expression's depth is limited.
const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Copy)]
enum Test {
    Compare(Comparison),
    Null,
    NotNull,
    InList,
    /// By the SQL function of this name.
    Text(&'static str),
    Like,
    True,
}

const TESTS: &[(&str, Test)] = &[
    ("=", Test::Compare(Comparison::Equal)),
    ("<>", Test::Compare(Comparison::NotEqual)),
    ("<", Test::Compare(Comparison::Less)),
    ("<=", Test::Compare(Comparison::LessOrEqual)),
    (">", Test::Compare(Comparison::Greater)),
    (">=", Test::Compare(Comparison::GreaterOrEqual)),
    ("IS NULL", Test::Null),
    ("IS NOT NULL", Test::NotNull),
    ("IN LIST", Test::InList),
    ("REGEXP", Test::Text("java_matches")),
    ("CONTAINS", Test::Text("contains")),
    ("STARTS WITH", Test::Text("starts_with")),
    ("ENDS WITH", Test::Text("ends_with")),
    ("LIKE", Test::Like),
    ("TRUE", Test::True),
];

/// Each with its word in SQL, and whether it negates what follows. Kettle passes over a condition
/// that follows one with no word.
const OPERATORS: &[(&str, (&str, bool))] = &[
    ("-|NONE|NOT", ("", false)),
    ("AND", ("and", false)),
    ("OR", ("or", false)),
    ("AND NOT", ("and", true)),
    ("OR NOT", ("or", true)),
    ("XOR", ("<>", false)),
];

/// Turns `<condition>` elements into SQL.
pub(super) struct Conditions<'a> {
    pub fields: &'a Fields,
    /// Whether constants may name variables, as they may only in Hop's filter.
    pub has_variables: bool,
}

impl Conditions<'_> {
    /// Whether a condition has nothing in it, which a join takes for none.
    pub fn is_empty(xml: Xml) -> bool {
        !xml.has("conditions/condition") && xml.given("leftvalue").is_none()
    }

    /// The SQL needs no parentheses as an operand.
    pub fn sql(&self, xml: Xml) -> Result<String> {
        xml.ignore("operator leftvalue function rightvalue name type text length precision");
        xml.ignore("isnull mask");
        let is_negated = xml.flag("negated");
        let sql = match &xml.all("conditions/condition")[..] {
            [first, rest @ ..] => self.chain(*first, rest)?,
            [] => match (xml.given("leftvalue"), xml.choice("function", TESTS)) {
                (_, Test::True) => "true".to_owned(),
                (None, _) => return Ok("false".to_owned()),
                (Some(left), test) => {
                    let left = self.fields.get(left).map_err(|it| xml.located("leftvalue", it))?;
                    atom(&left, test, || self.right(xml))?
                }
            },
        };
        Ok(if is_negated { format!("(not {sql})") } else { sql })
    }

    /// The `<key>` elements of a filter from before Kettle had conditions. Any one may hold.
    pub fn any_of_keys(&self, keys: &[Xml]) -> Result<String> {
        let key = |key: &Xml| {
            let (value, field) = (key.given("value"), key.given("field"));
            let right = || match (value, field) {
                (None, Some(field)) => Ok(self.fields.get(field)?.value),
                _ => Ok(Value::text(value.unwrap_or_default())),
            };
            atom(&self.fields.get(key.text("name"))?.value, key.choice("condition", TESTS), right)
        };
        Ok(joined(&keys.iter().map(key).collect::<Result<Vec<_>>>()?, "or"))
    }

    /// Operators have no precedence: they apply from left to right.
    fn chain(&self, first: Xml, rest: &[Xml]) -> Result<String> {
        let (mut run, mut word) = (vec![self.sql(first)?], "");
        for &next in rest {
            let (sql, (operator, negates)) = (self.sql(next)?, next.choice("operator", OPERATORS));
            if operator.is_empty() {
                continue;
            }
            if operator != word || operator == "<>" {
                (run, word) = (vec![joined(&run, word)], operator);
            }
            run.push(if negates { format!("(not {sql})") } else { sql });
        }
        Ok(joined(&run, word))
    }

    fn right(&self, xml: Xml) -> Result<Value> {
        let constant = xml.all("value").into_iter().find(|it| !it.flag("isnull"));
        let constant = constant.filter(|it| it.given("text").is_some());
        match (xml.given("rightvalue"), constant) {
            (Some(name), _) if constant.is_none() || xml.is_hop() => {
                Ok(self.fields.get(name).map_err(|it| xml.located("rightvalue", it))?.value)
            }
            (_, Some(constant)) => self.constant(constant),
            _ => Ok(Value::null(Kind::None)),
        }
    }

    fn constant(&self, xml: Xml) -> Result<Value> {
        let text = if self.has_variables { xml.value("text") } else { xml.text("text").into() };
        let kind = Kind::read(xml, "type").or(Kind::String);
        let mask = xml.given("mask").map(str::to_owned);
        let format = Format { mask, pads_numbers: xml.is_hop(), ..Format::read(xml) };
        if kind == Kind::String {
            return Value::constant(&text, kind, &format);
        }
        // Kettle writes the text by the default mask, and Hop by the constant's own.
        let plain = Format::default();
        let [first, second] = if xml.is_hop() { [&format, &plain] } else { [&plain, &format] };
        let value = match Value::constant(text.trim(), kind, first)? {
            value if value.is_constant() => value,
            _ => Value::constant(text.trim(), kind, second)?,
        };
        Ok(value.with_format(&format))
    }
}

fn atom(left: &Value, test: Test, right: impl FnOnce() -> Result<Value>) -> Result<String> {
    let ignores_case = left.format.sorting.ignores_case;
    let test = match test {
        Test::True => return Ok("true".to_owned()),
        Test::Null => return Ok(left.is_null()),
        Test::NotNull => return Ok(format!("({} is not null)", left.nulled().sql)),
        // Here null is not less than anything.
        Test::Compare(how @ (Comparison::Less | Comparison::LessOrEqual)) => {
            let [left, right] = left.comparable(&right()?)?;
            left.compare_known(how, &right, ignores_case)
        }
        Test::Compare(how) => return left.compare(how, &right()?, ignores_case),
        Test::InList => {
            let (left, list) = (left.to_plain_text()?.sql, right()?.to(Kind::String)?);
            match list.as_text().filter(|it| !it.is_empty()) {
                Some(list) => {
                    let items = crate::expr::list_items(&list);
                    let items = items.map(|it| Value::text(&it.replace('\\', "")).sql);
                    format!("{left} in ({})", Vec::from_iter(items).join(", "))
                }
                None => format!("kettle_in_list({left}, {})", list.sql),
            }
        }
        Test::Text(function) => {
            let (left, right) = (left.to_plain_text()?, right()?.to_plain_text()?);
            let takes_empty = matches!(function, "contains" | "starts_with");
            let left = if takes_empty { left } else { left.nulled() };
            format!("{function}({}, {})", left.sql, right.sql)
        }
        Test::Like => {
            let (left, right) = (left.to_plain_text()?.nulled(), right()?.to_plain_text()?);
            let pattern = match right.as_text() {
                Some(text) => Value::text(&text.replace('%', ".*").replace('?', ".")).sql,
                None => format!("replace(replace({}, '%', '.*'), '?', '.')", right.sql),
            };
            format!("java_matches({}, {pattern})", left.sql)
        }
    };
    Ok(format!("(({test}) is true)"))
}

pub(super) fn joined(conditions: &[String], word: &str) -> String {
    match conditions {
        [] => "false".to_owned(),
        [only] => only.clone(),
        long if long.len() > LONGEST_CHAIN => {
            let groups = long.chunks(LONGEST_CHAIN).map(|group| joined(group, word));
            joined(&Vec::from_iter(groups), word)
        }
        short => format!("({})", short.join(&format!(" {word} "))),
    }
}
