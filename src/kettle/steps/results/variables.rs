//! Variables from a row.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use crate::error::{Error, Result};
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::xml::Xml;

pub const SET_VARIABLE: StepType = step_type!(["SetVariable"], set_variable)
    .runs_without_input()
    .notes(&[
        "Other steps of the same transformation do not see the variables, unless they are scripts or run children.",
        "A variable for the Java machine is set in all jobs up to the root. A job that is missing is no error.",
    ]);

async fn set_variable(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let scopes = [
        ("JVM|ROOT_JOB|ROOT_WORKFLOW", "root"),
        ("PARENT_JOB|PARENT_WORKFLOW|CURRENT_WORKFLOW", "job"),
        ("GP_JOB|GP_WORKFLOW|GRAND_PARENT_WORKFLOW", "parent"),
    ];
    let formats = xml.flag("use_formatting");
    let mut steps = IndexMap::<&str, Json>::new();
    for variable in xml.all("fields/field") {
        let (reach, field) =
            (variable.choice("variable_type", &scopes), variable.text("field_name"));
        let name = variable.given("variable_name");
        let name =
            name.ok_or_else(|| Error::invalid(format!("no variable is named for `{field}`")))?;
        let options = steps.entry(reach).or_insert_with(|| json!({ "reach": reach }));
        options["set"][name] = match formats {
            _ if !step.has_input => "null".to_owned(),
            true => step.field(field)?.to(Kind::String)?.sql,
            false => step.field(field)?.to_plain_text()?.sql,
        }
        .into();
        if let Some(default) = variable.given("default_value") {
            options["otherwise"][name] = variable.template_of(default).into();
        }
    }
    for options in steps.into_values() {
        step.add("set_variables", options).await?;
    }
    Ok(())
}
