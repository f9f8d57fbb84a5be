//! What the files that a step writes are called, and when they appear.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::row_paths::{expanded, local_path};
use crate::error::{Error, Result};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{merged, without_nulls};
use crate::kettle::xml::{Xml, verbatim};
use crate::steps::Compression;

/// What a step says about its output. Change what a type has otherwise, after [`read`](Self::read).
pub struct OutputFiles<'a> {
    xml: Xml<'a>,
    /// As it is written in the file.
    pub name: &'a str,
    /// The input field that takes the place of `name`.
    pub field: Option<&'a str>,
    /// The mask for the time that follows the name.
    pub time: String,
    /// The numbers of the copy and of the partition, which follow the time.
    pub copy: String,
    /// How many rows a file takes, or 0.
    pub rows: u64,
    /// The number of the first such file, with its zeros.
    pub first: &'static str,
    pub extension: String,
    pub compression: Option<Compression>,
    pub appends: bool,
    /// `header`, `blank` or `nothing`.
    pub if_empty: &'static str,
}

impl<'a> OutputFiles<'a> {
    /// From the tags that most steps have under `<file>`.
    pub fn read(step: &Lowering, xml: Xml<'a>) -> Self {
        xml.ignore("create_parent_folder");
        let either = |flag, text: String| if xml.flag(flag) { text } else { String::new() };
        let standard = either("file/add_date", "_yyyyMMdd".into())
            + &either("file/add_time", "_HHmmss".into());
        let own = xml.given("file/date_time_format").filter(|_| xml.flag("file/SpecifyFormat"));
        let partition = xml.scope().get("Internal.Step.Partition.ID").filter(|it| !it.is_empty());
        let (field, is_in_field) = (xml.text("fileNameField"), xml.flag("fileNameInField"));
        let is_late = xml.flag("file/do_not_open_new_file_init|file/do_not_open_newfile_init");
        xml.ignore("SpecifyFormat");
        Self {
            xml,
            name: xml.text("file/name"),
            field: is_in_field.then_some(field),
            time: own.map_or(standard, str::to_owned),
            copy: either("file/split", format!("_{}", step.whole.copy))
                + &either("file/haspartno", format!("_{}", partition.unwrap_or("null"))),
            rows: xml.number::<i64>("file/splitevery").map_or(0, |rows| rows.max(0) as u64),
            first: "0",
            extension: xml.value("file/extention|file/extension"),
            compression: xml.flag("file/zipped").then_some(Compression::Zip),
            appends: xml.flag("file/append"),
            if_empty: if is_late { "nothing" } else { "header" },
        }
    }

    /// Sends all rows there, in place of a file.
    pub fn use_standard_output(&mut self) {
        (self.name, self.field, self.rows, self.compression) = ("-", None, 0, None);
        (self.time, self.copy, self.extension) = Default::default();
        (self.appends, self.if_empty) = (false, "header");
    }

    /// Adds the native writer `kind`, with its own `options`. It writes the `columns`, each a name
    /// with its field, and passes on all fields. Its files are in place when it ends.
    pub async fn write(
        &self,
        step: &mut Lowering<'_>,
        kind: &'static str,
        options: Json,
        mut columns: IndexMap<String, String>,
    ) -> Result<()> {
        let plain = |text: &str| verbatim(&text.replace('{', "{{"));
        let mut suffix = match &*self.time {
            "" => String::new(),
            mask => verbatim(&format!("{{{mask}}}")),
        };
        suffix += &plain(&self.copy);
        if self.rows > 0 {
            suffix += &format!("_{{#{}}}", self.first);
        }
        let is_zip = self.compression == Some(Compression::Zip);
        let own = Some(&*self.extension).filter(|it| !it.is_empty() && !is_zip);
        for extension in own.into_iter().chain(self.compression.map(Compression::extension)) {
            suffix += &plain(&format!(".{extension}"));
        }
        let (mut path, mut field) = (String::new(), None);
        if let Some(name) = self.field {
            if columns.is_empty() {
                columns.extend(step.fields().names().into_iter().map(|it| (it.clone(), it)));
            }
            let named = expanded(step, self.xml, &step.field(name)?.value, false)?;
            field = Some(step.temporary(local_path(self.xml, &named)?).await?.name);
        } else if self.name.is_empty() {
            self.xml.report("file/name", Error::not_known_yet("the step names no file"));
        } else {
            path = self.xml.path_of(self.name);
            if !suffix.contains('{') {
                path += &std::mem::take(&mut suffix);
            }
        }
        let file = json!({
            "early": true,
        "result": self.xml.flag("file/add_to_result_filenames|add_to_result_filenames|file/addtoresult|addtoresult").then_some(true),
            "append": self.appends.then_some(true),
            "if_empty": Some(self.if_empty).filter(|it| *it != "header"),
            "suffix": Some(suffix).filter(|it| !it.is_empty()),
            "rows": Some(self.rows).filter(|rows| *rows > 0 && field.is_none()),
            "path_field": field,
            "columns": Some(columns).filter(|it| !it.is_empty()),
            "zipped_extension": is_zip.then(|| verbatim(&self.extension)),
        });

        step.add(
            kind,
            merged(
                merged(json!({ "path": path }), options),
                json!({ "file": without_nulls(file) }),
            ),
        )
        .await
    }
}
