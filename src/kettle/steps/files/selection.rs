//! Which files a step reads, and the fields that tell of them.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::places::{Place, list};
use super::row_paths::{input, local_path, through_archive};
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::steps::FileFact;

/// The tags that name a field for something about each row's file, in the order of those fields.
const FILE_FIELDS: [(&str, Detail); 8] = [
    ("shortFileFieldName", Detail::Fact(FileFact::Name)),
    ("extensionFieldName", Detail::Fact(FileFact::Extension)),
    ("pathFieldName", Detail::Fact(FileFact::Folder)),
    ("sizeFieldName", Detail::Size),
    ("hiddenFieldName", Detail::Fact(FileFact::Hidden)),
    ("lastModificationTimeFieldName", Detail::Fact(FileFact::Modified)),
    ("uriNameFieldName", Detail::Uri),
    ("rootUriNameFieldName", Detail::RootUri),
];

#[derive(Clone, Copy)]
pub enum Detail {
    Fact(FileFact),
    /// As a string, for some types.
    Size,
    Uri,
    RootUri,
}

/// What a step says about its input, besides the standard tags. Its type must run without input, and
/// have `side_inputs`, so that a row that its reader rejects keeps the reader's fields.
#[derive(Default)]
pub struct InputFiles<'a> {
    /// The input field that names the files. With `None`, they are those under `<file>`.
    pub field: Option<&'a str>,
    /// Whether the input's fields come first in the output.
    pub passes_fields: bool,
    /// Whether finding no file is an error even if none is marked as required.
    pub needs_one: bool,
    /// Whether a missing file is no error even if it is required, or a field names it.
    pub ignores_missing: bool,
    /// What else will be asked of [`Chosen::value`]. It gives the path for a row number by file.
    pub facts: &'a [FileFact],
    /// More options of `list_files`, for a step whose rows are those facts.
    pub listing: Option<Json>,
}

/// The files of a step. Until it has [read](Self::read) them, the current stream has a row for each,
/// unless there is just one.
pub struct Chosen {
    /// The options that name them to a native reader.
    options: Json,
    /// The temporary fields that tell of them.
    facts: Vec<(FileFact, String)>,
}

impl InputFiles<'_> {
    /// Adds what finds the files. The native reader's columns must then get
    /// [free names](crate::kettle::field::Fields::free_name).
    pub async fn choose(self, step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<Chosen> {
        let mut facts = self.facts.to_vec();
        facts.extend(xml.flag("include").then_some(FileFact::Path));
        let wanted = FILE_FIELDS.iter().filter(|(tag, _)| xml.given(tag).is_some());
        facts.extend(wanted.map(|(_, detail)| detail.fact()));
        let errors = step.errors.take();
        let chosen = match self.field {
            Some(field) => self.named(step, xml, field, facts).await?,
            None => self.listed(step, xml, facts).await?,
        };
        chosen.add_to_result(step, xml).await?;
        step.errors = errors;
        Ok(chosen)
    }

    fn listing(&self) -> Json {
        self.listing.clone().unwrap_or(json!({ "uncounted": true }))
    }

    async fn listed(
        &self,
        step: &mut Lowering<'_>,
        xml: Xml<'_>,
        facts: Vec<FileFact>,
    ) -> Result<Chosen> {
        let mut places = Place::all(xml);
        let is_needed = self.needs_one && places.len() == 1;
        for place in &mut places {
            place.is_required = (place.is_required || is_needed) && !self.ignores_missing;
        }
        step.switch_to(Default::default()).await?;
        if let [place] = &places[..]
            && facts.is_empty()
            && !place.has_pattern()
            && !(xml.is_hop() && place.is_recursive)
        {
            let is_literal = !xml.is_hop() || place.path.contains(['*', '?', '[']);
            let options = json!({
                "path": place.path,
                "literal": is_literal.then_some(true),
                "required": (!place.is_required).then_some(false),
            });
            return Ok(Chosen { options, facts: Vec::new() });
        }
        let chosen = Chosen::of(step, facts);
        let options = merged(chosen.fields(), self.listing());
        list(step, xml, &places, &options, chosen.name_of(FileFact::Path)).await?;
        Ok(chosen)
    }

    async fn named(
        &self,
        step: &mut Lowering<'_>,
        xml: Xml<'_>,
        name: &str,
        facts: Vec<FileFact>,
    ) -> Result<Chosen> {
        xml.ignore("name filemask exclude_filemask file_required include_subfolders");
        if !step.inputs.is_empty() {
            step.merge_inputs().await?;
        }
        let mut path = input(step, name)?;
        if facts.is_empty() {
            path = through_archive(&path)?;
        }
        let path = step.temporary(local_path(xml, &path)?).await?;
        if !self.passes_fields {
            step.select(vec![(path.clone(), path.name.clone())]).await?;
        }
        if facts.is_empty() {
            let required = self.ignores_missing.then_some(false);
            let options = json!({ "path_field": path.name, "literal": true, "required": required });
            if self.ignores_missing {
                step.add("filter", json!(format!("not {}", path.is_null()))).await?;
            }
            return Ok(Chosen { options, facts: Vec::new() });
        }
        let chosen = Chosen::of(step, facts);
        let if_none = self.ignores_missing.then_some("skip");
        let options = json!({ "path_field": path.name, "itself": true, "if_none": if_none });
        step.add("list_files", merged(merged(options, self.listing()), chosen.fields())).await?;
        Ok(chosen)
    }
}

