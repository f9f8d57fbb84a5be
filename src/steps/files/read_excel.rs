use std::sync::Arc;

use async_trait::async_trait;

use super::opening::table_columns;
use super::settings::reader;
use crate::error::{Error, Result, every};
use crate::formats::excel::{self, Area, Excel, Parser, Selection};
use crate::formats::header::Headers;
use crate::formats::{Evidence, Sample};
use crate::row::Type;
use crate::step::{Binder, Bound, Ports, Setting, StepConfig};

reader! {
    /// Reads a table from xlsx, xlsm, xlsb, xls or ods workbooks.
    ///
    /// Numbers, dates and booleans keep their type, and text is read as in `read_csv`. A formula
    /// gives its stored value. A row goes to `errors` as text, or else fails the run, if a cell
    /// does not fit its column, holds an error such as `#N/A`, or is a formula without a value.
    ///
    /// ```
    /// use samovar::{Type, steps::ReadExcel};
    ///
    /// let orders = ReadExcel::new("orders.xlsx").sheet("2026-*").field("price", Type::Number);
    /// ```
    pub struct ReadExcel {
        /// One or more sheets, by name or by a pattern such as `"*"`, which matches the visible
        /// ones. It is needed if more than one visible sheet has data.
        #[serde(default)]
        sheet: Vec<String>,
        /// The cells to read, with the header: `B3:F100`, `B3:F`, `B:F`, or `B3` for all from there
        /// on. By default, the table is found below any title.
        range: Option<String>,
        /// How many rows come before the header, in place of `range`.
        skip: Option<Setting<u64>>,
        /// Whether the first row names the columns. If not, `fields` may name all, in order.
        #[serde(default = "super::yes")]
        header: bool = true,
        /// Whether a row of units, such as `kg` or `[EUR]`, is under the header. By default, one is
        /// skipped and reported if its units are well known and stand above numbers.
        units: Option<bool>,
        /// Whether a last row with a label such as `Total` and the sums of the others is a row too.
        /// By default it is skipped and reported.
        #[serde(default)]
        keep_totals: bool,
        /// Texts such as `n/a`, or errors such as `"#N/A"`, that mean null as an empty cell does.
        #[serde(default)]
        nulls: Vec<String>,
        /// The name of a field to add, with the name of each row's sheet.
        sheet_field: Option<String>,
    }
}

impl ReadExcel {
    /// Adds a sheet to those that are read, or the visible ones that match a pattern such as `*`.
    #[must_use]
    pub fn sheet(mut self, name: impl Into<String>) -> Self {
        self.sheet.push(name.into());
        self
    }

    /// Reads only some cells, such as `B3:F100`.
    #[must_use]
    pub fn range(self, range: impl Into<String>) -> Self {
        Self { range: Some(range.into()), ..self }
    }

    /// Says how many rows come before the header.
    #[must_use]
    pub fn skip(self, rows: impl Into<Setting<u64>>) -> Self {
        Self { skip: Some(rows.into()), ..self }
    }

    /// Takes the first row as data. The declared fields then name the columns.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { header: false, ..self }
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

    /// Adds a text or an error that means null.
    #[must_use]
    pub fn null(mut self, text: impl Into<String>) -> Self {
        self.nulls.push(text.into());
        self
    }

    /// Adds a field with the name of each row's sheet.
    #[must_use]
    pub fn sheet_field(self, name: impl Into<String>) -> Self {
        Self { sheet_field: Some(name.into()), ..self }
    }

    fn format(&self, binder: &Binder) -> Result<Excel> {
        let area = match (&self.range, &self.skip) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("`range` and `skip` both say where the table starts")
                    .about("skip")
                    .help("remove one of them"));
            }
            (Some(range), _) => {
                Some(binder.expand(range)?.parse().map_err(|it: Error| it.about(range))?)
            }
            (_, Some(skip)) => Some(Area::below(binder.setting(skip)?)),
            (None, None) => None,
        };
        let sheets = every(self.sheet.iter().map(|name| binder.expand(name)))?;
        let declared = self.fields.keys().cloned().collect();
        let headers = Headers::new(self.header, area.and_then(Area::rows_above), declared);
        let headers = headers.around(self.units, self.keep_totals)?;
        let nulls = every(self.nulls.iter().map(|null| binder.expand(null)))?;
        Ok(Excel::new(Selection { sheets, area }, headers, nulls))
    }

    /// Blocks.
    fn observe(&self, path: &str, sample: &mut Sample<Excel>) -> Result<Vec<Evidence>> {
        let mut columns = table_columns(path, &sample.files.format.headers, &self.fields)?;
        sample.fill();
        excel::observe(&mut columns, sample);
        sample.files.format.is_sampling = false;
        if sample.files.format.headers.names().is_none() {
            sample.files.format.headers.expect_declared();
        }
        let sheet = self.sheet_field.iter().map(|name| Evidence::new(name, None));
        columns.extend(sheet.map(|it| it.stored_as(Type::String)));
        Ok(columns)
    }
}

#[async_trait]
impl StepConfig for ReadExcel {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (config, format) = (self.clone(), self.format(binder)?);
        let observe = move |path: &str, sample: &mut Sample<Excel>| config.observe(path, sample);
        let opened = self.settings().open(binder, format, observe).await?;
        let (plans, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        opened.bind(move || Parser::new(&plans, &schema))
    }
}
