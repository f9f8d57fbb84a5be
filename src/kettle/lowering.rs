//! What a type of step uses to say which native steps do its work.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::assembly::{Assembly, Part, Stream};
use super::field::{Field, Fields};
use super::lazy::Copied;
use super::native::tidied;
use super::value::Value;
use super::xml::{Reading, empty_path};
use crate::definition::Whole;
use crate::error::{Error, Location, Result};
use crate::formats::check_path;
use crate::plan::MOST_STEPS;
use crate::row::types;
use crate::step::withheld::environment_spelling;
use crate::step::{Purpose, Values};
use crate::sync::Lock;

/// What the names of [temporary](Lowering::temporary) fields start with.
const TEMPORARY: &str = "#temporary ";

/// One copy of one step, while it is being lowered.
///
/// It has a current stream, at first the step's input. Each native step that is added reads that
/// and replaces it, and what is left at the end is the step's output.
///
/// A check may not know the fields. Then any name is found, with [`Kind::None`](super::field::Kind),
/// nothing is bound, and only refusals and needs are reported.
pub(super) struct Lowering<'a> {
    pub assembly: &'a mut Assembly,
    pub reading: &'a Reading,
    /// Its name and which copy it is.
    pub whole: Whole,
    pub copies: usize,
    /// The steps that its hops lead to, but for its error hop.
    pub readers: Vec<String>,
    /// Whether any step feeds it.
    pub has_input: bool,
    /// Those that have been neither taken nor merged, by the name of the step that gives each.
    pub inputs: Vec<(String, Stream)>,
    /// What has been [sent](Self::send).
    pub sent: Vec<(String, Stream)>,
    /// The options of its error hop, and the `errors` ports of its parts.
    pub(super) errors: Option<Json>,
    pub(super) rejected: Vec<String>,
    /// What Kettle gives as a rejected row's `description`, `fields` or `codes`, in place of ours.
    pub error_values: Vec<(&'static str, Value)>,
    /// Whether a rejected row has the fields of the step's output, rather than those of its input.
    pub rejects_whole_rows: bool,
    /// The fields whose text a later step copies.
    pub copied: Copied,
    /// What its parts are named after.
    pub(super) name: String,
    pub(super) location: Location,
    pub(super) first_part: usize,
    pub(super) current: Stream,
    /// Fields that have been set, and are not yet in a `compute` step.
    pub(super) pending: IndexMap<String, String>,
}

