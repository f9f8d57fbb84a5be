use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::opening::table_columns;
use super::settings::reader;
use super::{LineRules, expanded, text_encoding};
use crate::error::{Error, Result, every};
use crate::formats::csv::{self, Csv, Dialect, Options, Parser, Trim};
use crate::formats::header::Headers;
use crate::formats::{Evidence, Sample};
use crate::row::types;
use crate::step::{Binder, Bound, Ports, Setting, StepConfig};

reader! {
    /// Reads delimited text.
    ///
    /// An empty value is null, and `""` is an empty string. A column without a declared type gets the
    /// narrowest of integer, number, boolean, date and timestamp that holds every value in the first
    /// MiB unchanged; `007` and `+49` stay strings. A later value that does not fit, or a record with
    /// too few or too many values, goes to `errors` as text, or else fails the run.
    ///
    /// ```
    /// use samovar::{Type, steps::ReadCsv};
    ///
    /// let orders = ReadCsv::new("orders-*.csv").field("quantity", Type::Integer);
    /// ```
    pub struct ReadCsv: follows {
        /// Whether a line names the columns.
        #[serde(default = "super::yes")]
        header: bool = true,
        /// How many lines come before the header, or before the rows if there is none. By default,
        /// a title and notes above the header are found and reported.
        skip: Option<Setting<u64>>,
        /// Whether a row of units, such as `kg` or `[EUR]`, is under the header. By default, one is
        /// skipped and reported if its units are well known and stand above numbers.
        units: Option<bool>,
        /// Whether a last row with a label such as `Total` and the sums of the others is a row too.
        /// By default it is skipped and reported.
        #[serde(default)]
        keep_totals: bool,
        /// One or more characters, or `tab`. By default, whichever of comma, semicolon, tab and pipe
        /// fits the first lines.
        #[serde(default, deserialize_with = "csv::given")]
        delimiter: Option<String>,
        /// The character around values that hold the delimiter, or `none`. By default, a double
        /// quote.
        #[serde(default, deserialize_with = "csv::given")]
        quote: Option<String>,
        /// A character, such as a backslash, that makes plain text of the quote, delimiter, line end
        /// or escape character after it.
        #[serde(default, deserialize_with = "csv::given")]
        escape: Option<String>,
        /// Lines that start with this are passed over.
        #[serde(default, deserialize_with = "csv::given")]
        comment: Option<String>,
        /// Texts such as `"NULL"` that mean null where they are not quoted, as an empty one does.
        #[serde(default)]
        nulls: Vec<String>,
        /// Whether to drop the spaces around values that are not quoted. By default only those after
        /// a delimiter are dropped, and only if the header and the rows have them.
        trim: Option<bool>,
        /// Whether a quoted value may have several lines. By default it may, unless they all look
        /// like records.
        multiline: Option<bool>,
        /// Whether a line of only delimiters is a row of nulls. By default it is skipped and reported.
        #[serde(default)]
        keep_blank_rows: bool,
                /// For some fields, a word that means null, in any letter case and with any spaces after it.
        /// `""` stands for only spaces.
        #[serde(default)]
        null_words: IndexMap<String, String>,
        /// Whether to take every record as it comes. The columns are then those under `fields`, by
        /// position, and nothing is found out: values that a record lacks are null, those that it has
        /// besides are dropped, and `""` is null too. With `delimiter: none`, a line is one value.
        #[serde(default)]
        lenient: bool,
        /// With `lenient`: whether a record goes on over line ends until it has reached its last
        /// column, also outside quotes.
        #[serde(default)]
        bare_line_ends: bool,
        /// With `lenient`: which lines are records, as in
        /// `{ header: 2, footer: 1, drop: [{ text: Page }] }`.
        lines: Option<LineRules>,
        /// Such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
        encoding: Option<String>,
    }
}

