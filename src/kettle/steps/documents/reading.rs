//! What the steps that read documents share: where those come from, and the fields that they give.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use crate::error::Result;
use crate::kettle::field::{Field, Fields, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::files::selection::{self, Chosen, InputFiles};
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::steps::FileFact;

/// One of a step's list of fields.
pub(super) struct Column<'a> {
    pub xml: Xml<'a>,
    /// It is free in the step's input.
    pub name: String,
    pub kind: Kind,
    pub format: Format,
}

impl<'a> Column<'a> {
    pub fn all(taken: &Fields, fields: Vec<Xml<'a>>) -> Vec<Self> {
        let mut taken = taken.clone();
        let column = |xml: Xml<'a>| {
            let name = taken.free_name(&xml.value("name"));
            taken.set(Field::new(&name, Value::null(Kind::String)));
            let kind = match xml.text("type") {
                "JSON" | "UUID" => Kind::String,
                _ => Kind::read(xml, "type").or(Kind::String),
            };
            xml.ignore("repeat");
            Self { xml, name, kind, format: Format::read(xml) }
        };
        fields.into_iter().map(column).collect()
    }

    /// Its text, as a native step has given it.
    pub fn text(&self) -> Value {
        Value::new(Value::identifier(&self.name), Kind::String)
    }
}

/// Gives a null of each column that repeats the value before it, within rows that have equal `keys`.
pub(super) async fn repeat(
    step: &mut Lowering<'_>,
    columns: &[Column<'_>],
    keys: &[&str],
) -> Result<()> {
    let mut fields = IndexMap::new();
    for column in columns.iter().filter(|it| it.xml.flag("repeat")) {
        fields.insert(
            &column.name,
            format!("last_known({})", step.field(&column.name)?.nulled().sql),
        );
    }
    if fields.is_empty() {
        return Ok(());
    }
    step.add("neighbours", json!({ "keys": keys, "fields": fields })).await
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
        let field = Some(xml.text(field)).filter(|_| is_in_field);
        let Some(name) = field.filter(|_| !is_file) else {
            let facts = if field.is_some() { &[][..] } else { &[FileFact::Path] };
            let needs_one = !may_lack_files;
            let files =
                InputFiles { field, passes_fields: true, needs_one, facts, ..Default::default() };
            let files = files.choose(step, xml).await?;
            return Ok(Self {
                option: json!({ "path_field": files.path_field() }),
                files: Some(files),
            });
        };
        xml.ignore("name filemask exclude_filemask file_required include_subfolders");
        let mut text = match step.has_input {
            true => step.field(name)?,
            false => step.temporary(Value::null(Kind::String)).await?,
        };
        if !matches!(text.kind, Kind::String | Kind::Binary) {
            text = step.temporary(text.to(Kind::String)?).await?;
        }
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
