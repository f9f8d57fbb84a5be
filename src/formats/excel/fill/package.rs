//! The parts of an xlsx file, and the lists that tie its sheets together.

use std::fs::File;
use std::io::{BufWriter, Cursor, Read, Write};

use indexmap::IndexMap;
use quick_xml::escape::escape;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::parts::{Element, elements, first, only};
use crate::error::{Error, Result};
use crate::formats::excel::book::damaged;
use crate::formats::excel::limits::{self, MOST_HELD};
use crate::formats::excel::write::COMPRESSION_LEVEL;

const WORKBOOK: &str = "xl/workbook.xml";
const RELATIONS: &str = "xl/_rels/workbook.xml.rels";
const TYPES: &str = "[Content_Types].xml";
const RELATION: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const SHEET_TYPE: &str =
    "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml";

/// What is not changed is copied as it is.
pub(super) struct Package {
    zip: ZipArchive<Cursor<Vec<u8>>>,
    /// With `None` for a part that is removed.
    changed: IndexMap<String, Option<String>>,
}

impl Package {
    pub fn open(bytes: Vec<u8>) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let mut package = Self { zip, changed: IndexMap::new() };
        // The order of calculation may name cells that are overwritten, and is made again.
        package.set("xl/calcChain.xml", None);
        for (part, name) in [(RELATIONS, "Relationship"), (TYPES, "Override")] {
            package.edit(part, |xml| {
                let mut entries = elements(xml, name)?.into_iter();
                let entry = entries.find(|it| it.tag(xml).contains("calcChain.xml"));
                xml.replace_range(entry.map_or(0..0, |it| it.whole), "");
                Ok(())
            })?;
        }
        package.set_in_workbook("calcPr", 0, ("fullCalcOnLoad", "1"))?;
        Ok(package)
    }

    pub fn find(&mut self, part: &str) -> Result<Option<String>> {
        if let Some(text) = self.changed.get(part) {
            return Ok(text.clone());
        }
        let Some(index) = self.zip.index_for_name(part) else { return Ok(None) };
        let (mut entry, mut text) = (self.zip.by_index(index).map_err(damaged)?, String::new());
        if (&mut entry).take(MOST_HELD).read_to_string(&mut text).map_err(damaged)? as u64
            == MOST_HELD
        {
            return Err(limits::too_large(part, MOST_HELD));
        }
        Ok(Some(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)))
    }

    pub fn get(&mut self, part: &str) -> Result<String> {
        self.find(part)?.ok_or_else(|| damaged(format_args!("it lacks {part}")))
    }

    pub fn set(&mut self, part: &str, text: Option<String>) {
        self.changed.insert(part.to_owned(), text);
    }

    fn edit(&mut self, part: &str, edit: impl FnOnce(&mut String) -> Result<()>) -> Result<()> {
        let mut xml = self.get(part)?;
        edit(&mut xml).map(|()| self.set(part, Some(xml)))
    }

    /// Sets an attribute of the element with this name and position, if there is one.
    pub fn set_in_workbook(
        &mut self,
        name: &str,
        position: usize,
        value: (&str, &str),
    ) -> Result<()> {
        self.edit(WORKBOOK, |xml| {
            elements(xml, name)?
                .get(position)
                .into_iter()
                .for_each(|it| it.change(xml, &[value], ""));
            Ok(())
        })
    }

    /// The name and the part of each sheet, in order.
    pub fn sheets(&mut self) -> Result<Vec<(String, String)>> {
        let (workbook, relations) = (self.get(WORKBOOK)?, self.get(RELATIONS)?);
        let targets = elements(&relations, "Relationship")?;
        let sheet = |sheet: &Element| {
            let id = sheet.get(&workbook, "id");
            let target = targets.iter().find(|it| it.get(&relations, "Id") == id)?;
            let target = target.get(&relations, "Target")?;
            let part =
                target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned);
            Some((sheet.get(&workbook, "name")?, part))
        };
        let sheets: Option<_> = elements(&workbook, "sheet")?.iter().map(sheet).collect();
        sheets.ok_or_else(|| damaged("a sheet has no part"))
    }

    /// The position and the part of a sheet.
    pub fn sheet(&mut self, name: &str) -> Result<Option<(usize, String)>> {
        let mut sheets = self.sheets()?.into_iter().enumerate();
        let found = sheets.find(|(_, (other, _))| other.to_lowercase() == name.to_lowercase());
        Ok(found.map(|(position, (_, part))| (position, part)))
    }

    pub fn named_sheet(&mut self, name: &str) -> Result<(usize, String)> {
        self.sheet(name)?.ok_or_else(|| Error::new(format!("it has no sheet `{name}`")))
    }

    /// Lists another sheet, whose part is yet to be written.
    pub fn add_sheet(&mut self, name: &str) -> Result<(usize, String)> {
        let workbook = self.get(WORKBOOK)?;
        let sheets = elements(&workbook, "sheet")?;
        let last = sheets.iter().filter_map(|it| it.number(&workbook, "sheetId")).max();
        let (relations, mut id) = (self.get(RELATIONS)?, u64::from(last.unwrap_or(0)) + 1);
        while relations.contains(&format!("sheet{id}")) {
            id += 1;
        }
        let (name, target) = (escape(name), format!("worksheets/sheet{id}.xml"));
        let entries = [
            (
                WORKBOOK,
                "sheets",
                format!(
                    r#"<sheet name="{name}" sheetId="{id}" xmlns:r="{RELATION}" r:id="sheet{id}"/>"#
                ),
            ),
            (
                RELATIONS,
                "Relationships",
                format!(
                    r#"<Relationship Id="sheet{id}" Type="{RELATION}/worksheet" Target="{target}"/>"#
                ),
            ),
            (
                TYPES,
                "Types",
                format!(r#"<Override PartName="/xl/{target}" ContentType="{SHEET_TYPE}"/>"#),
            ),
        ];
        for (part, list, entry) in entries {
            self.edit(part, |xml| only(xml, list).map(|it| it.change(xml, &[], &entry)))?;
        }
        Ok((sheets.len(), format!("xl/{target}")))
    }

    /// Makes a sheet the one that is shown first.
    pub fn activate(&mut self, position: usize) -> Result<()> {
        let workbook = self.get(WORKBOOK)?;
        let view = first(&workbook, "workbookView")?;
        let active = view.and_then(|it| it.number(&workbook, "activeTab")).unwrap_or(0) as usize;
        // Else both would be selected, and what is typed in one would go into the other too.
        if let Some((_, part)) = self.sheets()?.get(active).filter(|_| active != position) {
            self.edit(part, deselect)?;
        }
        self.set_in_workbook("workbookView", 0, ("activeTab", &position.to_string()))
    }

    /// `sheet` has `len` bytes, and is the content of `part`.
    pub fn save(mut self, part: &str, mut sheet: impl Read, len: u64, to: &mut File) -> Result<()> {
        let mut zip = ZipWriter::new(BufWriter::new(to));
        let options =
            SimpleFileOptions::default().compression_level(Some(COMPRESSION_LEVEL.into()));
        self.set(part, None);
        for (name, text) in &self.changed {
            if let Some(text) = text {
                zip.start_file(name, options).map_err(Error::caused_by)?;
                zip.write_all(text.as_bytes())?;
            }
        }
        let changed =
            Vec::from_iter(self.changed.keys().filter_map(|it| self.zip.index_for_name(it)));
        for index in (0..self.zip.len()).filter(|index| !changed.contains(index)) {
            let entry = self.zip.by_index_raw(index).map_err(damaged)?;
            zip.raw_copy_file(entry).map_err(Error::caused_by)?;
        }
        zip.start_file(part, options.large_file(len > 3 << 30)).map_err(Error::caused_by)?;
        std::io::copy(&mut sheet, &mut zip)?;
        Ok(zip.finish().map_err(Error::caused_by)?.flush()?)
    }
}

pub(super) fn deselect(sheet: &mut String) -> Result<()> {
    first(sheet, "sheetView")?
        .into_iter()
        .for_each(|it| it.change(sheet, &[("tabSelected", "")], ""));
    Ok(())
}

/// The part that lists what another refers to.
pub(super) fn relations_of(part: &str) -> String {
    let (folder, name) = part.rsplit_once('/').unwrap_or_default();
    format!("{folder}/_rels/{name}.rels")
}
