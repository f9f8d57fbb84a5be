//! What the steps that read documents share: where those come from, and the fields that they give.

use serde_json::{Value as Json, json};

use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::files::columns::Column;
use crate::kettle::steps::files::row_paths::{expanded, input};
use crate::kettle::steps::files::selection::{self, Chosen, InputFiles};
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::steps::FileFact;

/// The fields that a step lists, each under a name that is free.
pub(super) fn columns<'a>(step: &Lowering, xml: Xml<'a>) -> Result<Vec<Column<'a>>> {
    let mut columns = Column::all(xml)?;
    for column in &mut columns {
        (column.name, column.kind) = (xml.substitute(&column.name), column.kind());
    }
    Column::name_apart(&mut columns, step);
    Ok(columns)
}

/// A column's text, as a native step has given it.
pub(super) fn text(column: &Column) -> Value {
    Value::new(Value::identifier(&column.name), Kind::String)
}

/// Where the documents of a JSON or XML step are.
pub(super) struct Origin {
    /// The option of the native step that names their field.
    pub option: Json,
    /// With `None`, they are not files.
    pub files: Option<Chosen>,
}

impl Origin {
    /// `field` is the path of the tag that names the input field.
    pub async fn read(step: &mut Lowering<'_>, xml: Xml<'_>, field: &str) -> Result<Self> {
        let [is_in_field, is_file, is_url, may_lack_files] =
            ["IsInFields", "IsAFile", "readurl", "doNotFailIfNoFile"].map(|it| xml.flag(it));
        let name = xml.text(field);
        let mut source = None;
        if is_in_field {
            let mut value = input(step, name)?;
            if is_file || is_url {
                value = expanded(step, xml, &value, false)?;
            } else if value.kind != Kind::Binary {
                value = value.to(Kind::String)?;
            }
            source = Some(match step.field(name) {
                Ok(field) if field.sql == value.sql => field,
                _ => step.temporary(value).await?,
            });
        }
        let Some(text) = source.clone().filter(|_| !is_file) else {
            let files = InputFiles {
                field: source.as_ref().map(|it| &*it.name),
                passes_fields: true,
                needs_one: !may_lack_files,
                facts: if is_in_field { &[] } else { &[FileFact::Path] },
                ..InputFiles::default()
            };
            let files = files.choose(step, xml).await?;

            let option = json!({ "path_field": files.path_field() });
            return Ok(Self { option, files: Some(files) });
        };
        xml.ignore("name filemask exclude_filemask file_required include_subfolders addresultfile");
        if !is_url {
            return Ok(Self { option: json!({ "field": text.name }), files: None });
        }
        let (url, body) = (format!("{{{}}}", text.sql), step.temporary_name() + " body");
        step.add("http", json!({ "url": url, "body_field": body })).await?;
        Ok(Self { option: json!({ "field": body }), files: None })
    }

    /// Adds the fields that follow the columns, and applies the limit.
    pub async fn finish(self, step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
        let files = self.files.unwrap_or_else(Chosen::none);
        let number = xml.value("rownum_field");
        files.add_path(step, xml, 250).await?;
        if xml.flag("rownum") {
            files.add_row_number(step, &number, false).await?;
        }
        files.add_details(step, xml, Kind::Integer).await?;
        selection::limit(step, xml).await
    }
}
