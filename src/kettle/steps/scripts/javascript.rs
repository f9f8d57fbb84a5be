//! The JavaScript step.

use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};

use crate::error::{Error, Result};
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::script::{self, Source, kettle, mentions};
use crate::text::secrets::is_secret;

pub const SCRIPT_VALUE_MOD: StepType = step_type!(["ScriptValueMod", "ScriptValue"], javascript)
    .harmless("optimizationLevel languageVersion")
    .notes(&[
        "Of Java, a script has the common classes of `java.lang`, `java.math`, `java.text` and \
         `java.util`, and `java.io.File`. Other \
         classes, XML literals, `execProcess`, `fireToDB`, `resolveIP` and \
         `sendMail` are refused.",
        "Fields are plain values rather than objects, so two equal strings are `==`, and a false \
         Boolean is false in an `if`.",
        "An Integer beyond 2^53 is a `BigInt`, which keeps its digits and cannot be mixed with \
         numbers in arithmetic. A number beyond 2^53 is refused for an Integer or a BigNumber.",
        "A field whose variable does not exist is null.",
        "`ABORT_TRANSFORMATION` ends the step and the sources; the rows that are under way go through, and are committed.",
        "In compatibility mode, a value that becomes a String is not padded to its length.",
        "The helpers for files take local paths. A converted file still needs `--map-path` for them. \
         `appendToFile` writes UTF-8.",
        "A run with this step cannot resume from a checkpoint.",
    ]);

async fn javascript(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let Scripts { start, script, end, tabs } = Scripts::read(xml);
    let named = [("start script", start), ("script", script), ("end script", end)];
    for (name, text) in named.into_iter().chain(tabs.values().map(|it| ("script", *it))) {
        check_script(xml, "jsScripts|script", name, text).await?;
    }
    let all = [start, script, end].into_iter().chain(tabs.values().copied());
    let all = Vec::from_iter(all).join("\n");
    let compatible = xml.flag_or("compatible", true) && !xml.is_hop();

    let (fields, sources) = results(step, xml)?;
    let (variables, withheld) = variables(step, xml, &all);
    let mut options = json!({
        "hop": xml.is_hop(),
        "compatible": compatible,
        "sources": sources,
        "tabs": tabs,
        "transformation": xml.scope().document.name(),
        "step": kettle::uses(&all, "getStepname getTransformName").then(|| xml.text("name")),
        "copy": step.whole.copy,
        "sizes": kettle::uses(&all, "getLength getPrecision").then(|| sizes(step, &fields)),
        "withheld": withheld,
    });
    let unset = [json!(null), json!(false), json!(0), json!({}), json!([])];
    options.as_object_mut().into_iter().for_each(|it| it.retain(|_, it| !unset.contains(it)));

    // The script may change a field that it does not declare.
    let mut changed = Vec::new();
    for name in step.fields().names() {
        if kettle::takes_row(&all) || mentions(script, &name) {
            let Field { name, value } = step.field(&name)?;
            let may_change = compatible || kettle::takes_row(&all);
            let may_be_empty = value.may_be_empty || may_change && value.kind == Kind::String;
            changed.push(Field::new(name, Value { may_be_empty, ..value }));
        }
    }
    let types = fields.iter().map(|it| (it.name.clone(), json!(it.held_as.to_string())));
    let given = |text: &str| Some(text.replace("\r\n", "\n")).filter(|it| !it.trim().is_empty());
    let options = json!({
        "start": given(start),
        "script": given(script).unwrap_or_default(),
        "end": given(end),
        "fields": Map::from_iter(types),
        "variables": variables,
        "kettle": options,
    });
    step.add("javascript", options).await?;
    step.describe(changed.into_iter().chain(fields));
    Ok(())
}

/// Refuses what a script has that cannot run: Java that is not here, or else wrong syntax.
async fn check_script(xml: Xml<'_>, path: &str, name: &'static str, text: &str) -> Result<()> {
    let lacks = kettle::lacks(text).await?;
    lacks.iter().for_each(|it| xml.refuse(path, format_args!("`{it}`")));
    if lacks.is_empty()
        && let Err(error) =
            script::check(vec![Source { name, text: kettle::translate(text) }]).await
    {
        xml.report(path, error);
    }
    Ok(())
}

