//! Finds what a script needs of Java and Rhino that is not here.

use indexmap::IndexSet;
use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;

use super::{LIBRARY, STEP};
use crate::error::Result;
use crate::script::engine::{self, DEFAULT_MEMORY, Engine};
use crate::script::tokens::{Token, tokens};

/// Those of Kettle's functions that reach servers or run programs, and Rhino's own.
const LACKED: [&str; 6] =
    ["execProcess", "fireToDB", "resolveIP", "sendMail", "JavaAdapter", "JavaImporter"];
const PACKAGES: [&str; 7] = ["java", "javax", "org", "com", "net", "edu", "sun"];
const READING: [&str; 7] = [
    "getVariable",
    "getEnvironmentVar",
    "getParameterValue",
    "getProperty",
    "environmentSubstitute",
    "resolve",
    "resolveVariable",
];

/// The name of each class, function or method that a script uses and the library does not have.
pub(crate) async fn lacks(script: &str) -> Result<IndexSet<String>> {
    let tokens = tokens(script);
    let (mut lacks, mut chains) = (IndexSet::new(), Vec::new());
    let own = tokens.windows(2).filter(|it| it[0].text == "function").map(|it| it[1].text);
    let own = IndexSet::<_>::from_iter(own);
    for (at, token) in tokens.iter().enumerate() {
        let before = |count| at.checked_sub(count).map_or("", |it| tokens[it].text);
        match token.text {
            name if before(1) == "." || own.contains(name) => {}
            name if LACKED.contains(&name)
                && tokens.get(at + 1).is_some_and(|it| it.text == "(") =>
            {
                lacks.insert(name.to_owned());
            }
            name @ ("XML" | "XMLList" | "Namespace") if before(1) == "new" => {
                lacks.insert(format!("new {name}"));
            }
            "_step_" | "_transform_" => chains.push(chain(&tokens[at..])),
            "Packages" => chains.push(chain(&tokens[at..]).split_off(1)),
            name if PACKAGES.contains(&name) => {
                // A variable may be named `org` too.
                let chain = chain(&tokens[at..]);
                let mut names = chain.iter().take_while(|it| **it != "()").skip(2);
                if before(2) == "importPackage"
                    || names.any(|it| it.starts_with(char::is_uppercase))
                {
                    chains.push(chain);
                }
            }
            _ => {}
        }
    }
    chains.retain(|chain| !chain.is_empty());
    if !chains.is_empty() {
        let given =
            json!({ "chains": chains, "inputs": [], "outputs": [], "kettle": { "tabs": {} } });
        let work = move |engine: &Engine| {
            let given = engine.caught(engine::from_json(&engine.ctx, &given))?;
            let library = [LIBRARY, STEP, include_str!("check.js")];
            engine.load::<Vec<String>>(&library, Box::new(|_, _| Ok(Json::Null)), given)
        };
        lacks.extend(engine::start(DEFAULT_MEMORY, &CancellationToken::new(), work)?.await?);
    }
    Ok(lacks)
}

/// The names in `a.b().c`, with `()` for each call without arguments.
fn chain<'a>(mut tokens: &[Token<'a>]) -> Vec<&'a str> {
    let mut chain = vec![tokens[0].text];
    tokens = &tokens[1..];
    while let [a, b, rest @ ..] = tokens {
        match (a.text, b.text) {
            (".", name) if b.is_word() => chain.push(name),
            ("(", ")") => chain.push("()"),
            _ => break,
        }
        tokens = rest;
    }
    chain
}

/// Whether a script may read a variable whose name is not written in it.
pub(crate) fn computes_variable_names(script: &str) -> bool {
    let is_written = |it: &[Token]| it[2].is_string() && matches!(it[3].text, "," | ")");
    super::uses(script, "LoadScriptFile")
        || tokens(script).windows(4).any(|it| READING.contains(&it[0].text) && !is_written(it))
}
