//! Mappings. The steps of the child become part of the parent's run, under the mapping's name.

use crate::error::{Error, Result};
use crate::kettle::assembly::Stream;
use crate::kettle::children::Child;
use crate::kettle::field::Fields;
use crate::kettle::lowering::Lowering;
use crate::kettle::scope::{Scope, Values};
use crate::kettle::steps::StepType;
use crate::kettle::walk::Walk;
use crate::kettle::xml::Xml;

pub const MAPPING: StepType = step_type!(["Mapping", "SimpleMapping", "MultiMapping"], mapping)
    .runs_without_input()
    .side_inputs()
    .harmless("allow_multiple_input allow_multiple_output runConfiguration")
    .notes(&["The child's steps are counted by themselves, as `mapping/step`."]);

pub const MAPPING_INPUT: StepType =
    step_type!(["MappingInput"], mapping_input).runs_without_input().harmless("length precision");

pub const MAPPING_OUTPUT: StepType =
    step_type!(["MappingOutput"], |_, _| async { Ok(()) }).harmless("fields");

/// One way in or out.
struct Passage<'a> {
    /// Steps; empty for the main path, or for the child's only one.
    from: &'a str,
    to: &'a str,
    /// Old and new names.
    renames: Vec<(&'a str, &'a str)>,
    renames_back: bool,
}

impl<'a> Passage<'a> {
    /// `side` is `input` or `output`.
    fn read(xml: Xml<'a>, side: &str) -> Vec<Self> {
        let renames = |it: Xml<'a>, [old, new]: [&str; 2]| {
            it.all("connector").iter().map(|it| (it.text(old), it.text(new))).collect()
        };
        let passage = |it: Xml<'a>, tags| {
            it.ignore("main_path");
            let (from, to) = (it.text("input_step"), it.text("output_step"));
            Self { from, to, renames: renames(it, tags), renames_back: it.flag("rename_on_output") }
        };
        let mut all = Vec::from_iter(
            xml.all(&format!("mappings/{side}/mapping"))
                .into_iter()
                .map(|it| passage(it, ["parent", "child"])),
        );
        // As Kettle 2 wrote it.
        let tags = if side == "input" { ["field", "mapping"] } else { ["mapping", "field"] };
        all.extend(xml.all(side).into_iter().map(|it| passage(it, tags)));
        if all.is_empty() {
            all.push(Self { from: "", to: "", renames: Vec::new(), renames_back: false });
        }
        all
    }
}

async fn mapping(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (mut inputs, outputs) = (Passage::read(xml, "input"), Passage::read(xml, "output"));
    let scope = match child_scope(xml) {
        Ok(scope) => scope,
        Err(error) => {
            xml.report("filename", error);
            return Ok(());
        }
    };
    let mut walk = Walk::new(step.assembly, &scope, format!("{}/", step.name))?;

    // The main path gets the inputs that no other names.
    inputs.sort_by_key(|it| it.from.is_empty());
    for input in &inputs {
        match step.inputs.iter().any(|(from, _)| from.eq_ignore_ascii_case(input.from)) {
            true => {
                let stream = step.take_input(input.from).await?;
                step.switch_to(stream).await?;
            }
            false if step.inputs.is_empty() || !input.from.is_empty() && inputs.len() > 1 => {
                continue;
            }
            false => step.merge_inputs().await?,
        }
        for (old, _) in &input.renames {
            step.field(old)?;
        }
        step.rename(input.renames.iter().copied()).await?;
        step.pass().await?;
        let stream = step.stream().await?;
        walk.feed(only(&walk, "MappingInput", input.to)?, &step.name, stream);
    }
    step.switch_to(Stream::default()).await?;
    walk.lower(step.assembly, None).await?;

    let mut main = Vec::new();
    for output in outputs.iter().filter(|_| !walk.steps_of("MappingOutput").is_empty()) {
        let name = only(&walk, "MappingOutput", output.from)?;
        let streams =
            walk.outputs.iter().filter(|(from, it)| *from == name && !it.ports.is_empty());
        step.merge(streams.map(|(_, stream)| stream.clone()).collect()).await?;
        if step.current.ports.is_empty() {
            continue;
        }
        let renamed = inputs.iter().filter(|it| it.renames_back).flat_map(|it| &it.renames);
        step.rename(Vec::from_iter(renamed.map(|(old, new)| (*new, *old)))).await?;
        step.rename(output.renames.iter().copied()).await?;
        match output.to {
            target if outputs.len() > 1 && !target.is_empty() => step.send(target).await?,
            _ => main.push(step.stream().await?),
        }
    }
    step.merge(main).await
}

fn child_scope(xml: Xml) -> Result<Scope> {
    let given = xml.all("mappings/parameters/variablemapping|mappings/parameters/variable_mapping");
    let given = Values::from_iter(
        given.iter().map(|it| (it.text("variable").to_owned(), it.value("input"))),
    );
    let inherits = xml.flag_or("mappings/parameters/inherit_all_vars", true);
    let (parent, document) = (xml.scope(), Child::read(xml, "ktr").open(xml.scope())?);
    parent.refuse_recursion(&document)?;
    let mut variables = Values::clone(&parent.variables);
    variables.extend(given.clone());
    // The child sees its parent's variables in any case, but its parameters may hide them.
    let parameters = if inherits { variables.clone() } else { given };
    Ok(parent.child(document, variables, &parameters))
}

/// The child's step of a type that has this name, or else its only one.
fn only<'a>(walk: &Walk<'a>, kind: &str, name: &str) -> Result<&'a str> {
    match (&walk.steps_of(kind)[..], name) {
        ([only], _) => Ok(only),
        (all, "") => Err(Error::invalid(format!(
            "the mapping has {} {kind} steps, and needs one",
            all.len()
        ))),
        (all, _) => {
            let found = all.iter().find(|it| it.eq_ignore_ascii_case(name));
            found
                .copied()
                .ok_or_else(|| Error::unknown("step in the mapping", name, all.iter().copied()))
        }
    }
}

async fn mapping_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    xml.ignore("type");
    let wanted = Vec::from_iter(xml.all("fields/field").iter().map(|field| field.text("name")));
    let sorts_the_rest = xml.flag("fields/select_unspecified");
    if !step.has_input {
        if xml.scope().callers.is_empty() {
            xml.report(
                "",
                Error::not_known_yet("a mapping gets its rows from a transformation that uses it"),
            );
        }
        return Ok(());
    }
    let mut selected = Fields::default();
    for name in wanted.into_iter().filter(|name| !name.is_empty()) {
        selected.set(step.field(name)?);
    }
    if !sorts_the_rest {
        return Ok(());
    }
    let mut rest = step.fields().list.clone();
    rest.sort_by(|a, b| a.name.cmp(&b.name));
    rest.into_iter().for_each(|field| selected.set(field));
    step.select(selected.list.into_iter().map(|it| (it.clone(), it.name)).collect()).await
}
