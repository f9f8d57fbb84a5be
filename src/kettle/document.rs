//! An XML file of Kettle's or Hop's as a tree in which every element knows its line.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quick_xml::events::Event;

use crate::error::{Error, ErrorKind, Location, Result};
use crate::formats;
use crate::step::Values;

const LARGEST_FILE: u64 = 16 << 20;
const DEEPEST: usize = 200;
const PARAMETERS: &str = "info/parameters/parameter|parameters/parameter";

pub(super) struct Document {
    /// Absolute.
    pub path: PathBuf,
    /// As the user gave it.
    pub name: Arc<str>,
    pub root: Element,
}

#[derive(Default)]
pub(super) struct Element {
    /// As the file spells it.
    pub tag: String,
    /// The tag in lower case, and in Kettle's words where Hop has its own.
    pub key: String,
    /// Empty if it has children.
    pub text: String,
    pub line: u64,
    pub attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
}

impl Document {
    /// Blocks.
    pub fn read(path: &Path) -> Result<Self> {
        let name: Arc<str> = path.display().to_string().into();
        let failure = |why| Error::io("read", &name, why).with_kind(ErrorKind::Invalid);
        let (mut bytes, mut text) = (Vec::new(), String::new());
        let file = std::fs::File::open(path).map_err(failure)?;
        file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(failure)?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(Error::invalid(format!("{name} is larger than 16 MiB")));
        }
        let encoding = formats::xml::declared_encoding(&bytes, &name)
            .map_err(|it| Error::invalid(it.message()).help("save it as UTF-8"))?;
        let read =
            formats::decoded(std::io::Cursor::new(bytes), encoding).read_to_string(&mut text);
        read.map_err(|why| failure(why).help("save it in the encoding that its first line names"))?;
        let root = parse(&text, &name)?;
        Ok(Self { path: std::path::absolute(path).map_err(failure)?, name, root })
    }

    pub fn is_hop(&self) -> bool {
        matches!(&*self.root.key, "pipeline" | "workflow")
    }

    pub fn is_job(&self) -> bool {
        matches!(&*self.root.key, "job" | "workflow")
    }

    /// What the names of the variables that change its engine start with.
    pub fn prefix(&self) -> &'static str {
        if self.is_hop() { "HOP" } else { "KETTLE" }
    }

    /// The transformation's or the job's.
    pub fn name(&self) -> String {
        let follows_file = self.root.flag("info/name_sync_with_filename|name_sync_with_filename");
        match self.root.text("info/name|name") {
            name if !name.is_empty() && follows_file != Some(true) => name.to_owned(),
            _ => self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    /// Each with its default.
    pub fn parameters(&self) -> Values {
        let parameters = self.root.all(PARAMETERS);
        parameters
            .iter()
            .map(|it| (it.text("name").into(), it.text("default_value").into()))
            .collect()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn location(&self, element: &Element) -> Location {
        Location { file: Arc::clone(&self.name), line: element.line, column: None }
    }
}

impl Element {
    /// The elements at a path such as `fields/field`. Of paths parted by `|`, the first that has
    /// any counts.
    pub fn all(&self, paths: &str) -> Vec<&Self> {
        let at = |path: &str| {
            path.split_terminator('/').fold(vec![self], |parents, tag| {
                let key = key(tag);
                let children = parents.into_iter().flat_map(|parent| &parent.children);
                children.filter(|child| child.key == key).collect()
            })
        };
        paths.split('|').map(at).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The text of the first element at each of the paths, until one has any.
    pub fn text(&self, paths: &str) -> &str {
        let mut texts = paths.split('|').filter_map(|path| Some(&*self.all(path).first()?.text));
        texts.find(|text| !text.is_empty()).unwrap_or_default()
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(other, _)| other == name).map(|(_, value)| &**value)
    }

    /// Where a step or an entry is drawn.
    pub fn position(&self) -> Option<[i32; 2]> {
        let number = |paths| self.text(paths).trim().parse().ok();
        Some([number("GUI/xloc|xloc")?, number("GUI/yloc|yloc")?])
    }

    pub fn flag(&self, paths: &str) -> Option<bool> {
        let text = self.text(paths).trim();
        let is_yes = || ["y", "yes", "true"].iter().any(|it| text.eq_ignore_ascii_case(it));
        (!text.is_empty()).then(is_yes)
    }
}

/// The name, the default and the description of each parameter of a transformation or a job.
#[cfg(feature = "server")]
pub(crate) fn parameters(path: &Path) -> Result<Vec<[String; 3]>> {
    let document = Document::read(path)?;
    let parameters = document.root.all(PARAMETERS).into_iter();
    Ok(parameters
        .map(|it| ["name", "default_value", "description"].map(|tag| it.text(tag).into()))
        .collect())
}

pub(super) fn key(tag: &str) -> String {
    let tag = tag.to_ascii_lowercase();
    match tag.contains("transform") && !tag.contains("transformation") {
        true => tag.replace("transform", "step"),
        false => tag,
    }
}

fn parse(text: &str, file: &Arc<str>) -> Result<Element> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    // The first holds the root.
    let mut open = vec![Element::default()];
    let (mut line, mut counted) = (1, 0);
    loop {
        let start = reader.buffer_position() as usize;
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..start]).count() as u64;
        counted = start;
        let mistake = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("the file is not well-formed XML: {why}"))
                .at(Location { file: Arc::clone(file), line, column: None })
                .help("save it again from Spoon or Hop")
        };
        let depth = open.len();
        let current = &mut open[depth - 1];
        match reader.read_event().map_err(|why| mistake(&why))? {
            Event::Start(_) if depth > DEEPEST => {
                return Err(mistake(&format_args!("it is nested more than {DEEPEST} deep")));
            }
            Event::Start(start) => {
                let tag = start.name().as_ref().to_owned();
                let mut attributes = Vec::new();
                for attribute in start.attributes().with_checks(false) {
                    let attribute = attribute.map_err(|why| mistake(&why))?;
                    let value = quick_xml::escape::unescape(&attribute.value)
                        .map_err(|why| mistake(&why))?;
                    attributes.push((attribute.key.as_ref().to_owned(), value.into_owned()));
                }
                open.push(Element { key: key(&tag), tag, line, attributes, ..Element::default() });
            }
            Event::End(_) => {
                let mut ended = std::mem::take(current);
                if !ended.children.is_empty() {
                    ended.text = String::new();
                }
                open.truncate(depth - 1);
                open[depth - 2].children.push(ended);
            }
            Event::Text(text) => current.text += &text.xml10_content(),
            Event::CData(text) => current.text += &text.xml10_content(),
            Event::GeneralRef(name) => {
                let reference = format!("&{};", &*name);
                current.text +=
                    &quick_xml::escape::unescape(&reference).map_err(|it| mistake(&it))?;
            }
            Event::Eof if depth > 1 => {
                return Err(mistake(&format_args!("it ends inside <{}>", current.tag)));
            }
            Event::Eof => {
                let roots = <[Element; 1]>::try_from(std::mem::take(&mut current.children));
                return roots.map(|[root]| root).map_err(|_| mistake(&"it needs one root element"));
            }
            _ => {}
        }
    }
}
