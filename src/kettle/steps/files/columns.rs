//! The fields that a step lists for a text file, and how the text becomes their values.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::selection::Chosen;
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Format, Kind, Trim};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

#[derive(Default)]
pub struct Column<'a> {
    /// `None` if it comes from one of Hop's schemas.
    pub xml: Option<Xml<'a>>,
    pub name: String,
    pub kind: Kind,
    pub format: Format,
    /// The word for null, and what takes its place. With `None`, blank text is not null either.
    pub nulls: Option<(&'a str, &'a str)>,
    pub repeats: bool,
    /// Whether a later step copies its text.
    pub keeps_text: bool,
}

impl<'a> Column<'a> {
    /// Those under `<fields>`, or those of the schema that takes their place.
    pub fn all(xml: Xml<'a>) -> Result<Vec<Self>> {
        let schema = xml.value("schemaDefinition|schema_definition");
        let listed = xml.all("fields/field").into_iter().map(|field| Self {
            xml: Some(field),
            name: field.text("name").to_owned(),
            kind: Kind::read(field, "type"),
            format: Format::read(field),
            nulls: None,
            repeats: field.flag("repeat"),
            keeps_text: false,
        });
        let listed = listed.collect();
        if !xml.flag("ignoreFields|ignore_fields") {
            return Ok(listed);
        }
        let missing = || Error::not_known_yet(format!("there is no schema `{schema}`"));
        let schema = xml.scope().metadata("schema-definition", &schema)?.ok_or_else(missing)?;
        Ok(schema["fieldDefinitions"]
            .as_array()
            .into_iter()
            .flatten()
            .map(Self::of_schema)
            .collect())
    }

    fn of_schema(field: &Json) -> Self {
        let text = |key: &str| field[key].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let size = |key: &str| field[key].as_u64().and_then(|it| it.try_into().ok());
        let trims = [Trim::None, Trim::Left, Trim::Right, Trim::Both];
        let format = Format {
            mask: text("formatMask"),
            length: size("length"),
            precision: size("precision"),
            decimal: text("decimalSymbol"),
            grouping: text("groupingSymbol"),
            currency: text("currencySymbol"),
            trim: size("trimType")
                .and_then(|it: u32| trims.get(it as usize).copied())
                .unwrap_or_default(),
            rounding: text("roundingType"),
            pads_numbers: true,
            ..Format::default()
        };
        use Kind::{BigNumber, Binary, Boolean, Date, Integer, Number, Timestamp};
        let mut kinds = [Integer, Number, BigNumber, Date, Timestamp, Boolean, Binary].into_iter();
        let kind = kinds.find(|it| field["hopType"] == format!("{it:?}")).unwrap_or(Kind::String);
        Self { name: text("name").unwrap_or_default(), kind, format, ..Self::default() }
    }

    /// The type that it is read as.
    pub fn kind(&self) -> Kind {
        self.kind.or(Kind::String)
    }

    pub fn value_of(&self, text: &Value) -> Result<Value> {
        match self.nulls {
            Some((null_if, if_null)) => {
                text.parse_field(self.kind(), &self.format, null_if, if_null)
            }
            None => text.parse(self.kind(), &self.format),
        }
    }

    /// Gives each a name that neither the current stream nor an earlier one has.
    pub fn name_apart(columns: &mut [Self], step: &Lowering) {
        let mut fields = step.fields().clone();
        for column in columns {
            column.name = fields.claim(&column.name);
        }
    }
}

/// Adds a `read_csv` that takes the `columns` by position. It converts those that it can, if
/// `converts`, and leaves the others as text for [`convert_rest`].
pub async fn read_delimited(
    step: &mut Lowering<'_>,
    files: &Chosen,
    columns: &[Column<'_>],
    converts: bool,
    options: Json,
) -> Result<()> {
    let (mut fields, mut null_words, mut described) =
        (IndexMap::new(), IndexMap::new(), Vec::new());
    for column in columns {
        let declaration = declaration(column).filter(|_| converts);
        let kind = if declaration.is_some() { column.kind() } else { Kind::String };
        if let Some((word, _)) = column.nulls.filter(|_| declaration.is_some())
            && (kind == Kind::String || !word.is_empty())
        {
            null_words.insert(&column.name, verbatim(word));
        }
        fields.insert(column.name.clone(), declaration.unwrap_or(json!("string")));
        let value = Value { may_be_empty: false, ..Value::new("", kind) };
        described.push(Field::new(&column.name, value.with_format(&column.format)));
    }
    if fields.is_empty() {
        fields.insert(step.temporary_name(), json!("string"));
    }
    let own = json!({ "lenient": true, "fields": fields, "null_words": null_words });
    files.read(step, "read_csv", merged(own, options)).await?;
    step.describe(described);
    Ok(())
}

/// Follows a [`read_delimited`] that converts.
pub async fn convert_rest(step: &mut Lowering<'_>, columns: &[Column<'_>]) -> Result<()> {
    for column in columns {
        let read = step.field(&column.name)?;
        if column.keeps_text {
            step.keep_text(&read).await?;
        }
        let value = match declaration(column) {
            Some(_) if column.kind() == Kind::String => read.trimmed(column.format.trim),
            Some(_) => continue,
            None => column.value_of(&read)?,
        };
        step.set(&column.name, value).await?;
    }
    Ok(())
}

fn declaration(column: &Column) -> Option<Json> {
    let is_plain = column.nulls.is_none_or(|(word, if_null)| word.is_ascii() && if_null.is_empty());
    column.format.declaration(column.kind()).filter(|_| is_plain && !column.keeps_text)
}

/// Gives each null in a column that repeats the last value above it.
pub async fn fill_down(step: &mut Lowering<'_>, columns: &[Column<'_>]) -> Result<()> {
    fill_down_within(step, columns, &[]).await
}

/// Like [`fill_down`], but it starts again where the `keys` change.
pub async fn fill_down_within(
    step: &mut Lowering<'_>,
    columns: &[Column<'_>],
    keys: &[&str],
) -> Result<()> {
    let repeated = columns.iter().filter(|it| it.repeats).map(|it| step.field(&it.name));
    let repeated = repeated.collect::<Result<Vec<_>>>()?;
    if !repeated.is_empty() {
        let calls =
            repeated.iter().map(|it| (&it.name, format!("last_known({})", it.nulled().sql)));
        step.add(
            "neighbours",
            json!({ "keys": keys, "fields": IndexMap::<_, _>::from_iter(calls) }),
        )
        .await?;
        step.describe(repeated);
    }
    Ok(())
}

/// The name that native steps have for the `<encoding>`, unless that is UTF-8.
pub fn encoding(xml: Xml) -> Option<String> {
    let own = Some(xml.value("encoding")).filter(|it| !it.trim().is_empty());
    let name = own.or_else(|| xml.scope().get("file.encoding").map(str::to_owned))?;
    let name = match &*name.trim().to_lowercase() {
        "utf-8" | "utf8" => return None,
        "utf-16" | "utf16" | "unicode" | "unicodebig" => "utf-16be".to_owned(),
        "unicodelittle" | "x-utf-16le-bom" => "utf-16le".to_owned(),
        name if name.starts_with("iso8859") => name.replace('_', "-"),
        name => name.to_owned(),
    };
    Some(verbatim(&name))
}