impl Lowering<'_> {
    /// Those of the current stream.
    pub fn fields(&self) -> &Fields {
        &self.current.fields
    }

    pub fn field(&self, name: &str) -> Result<Field> {
        self.fields().get(name)
    }

    pub fn has_error_hop(&self) -> bool {
        self.errors.is_some()
    }

    /// Whether rows will move, rather than the file being checked or converted.
    pub fn is_for_run(&self) -> bool {
        matches!(self.assembly.purpose, Purpose::Run | Purpose::Preview)
    }

    /// Only a conversion keeps variables.
    pub fn is_for_conversion(&self) -> bool {
        !self.assembly.kept.is_empty()
    }

    /// Computes the field `name` where it stands, or else adds it. Values that are computed later
    /// see the new one, also those whose SQL was made earlier.
    ///
    /// Neighbouring calls make one `compute` step. A row that it rejects is as it was before them.
    pub async fn set(&mut self, name: &str, value: Value) -> Result<Field> {
        let existing = self.fields().position(name).map(|at| self.fields().list[at].name.clone());
        let name = existing.clone().unwrap_or_else(|| name.to_owned());
        let loose = types::loose_name(&name);
        let is_alike = |it: &Field| existing.is_none() && types::loose_name(&it.name) == loose;
        let key = match name.starts_with('"') || self.fields().list.iter().any(is_alike) {
            true => format!("\"{name}\""),
            false => name.clone(),
        };
        if self.pending.contains_key(&key) {
            self.flush().await?;
        }
        let origin = existing.as_ref().and_then(|name| self.field(name).ok()?.value.origin);
        let field = Field::new(name, Value { origin, ..value.clone() });
        if existing.is_none() || field.sql != value.sql {
            self.pending.insert(key, value.sql);
        }
        self.current.fields.set(field.clone());
        Ok(field)
    }

    /// Adds a field, under [another name](Fields::free_name) if `name` is taken.
    pub async fn append(&mut self, name: &str, value: Value) -> Result<Field> {
        self.set(&self.fields().free_name(name), value).await
    }

    /// Adds a field that is dropped when the step ends.
    pub async fn temporary(&mut self, value: Value) -> Result<Field> {
        self.set(&self.temporary_name(), value).await
    }

    /// The name for such a field, if a native step is to add it.
    pub fn temporary_name(&self) -> String {
        self.fields().free_name(&format!("{TEMPORARY}{}", self.assembly.parts.len()))
    }

    /// Makes the empty strings of a field null, before a native step compares or stores it.
    pub async fn key(&mut self, name: &str) -> Result<Field> {
        self.set(name, self.field(name)?.nulled()).await
    }

    /// Keeps these fields, in this order, each under its new name. One may be kept twice.
    pub async fn select(&mut self, fields: Vec<(Field, String)>) -> Result<()> {
        let (mut keep, mut rename) = (indexmap::IndexSet::new(), IndexMap::new());
        let mut selected = Fields::default();
        for (mut field, name) in self.with_texts(fields) {
            if keep.contains(&field.name) {
                field = Field::new(self.temporary(field.value.clone()).await?.name, field.value);
            }
            let name = selected.free_name(&name);
            rename.extend((name != field.name).then(|| (field.name.clone(), name.clone())));
            keep.insert(field.name);
            selected.list.push(Field::new(name, field.value));
        }
        let keep = Vec::from_iter(keep);
        let mut dropped = self.fields().names();
        dropped.retain(|name| !keep.contains(name));
        let is_in_order = self
            .fields()
            .list
            .iter()
            .filter(|it| !dropped.contains(&it.name))
            .map(|it| &it.name)
            .eq(&keep);
        let options = match is_in_order {
            true if dropped.is_empty() && rename.is_empty() => None,
            true if keep.is_empty() => Some(json!({ "keep": "[]" })),
            true => Some(json!({ "drop": dropped, "rename": rename })),
            false => Some(json!({ "keep": keep, "rename": rename })),
        };
        if let Some(options) = options {
            self.add("select", options).await?;
        }
        self.describe(selected.list);
        Ok(())
    }

    /// Keeps the fields with these names, in this order.
    pub async fn keep(&mut self, names: Vec<String>) -> Result<()> {
        let fields = names.into_iter().map(|name| Ok((self.field(&name)?, name)));
        let fields = fields.collect::<Result<_>>()?;
        self.select(fields).await
    }

    /// Gives new names to those of the fields that there are.
    pub async fn rename(&mut self, renames: impl IntoIterator<Item = (&str, &str)>) -> Result<()> {
        let mut names = self.fields().names();
        for (old, new) in renames {
            self.fields().position(old).into_iter().for_each(|at| names[at] = new.to_owned());
        }
        self.select(self.fields().list.iter().cloned().zip(names).collect()).await
    }

    /// Drops the fields with these names.
    pub async fn remove(&mut self, names: &[String]) -> Result<()> {
        let kept = self.fields().list.iter().filter(|field| !names.contains(&field.name));
        self.select(kept.map(|field| (field.clone(), field.name.clone())).collect()).await
    }

    /// Adds a native step, with the options that it would have in a YAML file. An option that is
    /// null or empty is left out; see [`tidied`].
    ///
    /// A field that it passes on keeps its format. For new ones, see [`describe`](Self::describe).
    pub async fn add(&mut self, kind: &'static str, options: Json) -> Result<()> {
        self.flush().await?;
        let file =
            options["path"].as_str().filter(|it| kind.starts_with("read_") && !it.contains("${"));
        if let Some(file) =
            file.filter(|it| !self.is_for_run() && !it.contains(':') && !Path::new(it).exists())
        {
            let need = Error::not_known_yet(format!("there is no file {file}"));
            self.assembly.needs.push(need.in_step(&self.whole.name).at(self.location.clone()));
        }
        let options = tidied(options);
        let emptied_by = options["path"]
            .as_str()
            .and_then(|path| self.reading.notes.locked().empty_paths.get(path).cloned());
        let Some(name) = emptied_by else { return self.add_part(kind, options).await };
        // Some steps take an empty path. For the others, a caller may yet give the variable.
        match self.add_part(kind, options.clone()).await {
            Err(error) if error.problems().any(refuses_empty_path) => {
                self.reading.notes.locked().problems.push(empty_path(&name, &self.reading.scope));
                self.assembly.lacking.insert(name);
                self.add_part(kind, options).await
            }
            result => result,
        }
    }

    /// Says what Kettle knows of some fields of the current stream.
    pub fn describe(&mut self, fields: impl IntoIterator<Item = Field>) {
        for field in fields {
            let current = &mut self.current.fields;
            let known = current.position(&field.name).map(|at| &current.list[at]);
            if let Some(Value { held_as, origin, .. }) =
                known.or(current.is_open.then_some(&field)).map(|it| it.value.clone())
            {
                let origin = field.value.origin.clone().or(origin);
                current.set(Field::new(field.name, Value { held_as, origin, ..field.value }));
            }
        }
    }

    /// Like [`describe`](Self::describe), for all the fields, in order, of the step that was just
    /// added. So a check or a conversion can go on where that step could not look at its data.
    pub fn declare(&mut self, fields: Vec<Field>) {
        let is_loaded = self.assembly.parts.last().is_some_and(|it| it.declaration.is_some());
        if self.fields().is_open && is_loaded && !self.is_in_doubt() {
            self.current.fields = Fields { list: fields, is_open: false };
            self.assembly.ports.insert(self.current.port().to_owned(), self.fields().clone());
        } else {
            self.describe(fields);
        }
    }

    /// Starts with one row that has no fields.
    pub async fn one_row(&mut self) -> Result<()> {
        self.add("rows", json!([{}])).await
    }

    /// The current stream, to go back to or to name in a native option.
    pub async fn stream(&mut self) -> Result<Stream> {
        self.flush().await?;
        if self.current.ports.len() != 1 {
            self.pass().await?;
        }
        Ok(self.current.clone())
    }

    /// A named port of the native step that was added last.
    pub fn port(&self, name: &str) -> Stream {
        let step = self.assembly.parts.last().map_or("", |part| &part.name);
        self.assembly.stream(format!("{step}.{name}"))
    }

    /// Makes another stream the current one. The default has no rows.
    pub async fn switch_to(&mut self, stream: Stream) -> Result<()> {
        self.flush().await?;
        self.current = stream;
        Ok(())
    }

    /// Takes the input that comes from the step `name`, for a type with `side_inputs`.
    pub async fn take_input(&mut self, name: &str) -> Result<Stream> {
        let is_it = |(from, _): &mut (String, Stream)| from.eq_ignore_ascii_case(name);
        let taken: Vec<_> = self.inputs.extract_if(.., is_it).collect();
        if taken.is_empty() {
            let error =
                Error::invalid(format!("the step reads `{name}`, but no rows come from there"));
            return Err(error.about(name).help("draw or enable the hops that lead here"));
        }
        self.flush().await?;
        let before = std::mem::take(&mut self.current);
        self.merge(taken.into_iter().map(|(_, stream)| stream).collect()).await?;
        let stream = self.stream().await;
        self.current = before;
        stream
    }

    /// Makes the inputs that have not been taken the current stream.
    pub async fn merge_inputs(&mut self) -> Result<()> {
        let inputs = self.inputs.drain(..).map(|(_, stream)| stream).collect();
        self.merge(inputs).await
    }

    /// Sends the current stream to one of the steps that hops lead to, and to no other. That leaves
    /// no current stream.
    pub async fn send(&mut self, target: &str) -> Result<()> {
        self.drop_temporaries().await?;
        let stream = self.stream().await?;
        self.sent.push((target.to_owned(), stream));
        self.switch_to(Stream::default()).await
    }

    /// A [template](super::xml::Xml::template) for a password. A conversion names an environment
    /// variable in its place, which is made of `name`.
    pub fn secret(&mut self, name: &str, value: &str) -> String {
        self.assembly.secret(name, value)
    }

    /// Has the files that match a [path](super::xml::Xml::path) or a pattern when the run has ended
    /// added to the result of the job. For paths in a field, [add](Self::add) a `put_files` step.
    pub fn result_file(&mut self, template: &str) {
        let passed = self.reading.notes.locked().passed.clone();
        passed.iter().for_each(|(name, value)| self.assembly.pass(name, value));
        let files = &mut self.assembly.transformation.result_files;
        if !files.iter().any(|it| it == template) {
            files.push(template.to_owned());
        }
    }

    /// Adds a step that changes nothing.
    pub async fn pass(&mut self) -> Result<()> {
        self.add("select", json!({})).await
    }

    pub(super) async fn drop_temporaries(&mut self) -> Result<()> {
        let mut names = self.fields().names();
        names.retain(|name| name.starts_with(TEMPORARY));
        if !names.is_empty() {
            self.remove(&names).await?;
        }
        self.flush().await
    }

    /// Whether something is wrong or missing, so that its native steps may be too.
    pub(super) fn is_in_doubt(&self) -> bool {
        let notes = self.reading.notes.locked();
        !notes.problems.is_empty() || !self.is_for_run() && !notes.unset.is_empty()
    }

    async fn flush(&mut self) -> Result<()> {
        match std::mem::take(&mut self.pending) {
            pending if pending.is_empty() => Ok(()),
            pending => self.add_part("compute", json!(pending)).await,
        }
    }

    async fn add_part(&mut self, kind: &'static str, options: Json) -> Result<()> {
        let can_reject = !matches!(kind, "generate" | "limit" | "rows" | "sequence" | "sort")
            && !matches!(
                kind,
                "get_files"
                    | "get_log_entry"
                    | "get_rows"
                    | "put_files"
                    | "put_rows"
                    | "run"
                    | "set_variables"
            )
            && (kind != "select" || options.get("convert").is_some());
        check_size(self.assembly.parts.len())?;
        let mut part = Part {
            name: String::new(),
            kind,
            options,
            from: Vec::new(),
            errors: self.errors.clone().filter(|_| can_reject),
            distributes: false,
            whole: self.whole.clone(),
            location: self.location.clone(),
            declaration: None,
        };
        let passed = std::mem::take(&mut self.reading.notes.locked().passed);
        passed.iter().for_each(|(name, value)| self.assembly.pass(name, value));
        let is_blind = self.fields().is_open || self.is_in_doubt();
        if is_blind || Assembly::declare(&mut part)? {
            if self.current.ports.is_empty() && !is_blind {
                let fields = self.fields().clone();
                Box::pin(self.add_part("rows", json!([]))).await?;
                self.current.fields = fields;
            }
            part.from.clone_from(&self.current.ports);
        }
        part.name = format!("{} #{}", self.name, self.assembly.parts.len() - self.first_part + 1);
        match self.assembly.bind(&part, &self.current.fields).await {
            Err(error) if !self.is_for_run() && error.problems().all(Error::is_unknown) => {}
            Err(error)
                if !self.is_for_run() && self.assembly.may_make_tables && error.is_for_set_up() => {
            }
            result => result?,
        }
        self.rejected.extend(part.errors.is_some().then(|| format!("{}.errors", part.name)));
        self.current = self.assembly.stream(part.name.clone());
        self.assembly.parts.push(part);
        Ok(())
    }
}

pub(super) fn check_size(native_steps: usize) -> Result<()> {
    if native_steps > MOST_STEPS {
        return Err(Error::invalid(format!(
            "the transformation comes to more than {MOST_STEPS} native steps"
        )));
    }
    Ok(())
}

fn refuses_empty_path(problem: &Error) -> bool {
    check_path("").is_err_and(|refusal| refusal.message() == problem.message())
}

/// The variable that stands for a password. It is none of those `taken` for another.
pub(super) fn environment_name(name: &str, value: &str, taken: &Values) -> String {
    let mut name = format!("env.{}", environment_spelling(name));
    while taken.get(&name).is_some_and(|other| other != value) {
        name.push('_');
    }
    name
}
