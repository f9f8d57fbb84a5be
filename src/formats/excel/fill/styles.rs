//! Adds number formats to the styles of an xlsx workbook.

use quick_xml::escape::escape;

use super::parts::{elements, first, only};
use crate::error::Result;

/// Lower numbers are those of the built-in formats.
pub(super) const FIRST_FORMAT: u32 = 164;

pub(super) struct Styles {
    pub xml: String,
    /// Each style that has been asked for: its base, its format and its number.
    known: Vec<(u32, String, u32)>,
}

impl Styles {
    pub fn new(xml: String) -> Self {
        Self { xml, known: Vec::new() }
    }

    /// The number of a style that is like `base`, but for its number format.
    pub fn with_format(&mut self, base: u32, format: &str) -> Result<u32> {
        if let Some((.., number)) = self.known.iter().find(|it| it.0 == base && it.1 == format) {
            return Ok(*number);
        }
        let id = self.format_id(format)?.to_string();
        let list = only(&self.xml, "cellXfs")?;
        let all = list.content(&self.xml);
        let styles = elements(all, "xf")?;
        let model = styles.get(base as usize).cloned().map_or_else(|| only(all, "xf"), Ok)?;
        let new = model.changed(all, &[("numFmtId", &id), ("applyNumberFormat", "1")], "");
        // An earlier run may have added it.
        let found = styles.iter().position(|it| all[it.whole.clone()] == new);
        if found.is_none() {
            list.change(&mut self.xml, &[("count", &(styles.len() + 1).to_string())], &new);
        }
        let number = found.unwrap_or(styles.len()) as u32;
        self.known.push((base, format.to_owned(), number));
        Ok(number)
    }

    fn format_id(&mut self, format: &str) -> Result<u32> {
        if first(&self.xml, "numFmts")?.is_none() {
            self.xml.insert_str(only(&self.xml, "styleSheet")?.inner.start, "<numFmts/>");
        }
        let list = only(&self.xml, "numFmts")?;
        let all = list.content(&self.xml);
        let formats = elements(all, "numFmt")?;
        let same = formats.iter().find(|it| it.get(all, "formatCode").as_deref() == Some(format));
        if let Some(id) = same.and_then(|it| it.number(all, "numFmtId")) {
            return Ok(id);
        }
        // Conditional formats have ids too.
        let used = elements(&self.xml, "numFmt")?;
        let used = used.iter().filter_map(|it| it.number(&self.xml, "numFmtId"));
        let id = used.fold(FIRST_FORMAT, |id, used| id.max(used.saturating_add(1)));
        let new = format!(r#"<numFmt numFmtId="{id}" formatCode="{}"/>"#, escape(format));
        list.change(&mut self.xml, &[("count", &(formats.len() + 1).to_string())], &new);
        Ok(id)
    }
}