impl Detail {
    fn fact(self) -> FileFact {
        match self {
            Self::Fact(fact) => fact,
            Self::Size => FileFact::Size,
            Self::Uri | Self::RootUri => FileFact::Path,
        }
    }
}

impl Chosen {
    /// For files that `list_files` is to give, with their paths and these facts.
    pub fn of(step: &Lowering, wanted: Vec<FileFact>) -> Self {
        let mut facts: Vec<(FileFact, String)> = Vec::new();
        for fact in [FileFact::Path].into_iter().chain(wanted) {
            if facts.iter().all(|(known, _)| *known != fact) {
                facts.push((fact, format!("{} {fact:?}", step.temporary_name()).to_lowercase()));
            }
        }
        Self { options: json!({ "path_field": facts[0].1, "literal": true }), facts }
    }

    /// For documents that are not files. All that is asked about them is null.
    pub fn none() -> Self {
        Self { options: Json::Null, facts: Vec::new() }
    }

    /// The field that has each path, if a field names the files or facts were asked for.
    pub fn path_field(&self) -> &str {
        self.options["path_field"].as_str().unwrap_or_default()
    }

    /// The one file that `path` names, which must exist.
    pub fn file(xml: Xml, path: &str) -> Self {
        if xml.given(path).is_none() {
            xml.report(path, Error::not_known_yet("the step names no file"));
        }
        Self { options: json!({ "path": xml.path(path), "literal": true }), facts: Vec::new() }
    }

    /// Adds the files to the result of the job, if the step says so. None has been read yet.
    pub async fn add_to_result(&self, step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
        let tags = "add_to_result_filenames|add_filename_result|isaddresult|addresultfile";
        match (xml.flag(tags), self.options["path"].as_str()) {
            (false, _) => Ok(()),
            (true, Some(path)) => {
                step.result_file(path);
                Ok(())
            }
            (true, None) => step.add("put_files", json!({ "field": self.path_field() })).await,
        }
    }

    /// The option of `list_files` that gives its facts.
    pub fn fields(&self) -> Json {
        json!({ "fields": IndexMap::<_, _>::from_iter(self.facts.iter().map(|(it, name)| (name, it))) })
    }

    pub fn name_of(&self, fact: FileFact) -> &str {
        self.facts.iter().find(|(known, _)| *known == fact).map_or("", |(_, name)| name)
    }

    /// Adds the native reader `kind`, with its own `options`. Unless they say `sample: true`, it
    /// opens no file before the run, and so must declare every column.
    pub async fn read(
        &self,
        step: &mut Lowering<'_>,
        kind: &'static str,
        options: Json,
    ) -> Result<()> {
        let shared = merged(self.options.clone(), json!({ "sample": false }));
        step.add(kind, merged(shared, options)).await
    }

    /// Something about each row's file, which must have been asked for.
    pub fn value(&self, detail: Detail) -> Value {
        let fact = detail.fact();
        if self.options.is_null() {
            return Value::null(Kind::of(fact.kind()));
        }

        let sql = Value::identifier(self.name_of(fact));
        let sql = match detail {
            Detail::Uri => format!("concat('file://', replace({sql}, '%', '%25'))"),
            Detail::RootUri => "'file:///'".to_owned(),
            _ => sql,
        };
        Value { may_be_empty: false, ..Value::new(sql, Kind::of(fact.kind())) }
    }

    /// Adds the field that `<include>` and `<include_field>` ask for, with each row's path.
    pub async fn add_path(&self, step: &mut Lowering<'_>, xml: Xml<'_>, length: u32) -> Result<()> {
        let name = xml.value("include_field");
        if xml.flag("include") {
            step.append(&name, self.value(Detail::Fact(FileFact::Path)).sized(length)).await?;
        }
        Ok(())
    }

    /// Adds a field that numbers the rows from 1. To start again in each file, it needs their paths.
    pub async fn add_row_number(
        &self,
        step: &mut Lowering<'_>,
        name: &str,
        is_by_file: bool,
    ) -> Result<Field> {
        let (name, errors) = (step.fields().free_name(name), step.errors.take());
        if is_by_file && !self.facts.is_empty() {
            let keys = [self.name_of(FileFact::Path)];
            step.add("neighbours", json!({ "keys": keys, "fields": { &name: "row_number()" } }))
                .await?;
        } else {
            step.add("sequence", json!({ "field": name })).await?;
        }
        step.errors = errors;
        let field = Field::new(name, Value::count(""));
        step.describe([field.clone()]);
        Ok(field)
    }

    /// Adds the fields that `<shortFileFieldName>` and its like name. The size is of `size_kind`.
    pub async fn add_details(
        &self,
        step: &mut Lowering<'_>,
        xml: Xml<'_>,
        size_kind: Kind,
    ) -> Result<()> {
        for (tag, detail) in FILE_FIELDS.into_iter().filter(|(tag, _)| xml.given(tag).is_some()) {
            let value = match (detail, self.value(detail)) {
                (Detail::Size, size) if size_kind == Kind::String => {
                    Value::new(format!("cast({} as string)", size.sql), size_kind).sized(9)
                }
                (Detail::Size, size) => size.sized(9),
                (_, text) if text.kind == Kind::String => text.sized(100),
                (_, value) => value,
            };
            step.append(&xml.value(tag), value).await?;
        }
        Ok(())
    }
}

/// Passes on only as many rows as `<limit>` says, if that is above zero.
pub async fn limit(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    match xml.number_or("limit", 0_i64) {
        rows @ 1.. => step.add("limit", json!({ "rows": rows })).await,
        _ => Ok(()),
    }
}
