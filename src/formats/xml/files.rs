//! Opens XML files in the encoding that they declare.

use std::io::{Cursor, Read};
use std::sync::Arc;

use encoding_rs::Encoding;
use quick_xml::events::Event;

use super::selection::Selection;
use super::table::PassedOver;
use super::walk::{Around, Walker};
use crate::error::{Error, Result};
use crate::formats::chunks::Chunker;
use crate::formats::position::Trail;
use crate::formats::walked::{Found, WalkReader};
use crate::formats::{self, Format, Position, Source, Visit, check_format, decoded};

/// The declaration is looked for in this many bytes.
const HEAD: u64 = 256;

#[derive(Clone)]
pub(crate) struct Xml {
    pub selection: Arc<Selection>,
    /// What the sample has shown.
    pub passed_over: PassedOver,
    /// The user's, if any; as [`formats::encoding`] gives it.
    pub encoding: Option<Option<&'static Encoding>>,
}

impl Xml {
    pub fn new(selection: Selection, encoding: Option<Option<&'static Encoding>>) -> Self {
        Self { selection: Arc::new(selection), passed_over: Arc::default(), encoding }
    }
}

impl Format for Xml {
    type Chunk = Found<Around>;
    type Reader = WalkReader<Walker>;

    fn open(&mut self, source: &Source, from: Position, visit: &Visit) -> Result<Self::Reader> {
        check_format(&source.name, "read", "")?;
        let (text, encoding) = open_text(source, self.encoding)?;
        let chunker = Chunker::new(text, Trail::new(visit.is_saved), &source.name, visit);
        WalkReader::new(chunker, Walker::new(&self.selection), source, encoding, from)
    }
}

/// A file's text and its encoding, which is the user's if there is one. Blocks.
pub(super) fn open_text(
    source: &Source,
    encoding: Option<Option<&'static Encoding>>,
) -> Result<(Box<dyn Read + Send>, Option<&'static Encoding>)> {
    let (mut bytes, mut head) = (source.bytes()?, Vec::new());
    let failure = |why| Error::io("read", &source.name, why);
    bytes.by_ref().take(HEAD).read_to_end(&mut head).map_err(failure)?;
    let encoding = encoding.map_or_else(|| declared(&head, &source.name), Ok)?;
    Ok((Box::new(decoded(Cursor::new(head).chain(bytes), encoding)), encoding))
}

/// A file that starts with a byte-order mark is decoded by that, whatever this gives.
pub(crate) fn declared(head: &[u8], file: &str) -> Result<Option<&'static Encoding>> {
    let (mut reader, mut buffer) =
        (quick_xml::Reader::from_reader(head.trim_ascii_start()), Vec::new());
    let Ok(Event::Decl(declaration)) = reader.read_event_into(&mut buffer) else { return Ok(None) };
    let Some(Ok(name)) = declaration.encoding() else { return Ok(None) };
    let encoding = formats::encoding(&name).map_err(|_| {
        Error::new(format!("{file} declares the encoding `{name}`, which is not known"))
            .help("set `encoding`, such as `windows-1252`")
    })?;
    // A declaration that could be read a byte at a time is not in UTF-16, whatever it says.
    Ok(encoding.filter(|it| it.output_encoding() != encoding_rs::UTF_8))
}