#[derive(Default)]
struct Scripts<'a> {
    start: &'a str,
    script: &'a str,
    end: &'a str,
    /// Those that another one names, and so may load.
    tabs: IndexMap<&'a str, &'a str>,
}

impl<'a> Scripts<'a> {
    fn read(xml: Xml<'a>) -> Self {
        let (mut scripts, mut others) = (Self::default(), Vec::new());
        for tab in xml.all("jsScripts/jsScript") {
            let (name, text) = (tab.text("jsScript_name"), tab.text("jsScript_script"));
            match tab.text("jsScript_type").trim() {
                "0" => scripts.script = text,
                "1" => scripts.start = text,
                "2" => scripts.end = text,
                _ => others.push((name, text)),
            }
        }
        if let Some(script) = xml.given("script") {
            return Self { script, ..Self::default() };
        }
        let mut unread = vec![scripts.start, scripts.script, scripts.end];
        while let Some(text) = unread.pop() {
            let loads = kettle::uses(text, "LoadScriptFromTab eval");
            for (name, text) in others.extract_if(.., |(name, _)| loads && mentions(text, name)) {
                scripts.tabs.insert(name, text);
                unread.push(text);
            }
        }
        scripts
    }
}

/// The fields that the script sets, and the variables of those that are named otherwise.
fn results(step: &Lowering<'_>, xml: Xml<'_>) -> Result<(Vec<Field>, Map<String, Json>)> {
    let (mut all, mut set, mut sources) = (step.fields().clone(), IndexMap::new(), Map::new());
    for field in xml.all("fields/field") {
        let (variable, rename) = (field.text("name"), field.given("rename"));
        let kind = Kind::read(field, "type");
        let Format { length, precision, .. } = Format::read(field);
        let (name, format) = match field.flag("replace") {
            _ if variable.is_empty() => continue,
            true => {
                let old = step.field(variable).or_else(|why| step.field(rename.ok_or(why)?))?;
                (old.name, old.value.format)
            }
            false => (all.free_name(rename.unwrap_or(variable)), Format::default()),
        };
        if kind == Kind::None {
            field.report("type", Error::invalid(format!("the field `{name}` has no type")));
        }
        let value = Value::new("", kind).with_format(&Format { length, precision, ..format });
        match name == variable {
            true => sources.shift_remove(&name),
            false => sources.insert(name.clone(), variable.into()),
        };
        all.set(Field::new(&name, value.clone()));
        set.insert(name.clone(), Field::new(name, value));
    }
    Ok((set.into_values().collect(), sources))
}

fn sizes(step: &Lowering<'_>, added: &[Field]) -> Map<String, Json> {
    let sizes =
        |it: &Field| [it.format.length, it.format.precision].map(|it| it.map_or(-1, i64::from));
    step.fields().list.iter().chain(added).map(|it| (it.name.clone(), json!(sizes(it)))).collect()
}

/// The variables that a script gets. A conversion writes only those that it names, since any other
/// may be a password; if it computes names, the parameters too, and the names of the rest.
fn variables(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    script: &str,
) -> (Map<String, Json>, Vec<String>) {
    let (mut given, mut withheld) = (Map::new(), Vec::new());
    let parameters = xml.scope().document.parameters();
    let computes_names = kettle::computes_variable_names(script);
    for (name, value) in xml.scope().variables.iter() {
        let is_wanted = mentions(script, name) || computes_names && parameters.contains_key(name);
        let text = match is_wanted {
            _ if step.is_for_run() => verbatim(value),
            true if is_secret(name) => step.secret(name, value),
            true if xml.reading.kept.contains_key(name) => xml.template_of(&format!("${{{name}}}")),
            true => verbatim(value),
            false => {
                withheld.extend(computes_names.then(|| name.clone()));
                continue;
            }
        };
        given.insert(name.clone(), text.into());
    }
    (given, withheld)
}