impl ReadCsv {
    /// Takes the first line as a row. The declared fields then name the columns.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { header: false, ..self }
    }

    /// Says how many lines come before the header, or before the rows if there is none.
    #[must_use]
    pub fn skip(self, lines: impl Into<Setting<u64>>) -> Self {
        Self { skip: Some(lines.into()), ..self }
    }

    /// Says whether a row of units is under the header.
    #[must_use]
    pub fn units(self, units: bool) -> Self {
        Self { units: Some(units), ..self }
    }

    /// Reads a last row of totals like any other.
    #[must_use]
    pub fn keep_totals(self) -> Self {
        Self { keep_totals: true, ..self }
    }

    /// Sets the delimiter.
    #[must_use]
    pub fn delimiter(self, delimiter: impl Into<String>) -> Self {
        Self { delimiter: Some(delimiter.into()), ..self }
    }

    /// Sets the quote, or `"none"`.
    #[must_use]
    pub fn quote(self, quote: impl Into<String>) -> Self {
        Self { quote: Some(quote.into()), ..self }
    }

    /// Sets the escape character.
    #[must_use]
    pub fn escape(self, escape: char) -> Self {
        Self { escape: Some(escape.into()), ..self }
    }

    /// Passes over the lines that start with this.
    #[must_use]
    pub fn comment(self, start: impl Into<String>) -> Self {
        Self { comment: Some(start.into()), ..self }
    }

    /// Adds a text that means null.
    #[must_use]
    pub fn null(mut self, text: impl Into<String>) -> Self {
        self.nulls.push(text.into());
        self
    }

    /// Says whether to drop the spaces around values that are not quoted.
    #[must_use]
    pub fn trim(self, trim: bool) -> Self {
        Self { trim: Some(trim), ..self }
    }

    /// Says whether a quoted value may have several lines.
    #[must_use]
    pub fn multiline(self, multiline: bool) -> Self {
        Self { multiline: Some(multiline), ..self }
    }

    /// Reads a line of only delimiters as a row of nulls.
    #[must_use]
    pub fn keep_blank_rows(self) -> Self {
        Self { keep_blank_rows: true, ..self }
    }

    /// Sets the word that means null in one field.
    #[must_use]
    pub fn null_word(mut self, field: impl Into<String>, word: impl Into<String>) -> Self {
        self.null_words.insert(field.into(), word.into());
        self
    }

    /// Takes the declared columns by position, and every record as it comes.
    #[must_use]
    pub fn lenient(self) -> Self {
        Self { lenient: true, ..self }
    }

    /// Lets a record of a [lenient](Self::lenient) reader go on until it has reached its last column.
    #[must_use]
    pub fn bare_line_ends(self) -> Self {
        Self { bare_line_ends: true, ..self }
    }

    /// Says which lines are the records of a [lenient](Self::lenient) reader.
    #[must_use]
    pub fn lines(self, rules: LineRules) -> Self {
        Self { lines: Some(rules), ..self }
    }

    /// Sets the encoding, such as `windows-1252`.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    fn format(&self, binder: &Binder) -> Result<Csv> {
        let [delimiter, quote, escape, comment] =
            expanded(binder, [&self.delimiter, &self.quote, &self.escape, &self.comment])?;
        let mut dialect = Dialect {
            comment: comment.map_or(Ok(String::new()), |it| csv::symbol("comment", &it))?,
            nulls: every(self.nulls.iter().map(|null| binder.expand(null)))?,
            trim: if self.trim == Some(true) { Trim::Both } else { Trim::None },
            multiline: self.multiline,
            ..Dialect::new([delimiter, quote, escape])?
        };
        let mut skip = self.skip.as_ref().map(|skip| binder.setting(skip)).transpose()?;
        let mut sieve = None;
        if self.lenient {
            self.make_lenient(&mut dialect)?;
            if let Some(rules) = &self.lines {
                let skip = skip.take().unwrap_or(0);
                sieve = Some(Arc::new(rules.bind(binder, skip, self.keep_blank_rows)?));
            }
        } else if self.bare_line_ends || self.lines.is_some() {
            return Err(Error::invalid("`lines` and `bare_line_ends` need `lenient: true`"));
        }
        let options = Options {
            dialect,
            finds_spaces: self.trim.is_none(),
            keeps_blank_rows: self.keep_blank_rows,
            lenient: self.lenient.then_some(self.fields.len()),
            sieve,
            encoding: text_encoding(binder, &self.encoding)?,
        };
        let headers = Headers::new(self.header, skip, self.fields.keys().cloned().collect());
        Ok(Csv { options, headers: headers.around(self.units, self.keep_totals)? })
    }

    fn make_lenient(&self, dialect: &mut Dialect) -> Result<()> {
        if self.fields.is_empty() {
            return Err(Error::invalid("`lenient` needs `fields`").about("lenient"));
        }
        if self.units == Some(true) {
            let error = Error::invalid("`lenient` takes no `units`").about("units");
            return Err(error.help("leave the first lines out with `skip` and `header: false`"));
        }
        if self.follow && self.lines.is_some() {
            return Err(Error::invalid("with `lines`, files cannot be followed").about("follow"));
        }
        match &*dialect.delimiter {
            "" => dialect.delimiter = ",".into(),
            "none" => dialect.delimiter = "\n".into(),
            _ => {}
        }
        dialect.multiline.get_or_insert(true);
        dialect.open_cells = if self.bare_line_ends { self.fields.len() - 1 } else { 0 };
        Ok(())
    }

    /// Blocks.
    fn observe(&self, path: &str, sample: &mut Sample<Csv>) -> Result<Vec<Evidence>> {
        let mut columns = table_columns(path, &sample.files.format.headers, &self.fields)?;
        let is_all_declared = columns.iter().all(|column| column.declared.is_some());
        // A slow pipe need not be waited for if it has no type to infer.
        if sample.is_regular || !is_all_declared {
            sample.fill();
        }
        csv::observe(&mut columns, sample);
        // A run that starts before the first header is written must agree with one that resumes it.
        if is_all_declared && sample.is_open_ended {
            columns.sort_by_cached_key(|column| self.fields.get_index_of(&column.name));
            sample.files.format.headers.expect_declared();
        }
        Ok(columns)
    }
}

#[async_trait]
impl StepConfig for ReadCsv {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (config, format) = (self.clone(), self.format(binder)?);
        let observe = move |path: &str, sample: &mut Sample<Csv>| config.observe(path, sample);
        let mut opened = self.settings().open(binder, format, observe).await?;
        if self.lenient && !binder.has_error_hop {
            // Nothing would come of a value that does not fit, in a column that is not used.
            Arc::make_mut(&mut opened.plans)
                .iter_mut()
                .for_each(|it| it.is_declared = it.is_needed);
        }
        let mut null_words = vec![None; opened.plans.len()];
        let columns = types::schema_of(opened.plans.iter().map(|it| Arc::clone(&it.field)))?;
        let position = types::positions(&columns);
        for (name, word) in binder.expand_each(&self.null_words)? {
            null_words[position(&name)?] = Some(word);
        }
        let (plans, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        opened.bind(move || {
            let mut parser = Parser::new(&plans, &schema);
            parser.null_words.clone_from(&null_words);
            parser
        })
    }
}
