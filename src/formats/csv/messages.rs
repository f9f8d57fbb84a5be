//! Records that come as messages, without a header.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::files::File;
use super::lex::{Kind, Lexer};
use super::{Dialect, FileChunk, Layout, Parser, parse};
use crate::error::{Error, Result};
use crate::formats::chunks::Chunk;
use crate::formats::messages::layout;
use crate::formats::walked::{Bad, Extract, Extracted, Flaw, Span};
use crate::formats::{ColumnPlan, Parser as _, lines};

pub(crate) struct Messages {
    parser: Parser,
    file: Arc<File>,
}

impl Messages {
    pub fn new(dialect: &Dialect, plans: &Arc<[ColumnPlan]>, schema: &SchemaRef) -> Self {
        let (dialect, width) = (Dialect { multiline: Some(true), ..dialect.clone() }, plans.len());
        let layout =
            Layout { dialect, width, widest: width, keeps_blank_rows: true, lenient: None };
        let file = File { layout, cells: (0..width).collect(), report: None };
        Self { parser: Parser::new(plans, schema), file: Arc::new(file) }
    }

    /// Why a message, with its line end, would not stay apart from the next as one record.
    fn flaw(&self, record: &[u8]) -> Option<Error> {
        memchr::memchr3(b'"', b'\r', b'\n', record).filter(|at| at + 1 < record.len())?;
        let mut lexer = Lexer::new(&self.file.layout.dialect);
        while let Some(cell) = lexer.next(record, true) {
            match cell.kind {
                Kind::Flawed(flaw) => return Some(parse::explain(flaw, 0, 0)),
                _ if cell.ends_record && lexer.at < record.len() => {
                    return Some(layout("the message has more than one record"));
                }
                _ => {}
            }
        }
        None
    }
}

impl Extract for Messages {
    type Note = ();

    /// The rows are only the good ones.
    fn extract(&mut self, text: &[u8], records: &[Span<()>]) -> Result<Extracted> {
        let bad = |start, error: Error| {
            let flaws = vec![Flaw(start, error.map_problems(Error::without_location))];
            Bad { row: None, texts: Vec::new(), flaws }
        };
        // For each line of the copy, the start of its message.
        let (mut copy, mut owners, mut rejected) = (Vec::new(), Vec::new(), Vec::new());
        for (span, ()) in records {
            let (start, record) = (copy.len(), &text[span.clone()]);
            copy.extend_from_slice(record.strip_suffix(b"\n").unwrap_or(record));
            copy.push(b'\n');
            if let Some(error) = self.flaw(&copy[start..]) {
                copy.truncate(start);
                rejected.push(bad(span.start, error));
            }
            owners.resize(owners.len() + lines::count(&copy[start..]) as usize, span.start);
        }
        let chunk = Chunk::of(copy, owners.len() as u64);
        let (mut chunk, mut numbers) =
            (FileChunk { chunk, file: Arc::clone(&self.file) }, Vec::new());
        let rows = self.parser.parse(&mut chunk, Some(&mut numbers), &mut |_, error| {
            rejected.push(bad(owners[error.location().map_or(0, |it| it.line as usize)], error));
            Ok(())
        })?;
        let starts = numbers.into_iter().map(|line| owners[line as usize]).collect();
        Ok(Extracted { taken: records.len(), rows, starts, bad: rejected })
    }
}
