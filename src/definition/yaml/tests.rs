//! A file of tests, each of which gives rows to some steps and expects rows of others.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::item::{get, list};
use super::tree::Content;
use super::{Node, Source, file};
use crate::definition::{Declaration, Registry};
use crate::error::{Error, Location, Result};
use crate::formats::Compression;

pub(crate) struct Tests {
    /// The transformation under test.
    pub file: PathBuf,
    pub tests: Vec<Test>,
}

pub(crate) struct Test {
    pub options: TestOptions,
    pub location: Location,
    pub given: Vec<Fixture>,
    pub expected: Vec<Fixture>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileOptions {
    file: PathBuf,
    #[serde(rename = "tests")]
    _tests: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestOptions {
    pub name: String,
    #[serde(default)]
    pub params: IndexMap<String, String>,
    #[serde(default)]
    pub vars: IndexMap<String, String>,
    pub ordered: Option<bool>,
    #[serde(default, rename = "given")]
    _given: IgnoredAny,
    #[serde(rename = "expect")]
    _expect: IgnoredAny,
}

/// The rows for a step, or from one.
pub(crate) struct Fixture {
    /// The step or port.
    pub name: String,
    pub location: Location,
    /// A type of source, and its options.
    kind: String,
    options: Node,
}

impl Tests {
    /// Blocks.
    pub fn read(path: &Path) -> Result<Self> {
        let (root, folder) = (Source::read(path)?.root, path.parent().unwrap_or(Path::new("")));
        let FileOptions { file, .. } = root.read().map_err(|error| {
            error.or_help("a file of tests has `file`, which is the one to test, and `tests`")
        })?;
        let test = |node: &Node| {
            let (options, expected) = (node.read()?, fixtures(node, "expect", folder)?);
            if expected.is_empty() {
                return Err(node
                    .mistake("the test expects nothing")
                    .help("name a step under `expect`"));
            }
            let given = fixtures(node, "given", folder)?;
            Ok(Test { options, location: node.location.clone(), given, expected })
        };
        let tests = list(&root, "tests", &mut Vec::new())?.iter().map(test);
        Ok(Self { file: folder.join(file), tests: crate::error::every(tests)? })
    }
}

fn fixtures(test: &Node, key: &str, folder: &Path) -> Result<Vec<Fixture>> {
    let Some(node) = get(test.entries().unwrap_or_default(), key) else { return Ok(Vec::new()) };
    let entries = node.entries().ok_or_else(|| node.expected("a map from steps to rows"))?;
    let fixture = |(name, rows): &(Node, Node)| {
        let (name, location) = (name.read()?, rows.location.clone());
        let (kind, options) = match &rows.content {
            Content::List(_) => {
                ("rows".into(), with(&Node::from_json(&json!({}), &location), "values", rows))
            }
            Content::Text { text, .. } if !rows.is_null() => {
                let path = crate::step::verbatim(&folder.join(&**text).to_string_lossy());
                (reader(text).into(), Node::from_json(&json!({ "path": path }), &location))
            }
            Content::Map(entries) if let [(kind, options)] = &**entries => {
                (kind.read()?, options.clone())
            }
            _ => return Err(rows.expected("a list of rows, the path of a file, or one source")),
        };
        Ok(Fixture { name, location, kind, options })
    };
    entries.iter().map(fixture).collect()
}

fn reader(path: &str) -> &'static str {
    match Compression::split(path).0.rsplit('.').next() {
        Some("json" | "jsonl" | "ndjson") => "read_json",
        Some("parquet") => "read_parquet",
        Some("xlsx" | "xls" | "ods") => "read_excel",
        _ => "read_csv",
    }
}

/// A map with one more entry.
fn with(map: &Node, key: &str, value: &Node) -> Node {
    let entry = (Node::from_json(&key.into(), &map.location), value.clone());
    let entries = map.entries().unwrap_or_default().iter().cloned();
    map.with(Content::Map(entries.chain([entry]).collect()))
}

impl Fixture {
    /// The step that gives the rows. Where it would guess the types of `texts`, it leaves them text.
    pub fn source<'a>(&self, texts: impl IntoIterator<Item = &'a String>) -> Result<Declaration> {
        let texts =
            serde_json::Map::from_iter(texts.into_iter().map(|it| (it.clone(), "string".into())));
        let guesses = ["rows", "read_csv"].contains(&&*self.kind)
            && self.options.entries().is_some_and(|it| get(it, "fields").is_none());
        let options = match guesses {
            true => with(&self.options, "fields", &Node::from_json(&texts.into(), &self.location)),
            false => self.options.clone(),
        };
        let step = with(&Node::from_json(&json!({}), &self.location), &self.kind, &options);
        let mut problems = Vec::new();
        let step = file::step(&step, &Registry::default(), &mut Default::default(), &mut problems);
        Error::all(problems).map(|()| Declaration { name: self.name.as_str().into(), ..step })
    }
}
