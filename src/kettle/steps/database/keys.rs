//! The `<key>`s by which a step finds rows of a table.

use serde_json::{Value as Json, json};

use super::target::{Target, column, listed};
use crate::error::Result;
use crate::kettle::lowering::Lowering;
use crate::kettle::xml::Xml;

/// Kettle's comparators, each with the native ones for its first field and its second.
const COMPARATORS: &[(&str, &[&str])] = &[
    ("=", &["equal"]),
    ("= ~NULL", &["same"]),
    ("<>", &["unequal"]),
    ("<", &["below"]),
    ("<=", &["at_most"]),
    (">", &["above"]),
    (">=", &["at_least"]),
    ("LIKE", &["like"]),
    ("BETWEEN", &["at_least", "at_most"]),
    ("IS NULL", &["missing"]),
    ("IS NOT NULL", &["present"]),
];

pub struct Key<'a> {
    pub column: &'a str,
    pub is: &'static str,
    pub field: Option<&'a str>,
}

pub struct Keys<'a>(pub Vec<Key<'a>>);

impl<'a> Keys<'a> {
    pub fn read(xml: Xml<'a>) -> Self {
        let mut keys = Vec::new();
        for key in xml.all("lookup/key") {
            let (column, fields) =
                (column(key.text("field")), [key.text("name"), key.text("name2")]);
            for (&is, field) in key.choice("condition", COMPARATORS).iter().zip(fields) {
                keys.push(Key {
                    column,
                    is,
                    field: (!matches!(is, "missing" | "present")).then_some(field),
                });
            }
        }
        Self(keys)
    }

    /// Each field and its column, if all that is asked is that they be equal.
    pub fn pairs(&self) -> Option<Vec<(&'a str, &'a str)>> {
        let is_first =
            |at: usize, key: &Key| self.0[..at].iter().all(|it| !is_same(it.column, key.column));
        let pair = |(at, key): (usize, &Key<'a>)| {
            Some((key.field.filter(|_| key.is == "equal" && is_first(at, key))?, key.column))
        };
        self.0.iter().enumerate().map(pair).collect()
    }

    /// The native `keys` where those will do and `may_pair`, or else `where`.
    pub async fn options(
        &self,
        step: &mut Lowering<'_>,
        target: &mut Target<'_>,
        may_pair: bool,
    ) -> Result<Json> {
        if let Some(pairs) = self.pairs().filter(|_| may_pair) {
            return Ok(json!({ "keys": listed(target.pairs(step, &pairs).await?) }));
        }
        let mut conditions = Vec::new();
        for Key { column, is, field } in &self.0 {
            let mut condition = json!({ "column": column, "is": is });
            if let Some(field) = field {
                condition["field"] = target.send(step, field).await?.into();
            }
            conditions.push(condition);
        }
        Ok(json!({ "where": conditions }))
    }
}

pub fn is_same(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}
