//! The JSON Schema of a file and the step reference, both made from the configurations.

use std::fmt::Write;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::Registry;
use super::registry::{Kind, Kinds};
use super::yaml::{FileOptions, StepOptions};
use crate::error::{Error, Result};

impl Registry {
    /// The JSON Schema of a YAML file, for editors.
    pub fn json_schema(&self) -> Value {
        json_schema(FileOptions::json_schema, "steps", StepOptions::json_schema, &self.kinds)
    }

    /// What a type of step does, in one line.
    pub fn summary(&self, name: &str) -> Result<String> {
        Ok(self.reference(name)?.lines().nth(2).unwrap_or_default().to_owned())
    }

    /// The reference for a type of step, in Markdown.
    pub fn reference(&self, name: &str) -> Result<String> {
        let kind = self
            .kinds
            .get(name)
            .ok_or_else(|| Error::unknown("type of step", name, self.names()))?;
        Ok(page(name, kind))
    }
}

type Describe = fn(&mut SchemaGenerator) -> Schema;

/// That of a `file` that has a list of items under `key`.
pub(crate) fn json_schema<T: ?Sized>(
    file: Describe,
    key: &str,
    item: Describe,
    kinds: &Kinds<T>,
) -> Value {
    let mut item = schema(item);
    for (name, kind) in kinds {
        let full = schema(kind.schema);
        let mut forms = Vec::from_iter(kind.short.map(|short| full["properties"][short].clone()));
        forms.extend(full.get("required").is_none().then(|| json!({ "type": "null" })));
        let description = full["description"].clone();
        forms.push(full);
        item["properties"][name] = json!({ "description": description, "anyOf": forms });
    }
    item["oneOf"] = kinds.keys().map(|name| json!({ "required": [name] })).collect();
    let mut file = schema(file);
    file["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    file["properties"][key] = json!({ "type": "array", "minItems": 1, "items": item });
    file["required"] = json!([key]);
    file
}

/// The reference for one type. Its third line is a summary.
pub(crate) fn page<T: ?Sized>(name: &str, kind: &Kind<T>) -> String {
    let schema = schema(kind.schema);
    let mut page = format!("## `{name}`\n\n{}\n", text(&schema["description"]));
    if let Some(example) = kind.example {
        _ = write!(page, "\n```yaml\n- {name}: {example}\n```\n");
    }
    if let Some(options) = schema["properties"].as_object() {
        page += "\n| option | value | meaning |\n|---|---|---|\n";
        for (option, value) in options {
            let is_required =
                schema["required"].as_array().is_some_and(|it| it.contains(&json!(option)));
            let required = if is_required { " (required)" } else { "" };
            _ = writeln!(
                page,
                "| `{option}`{required} | {} | {} |",
                describe(value),
                meaning(value)
            );
        }
    }
    if let Some(short) = kind.short {
        _ = write!(page, "\nAnything but a map after `{name}:` is its `{short}`.\n");
    }
    page
}

/// A schema without references, and without the Rust examples of its doc comments.
fn schema(make: Describe) -> Value {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let mut schema = make(&mut settings.into_generator());
    let mut tidy = RecursiveTransform(|schema: &mut Schema| {
        if let Some(Value::String(description)) = schema.get_mut("description") {
            let prose = description.split("```").next().unwrap_or_default().trim();
            let unwrapped =
                |it: &str| it.replace('\n', if it.starts_with("- ") { "\n" } else { " " });
            let paragraphs: Vec<String> = prose.split("\n\n").map(unwrapped).collect();
            *description = paragraphs.join("\n\n");
        }
    });
    tidy.transform(&mut schema);
    schema.to_value()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn forms(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

/// The values that a schema allows, in a few words.
fn describe(schema: &Value) -> String {
    let kind = text(schema["type"].get(0).unwrap_or(&schema["type"]));
    match kind {
        _ if schema["title"].is_string() => text(&schema["title"]).to_owned(),
        _ if schema["const"].is_string() => format!("`{}`", text(&schema["const"])),
        "array" => format!("list of {}", describe(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map to {}", describe(&schema["additionalProperties"]))
        }
        "object" => "map".to_owned(),
        "string" => "text".to_owned(),
        "" => Vec::from_iter(forms(schema).filter(|it| it["type"] != "null").map(describe))
            .join(" or "),
        other => other.to_owned(),
    }
}

/// An option's description, then that of each of its choices.
fn meaning(schema: &Value) -> String {
    let mut meaning = text(&schema["description"]).replace("\n\n", " ");
    for choice in forms(schema).filter(|it| it["const"].is_string()) {
        _ = write!(meaning, " `{}`: {}", text(&choice["const"]), text(&choice["description"]));
    }
    match &schema["default"] {
        Value::Bool(default) => format!("{meaning} By default, {default}."),
        Value::String(default) => format!("{meaning} By default, `{default}`."),
        _ => meaning,
    }
}
