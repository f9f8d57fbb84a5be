//! The `http` step, against servers that the tests run.

mod failures;
#[cfg(feature = "kettle")]
mod kettle;
mod requests;
pub mod server;

use samovar::steps::{Http, Rows, Select};
use samovar::{Transformation, Type, Value};

use crate::engine::support::{finishes, numbers};

/// Rows with the one field `text`.
fn texts(values: &[Option<&str>]) -> Transformation {
    let rows = Rows::new().field("text", Type::String);
    let rows = values.iter().fold(rows, |rows, value| rows.row([("text", Value::from(*value))]));
    Transformation::new("texts").step("texts", rows)
}

/// The body of each response.
async fn responses(input: Transformation, step: Http) -> samovar::Result<Vec<String>> {
    let transformation = input.step("call", step).step("only", Select::keep(["response"]));
    finishes(transformation.collect()).await
}

async fn response(step: Http) -> samovar::Result<String> {
    Ok(responses(numbers(1), step).await?.remove(0))
}

/// The description and the code of each rejected row.
async fn rejections(input: Transformation, step: Http) -> Vec<(String, String)> {
    let fields = Select::keep(["error_description", "error_codes"]);
    let transformation = input.step("call", step).step("rejected", fields).from(["call.errors"]);
    finishes(transformation.collect()).await.unwrap()
}
