//! Cuts JSON lines into chunks, and tells them from other JSON.

use crate::error::Result;
use crate::formats::TextFormat;
use crate::formats::chunks::{Chunk, Chunker, Framing};

pub(crate) type FileChunk = crate::formats::FileChunk<()>;

#[derive(Clone)]
pub(crate) struct JsonLines;

impl TextFormat for JsonLines {
    type File = ();

    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<((), Chunk)>> {
        // An array is refused by its first byte, since its one line may be of any length.
        let Some(text) = chunker.peek(|text| !text.trim_ascii_start().is_empty())? else {
            return Ok(None);
        };
        if text.trim_ascii_start().starts_with(b"[") {
            return Err(chunker
                .failure("the file is a JSON array, not JSON lines")
                .help("write one object a line, as `jq -c '.[]'` does"));
        }
        let spread = chunker
            .failure("the file is pretty-printed JSON, not JSON lines")
            .help("write one object a line, as `jq -c .` does");
        match chunker.next(LineEnds::default())? {
            Some(chunk) if is_spread(chunk.text()) => Err(spread),
            chunk => Ok(chunk.map(|chunk| ((), chunk))),
        }
    }

    fn framing(_: &()) -> impl Framing {
        LineEnds::default()
    }
}

/// Whether the first object goes on in the second line, rather than being cut off.
fn is_spread(text: &[u8]) -> bool {
    let mut lines = text.trim_ascii_start().split(|byte| *byte == b'\n');
    let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    match (first.trim_ascii_end(), second) {
        (_, [b'{', ..]) => false,
        ([b'{'], _) => true,
        ([b'{', .., b'{' | b'[' | b','], [b' ' | b'\t' | b'"', ..]) => true,
        _ => false,
    }
}

/// A line end is never part of a JSON value.
#[derive(Default)]
struct LineEnds {
    searched: usize,
}

impl Framing for LineEnds {
    const ADVICE: &str = "JSON lines have one object a line";

    fn line_end(&self) -> u8 {
        b'\n'
    }

    fn whole_records(&mut self, text: &[u8]) -> Option<(usize, u64)> {
        let start = std::mem::replace(&mut self.searched, text.len());
        let end = start + memchr::memrchr(b'\n', &text[start..])? + 1;
        Some((end, memchr::memchr_iter(b'\n', &text[start..end]).count() as u64))
    }
}
