//! `samovar test`

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use clap::Args;
use futures::TryStreamExt;

use super::difference::difference;
use super::file::{Loaded, Values, files_in};
use super::table::printable;
use super::{diagnostics, print};
use crate::definition::Transformation;
use crate::definition::holds_tests;
use crate::definition::yaml::{Fixture, Test, Tests};
use crate::error::{Error, Result, every};
use crate::row::{Type, batch, convert, types};

/// How many rows are read beyond those that are expected, since a source may have no end.
const MOST_SURPLUS: usize = 1000;

#[derive(Args)]
pub(super) struct Options {
    /// Files of tests, or folders to search for those named *.test.yaml
    #[arg(id = "tested", default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the tests whose names have this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    #[command(flatten)]
    values: Values,
}

pub(super) async fn test(options: Options) -> Result<()> {
    let files = options.paths.iter().map(|path| files_in(path, "*.test.yaml file", holds_tests));
    let files = every(every(files)?.concat().iter().map(|path| Tests::read(path)))?;
    let (mut count, mut failed) = (0, 0);
    for Tests { file, tests } in &files {
        let is_picked = |it: &&Test| options.only.iter().all(|text| it.options.name.contains(text));
        for test in tests.iter().filter(is_picked) {
            let differences = run(test, file, &options.values).await;
            let has_passed = differences.as_ref().is_ok_and(String::is_empty);
            let verdict = if has_passed { "ok    " } else { "FAILED" };
            let (file, line) = (&test.location.file, test.location.line);
            print(format!("{verdict} {} ({file}:{line})\n", printable(&test.options.name)))?;
            match differences {
                Ok(differences) => _ = print(differences)?,
                Err(error) => diagnostics::print(&error),
            }
            (count, failed) = (count + 1, failed + usize::from(!has_passed));
        }
    }
    match (count, failed) {
        (0, _) => Err(Error::invalid("no test has that text in its name")),
        (_, 0) => print(format!("{count} of {count} passed\n")).map(drop),
        _ => Err(Error::new(format!("{failed} of {count} failed"))),
    }
}

/// Returns what differs.
async fn run(test: &Test, file: &Path, values: &Values) -> Result<String> {
    let Loaded::Transformation(mut tested) = values.load(file)? else {
        return Err(Error::invalid("a job has no rows to test").help("test its transformations"));
    };
    tested.parameters.given_params.extend(test.options.params.clone());
    tested.parameters.given_vars.extend(test.options.vars.clone());
    for given in &test.given {
        tested = tested.replace_by(given.source([])?);
    }
    let mut differences = String::new();
    for fixture in &test.expected {
        let compared = compare(&tested, fixture, test.options.ordered.unwrap_or(true)).await;
        differences += &compared.map_err(|it| it.located(|_| Some(fixture.location.clone())))?;
    }
    Ok(differences)
}

/// Only the fields that are expected count, and they take the types of those that are found.
async fn compare(tested: &Transformation, fixture: &Fixture, is_ordered: bool) -> Result<String> {
    let read = async |source| {
        let fixture = Transformation { steps: vec![source], ..Transformation::new("expected") };
        rows_of(&fixture, None, usize::MAX).await
    };
    let guessed = read(fixture.source([])?).await?.schema();
    let expected = read(fixture.source(guessed.fields().iter().map(|it| it.name()))?).await?;
    let found = rows_of(tested, Some(&fixture.name), expected.num_rows() + MOST_SURPLUS).await?;
    if expected.num_columns() == 0 {
        let none = RecordBatch::new_empty(found.schema());
        return Ok(difference(&fixture.name, &none, &found, is_ordered));
    }

    let fields = expected.schema_ref().fields();
    let positions = fields.iter().map(|it| types::position(found.schema_ref(), it.name()));
    let found = found.project(&every(positions)?)?;
    let typed = fields.iter().zip(expected.columns()).zip(found.columns());
    let typed = typed.map(|((field, column), like)| {
        convert::convert_all(field, column, Type::of(like.data_type())?)
            .map_err(|error| error.prefixed("in the expected rows").in_field(field.name()))
    });
    let expected = batch::new(found.schema(), every(typed)?, expected.num_rows())?;
    Ok(difference(&fixture.name, &expected, &found, is_ordered))
}

/// Those that leave a step, until there are more than `most`.
async fn rows_of(tested: &Transformation, step: Option<&str>, most: usize) -> Result<RecordBatch> {
    let (schema, mut stream) = tested.preview_batches(step).await?;
    let (mut batches, mut count) = (Vec::new(), 0);
    while count <= most
        && let Some(rows) = stream.try_next().await?
    {
        count += rows.num_rows();
        batches.push(rows);
    }
    Ok(concat_batches(&schema, &batches)?)
}
