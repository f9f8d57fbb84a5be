//! What the steps that take apart a document in a field share.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::SchemaRef;
use indexmap::{IndexMap, IndexSet};

use crate::error::{Error, Result};
use crate::formats::walked::{Extract, Flaw, Span};
use crate::formats::{self, ColumnPlan, Evidence, LONGEST_RECORD};
use crate::row::notation::Habits;
use crate::row::{DateOrder, Declared, Row, Type, batch, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Reads, Step};
use crate::steps::files::DeclaredMasks;

/// Declares such a step's configuration. It is a macro for the sake of the doc comments, which
/// differ and which make the reference.
macro_rules! parser {
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $(#[$records:meta])* records,
            $(#[$paths:meta])* paths,
            $(#[$fields:meta])* fields,
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The field that has the text.
            field: String,
            $(#[$records])*
            records: Option<String>,
            $(#[$paths])*
            #[serde(default)]
            paths: indexmap::IndexMap<String, String>,
            $(#[$fields])*
            #[serde(default)]
            fields: indexmap::IndexMap<String, $crate::Declared>,
            /// What comes before the decimals of a number that is written as text: `"."` or `","`.
            decimal: Option<String>,
            /// How to read a date such as `03/04/2026`.
            date_order: Option<$crate::DateOrder>,
        }

        impl $name {
            /// Takes apart the text in a field.
            pub fn new(field: impl Into<String>) -> Self {
                Self { field: field.into(), ..Self::default() }
            }

            /// Gives a row for each record that a path finds.
            #[must_use]
            pub fn records(self, path: impl Into<String>) -> Self {
                Self { records: Some(path.into()), ..self }
            }

            /// Adds a field whose value is at a path in the record.
            #[must_use]
            pub fn path(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
                self.paths.insert(name.into(), path.into());
                self
            }

            /// Declares the type of a path, or adds a field that the record has under that name.
            #[must_use]
            pub fn field(mut self, name: impl Into<String>, declared: impl Into<$crate::Declared>) -> Self {
                self.fields.insert(name.into(), declared.into());
                self
            }

            /// Says what comes before decimals: `.` or `,`.
            #[must_use]
            pub fn decimal(self, mark: char) -> Self {
                Self { decimal: Some(mark.into()), ..self }
            }

            /// Says how to read a date such as `03/04/2026`.
            #[must_use]
            pub fn date_order(self, order: $crate::DateOrder) -> Self {
                Self { date_order: Some(order), ..self }
            }

            fn documents(&self) -> $crate::steps::fields::documents::Documents<'_> {
                $crate::steps::fields::documents::Documents {
                    field: &self.field,
                    has_records: self.records.is_some(),
                    paths: &self.paths,
                    fields: &self.fields,
                    decimal: self.decimal.as_deref(),
                    date_order: self.date_order,
                }
            }
        }
    };
}

pub(super) use parser;

pub(super) struct Documents<'a> {
    pub field: &'a str,
    pub has_records: bool,
    pub paths: &'a IndexMap<String, String>,
    pub fields: &'a IndexMap<String, Declared>,
    pub decimal: Option<&'a str>,
    pub date_order: Option<DateOrder>,
}

impl Documents<'_> {
    /// `find` gives the records of one text. `extractor` is given the new fields, and those of them
    /// that are needed.
    pub fn bind<E: Extract>(
        self,
        binder: &mut Binder,
        find: impl Fn(&[u8]) -> Result<Vec<Span<E::Note>>, Flaw> + Clone + Send + Sync + 'static,
        extractor: impl Fn(&Arc<[ColumnPlan]>, &SchemaRef) -> E + Send + Sync + 'static,
    ) -> Result<Bound> {
        let (input, field, passed) = (binder.input(), binder.field(self.field)?, binder.needed());
        let kind = Type::of(input.field(field).data_type())?;
        if !matches!(kind, Type::String | Type::Binary) {
            let what = format!("`{}` is {}, not a string", self.field, kind.with_article());
            return Err(Error::invalid(what).about(self.field));
        }
        let habits = Habits::given(binder.expand_some(self.decimal)?.as_deref(), self.date_order)?;
        let plans: Arc<[_]> = declared_plans(self.fields, self.paths, habits, binder)?.into();
        let added = plans.iter().filter(|plan| plan.is_needed).map(|plan| Arc::clone(&plan.field));
        let added = types::schema_of(added)?;
        let fields = passed.iter().map(|position| &input.fields()[*position]).chain(added.fields());
        let bound = Bound::new(types::schema_of(fields.cloned())?);
        let has_records = self.has_records;
        Ok(bound.reads(Reads::NamedAndPassesTheRest).concurrent_stage(move || DocumentStep {
            field,
            has_records,
            passed: passed.clone(),
            find: find.clone(),
            extractor: extractor(&plans, &added),
            added: Arc::clone(&added),
            text: Vec::new(),
        }))
    }
}

/// The fields that records have under their names, then those at `paths`. There is no sample, so
/// what is not declared is a string.
pub(in crate::steps) fn declared_plans(
    fields: &IndexMap<String, Declared>,
    paths: &IndexMap<String, String>,
    habits: Habits,
    binder: &Binder,
) -> Result<Vec<ColumnPlan>> {
    let named = fields.keys().filter(|name| !paths.contains_key(*name));
    let names: IndexSet<&String> = named.chain(paths.keys()).collect();
    if names.is_empty() {
        return Err(Error::invalid("it adds no field").help("name some under `fields` or `paths`"));
    }
    let string = Declared::from(Type::String);
    let column = |name: &String| Evidence::new(name, fields.get(name).or(Some(&string)));
    let mut columns = Vec::from_iter(names.into_iter().map(column));
    DeclaredMasks::new(fields, habits.mark, binder)?.apply(&mut columns);
    let mut plans = formats::plans(columns, habits, false, None)?;
    plans.iter_mut().for_each(|plan| plan.is_needed = binder.is_needed(&plan.name));
    Ok(plans)
}

struct DocumentStep<F, E> {
    field: usize,
    has_records: bool,
    /// The positions of the input's fields that are needed.
    passed: Vec<usize>,
    find: F,
    extractor: E,
    added: SchemaRef,
    /// The texts of one batch, one after another.
    text: Vec<u8>,
}

/// What has become of one input row.
struct Document {
    /// Where its text is in that of the batch.
    span: std::ops::Range<usize>,
    flaws: Vec<Flaw>,
}

impl<F: Fn(&[u8]) -> Result<Vec<Span<E::Note>>, Flaw>, E: Extract> DocumentStep<F, E> {
    fn find_records(&mut self, texts: &ArrayRef) -> (Vec<Document>, Vec<Span<E::Note>>) {
        let strings = texts.as_string_view_opt().map(|it| it.clone().to_binary_view());
        let texts = strings.as_ref().unwrap_or_else(|| texts.as_binary_view());
        let (mut documents, mut records) = (Vec::new(), Vec::new());
        self.text.clear();
        for text in texts.iter().map(Option::unwrap_or_default) {
            let (start, text) =
                (self.text.len(), text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
            let found = match text.trim_ascii() {
                [] => Ok(Vec::new()),
                _ if text.len() > LONGEST_RECORD => {
                    Err(Flaw(0, Error::new("the text is longer than 64 MiB").with_code("layout")))
                }
                _ => (self.find)(text),
            };
            self.text.extend_from_slice(text);
            // A flaw may be at the very end, and must not be taken for one of the next text.
            self.text.push(b' ');
            let mut document = Document { span: start..self.text.len(), flaws: Vec::new() };
            match found {
                Ok(found) => {
                    let moved =
                        |(at, note): Span<E::Note>| (start + at.start..start + at.end, note);
                    records.extend(found.into_iter().map(moved));
                }
                Err(Flaw(offset, error)) => document.flaws.push(Flaw(start + offset, error)),
            }
            documents.push(document);
        }
        (documents, records)
    }

    fn parse(&mut self, input: &RecordBatch, output: &mut Output) -> Result<()> {
        let (mut documents, records) = self.find_records(input.column(self.field));
        let (mut rest, mut batches, mut starts) = (&records[..], Vec::new(), Vec::new());
        while !rest.is_empty() {
            let extracted = self.extractor.extract(&self.text, rest)?;
            rest = &rest[extracted.taken..];
            for bad in extracted.bad {
                let owner = documents.partition_point(|it| it.span.end <= bad.flaws[0].0);
                documents[owner].flaws.extend(bad.flaws);
            }
            batches.push(extracted.rows);
            starts.extend(extracted.starts);
        }
        // For each row of the output, that of the input and that of the new fields.
        let (mut old, mut new, mut next) = (Vec::new(), Vec::new(), 0);
        for (index, document) in documents.into_iter().enumerate() {
            let first = next;
            next += starts[first..].iter().take_while(|start| **start < document.span.end).count();
            if let Err(error) = self.errors(document, input) {
                output.put_error(Row { batch: input, index }, error)?;
                continue;
            }
            new.extend((first..next).map(|row| Some(row as u32)));
            new.extend((first == next && !self.has_records).then_some(None));
            old.resize(new.len(), index as u32);
        }
        let (count, added) = (old.len(), concat_batches(&self.added, &batches)?);
        let mut columns =
            take_arrays(&batch::columns(input, &self.passed), &UInt32Array::from(old), None)?;
        columns.extend_from_slice(batch::take(&added, &new.into())?.columns());
        output.put_columns(columns, count)
    }

    fn errors(&self, document: Document, input: &RecordBatch) -> Result<()> {
        /// A text with many records could otherwise make a message as long as itself.
        const MOST_FLAWS: usize = 10;
        Error::all(document.flaws.into_iter().take(MOST_FLAWS).map(|Flaw(offset, error)| {
            let error = error.in_field(input.schema_ref().field(self.field).name());
            match memchr::memchr_iter(b'\n', &self.text[document.span.start..offset]).count() {
                0 => error,
                lines => error.prefixed(format_args!("in line {} of the text", lines + 1)),
            }
        }))
    }
}

impl<F, E> Step for DocumentStep<F, E>
where
    F: Fn(&[u8]) -> Result<Vec<Span<E::Note>>, Flaw> + Send + 'static,
    E: Extract,
{
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            self.parse(&rows, output)?;
        }
        Ok(Flow::NeedInput)
    }
}
