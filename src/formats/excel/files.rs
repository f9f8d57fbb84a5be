//! Reads the chosen sheets of a workbook as chunks of one table.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse, FusedFuture};
use tokio::sync::mpsc;
use twox_hash::XxHash3_64;

use super::area::Area;
use super::book::Book;
use super::cell::Cell;
use super::rows::Rows;
use super::selection::Selection;
use super::table::Table;
use crate::error::{Error, Result};
use crate::formats::header::Headers;
use crate::formats::totals::{self, Amount, Sums};
use crate::formats::{self, Format, Position, Records, Source, Visit};
use crate::sync::Lock;

/// A workbook that is open, and its fingerprint.
type Spare = Arc<Mutex<Option<(u64, Book)>>>;

#[derive(Clone)]
pub(crate) struct Excel {
    pub headers: Headers,
    /// Opening a workbook can be most of the work, so the sample leaves its last one to the run.
    pub is_sampling: bool,
    spare: Spare,
    selection: Arc<Selection>,
    /// The texts and errors that mean null.
    nulls: Arc<[String]>,
}

pub(crate) struct Chunk {
    pub(super) table: Arc<Table>,
    pub(super) block: Rows,
}

pub(crate) struct Reader {
    file: Arc<str>,
    area: Option<Area>,
    nulls: Arc<[String]>,
    headers: Headers,
    /// calamine's cells borrow their workbook, and a future can hold both. It waits for nothing but
    /// room in `blocks`, so the reader polls it itself.
    gathering: Fuse<BoxFuture<'static, Result<()>>>,
    blocks: mpsc::Receiver<Rows>,
    /// The current sheet, and its table.
    sheet: Option<(Arc<str>, Arc<Table>)>,
    /// Of the rows of that sheet so far.
    sums: Sums,
    /// Read when the file was opened.
    first: Option<Chunk>,
    /// Where an earlier run has stopped.
    start: Position,
    /// How many rows of data have been seen.
    count: u64,
}

/// Leaves its workbook as the spare, if it is given one.
struct Loan {
    book: Option<(u64, Book)>,
    spare: Option<Spare>,
}

impl Excel {
    pub fn new(selection: Selection, headers: Headers, nulls: Vec<String>) -> Self {
        let (selection, nulls) = (Arc::new(selection), nulls.into());
        Self { headers, is_sampling: true, spare: Arc::default(), selection, nulls }
    }
}

impl Format for Excel {
    type Chunk = Chunk;
    type Reader = Reader;

    fn open(&mut self, source: &Source, from: Position, visit: &Visit) -> Result<Reader> {
        let (mut bytes, file) = (source.seekable()?, Arc::clone(&source.name));
        let seed =
            Position::fingerprint(&mut bytes).map_err(|why| Error::io("read", &file, why))?;
        let identity = format!("{file}!{}", self.selection.wording());
        let fingerprint = XxHash3_64::oneshot_with_seed(seed, identity.as_bytes());
        let start = from.confirmed(source, fingerprint, visit.is_saved)?;

        let spare = self.spare.locked().take_if(|(other, _)| *other == fingerprint);
        let mut loan =
            Loan { book: spare, spare: self.is_sampling.then(|| Arc::clone(&self.spare)) };
        let (selection, (sender, blocks)) = (Arc::clone(&self.selection), mpsc::channel(1));
        let reported = visit.reports.then(|| Arc::clone(&file));
        let gathering = async move {
            if from.is_end {
                return Ok(());
            }
            let (_, book) = match &mut loan.book {
                Some(book) => book,
                none => none.insert((fingerprint, Book::open(bytes)?)),
            };
            gather(book, &selection, reported.as_deref(), &sender).await
        };
        let mut reader = Reader {
            file,
            area: self.selection.area,
            nulls: Arc::clone(&self.nulls),
            headers: self.headers.clone(),
            gathering: gathering.boxed().fuse(),
            blocks,
            sheet: None,
            sums: Sums::default(),
            first: None,
            start,
            count: 0,
        };
        reader.first = reader.next_chunk()?;
        self.headers = reader.headers.clone();
        Ok(reader)
    }
}

/// `file` is given if the user is to be told of doubts. Blocks.
async fn gather(
    book: &mut Book,
    selection: &Selection,
    file: Option<&str>,
    to: &mpsc::Sender<Rows>,
) -> Result<()> {
    let (area, put) = (selection.area.unwrap_or(Area::ALL), |block| to.send(block).map(drop));
    for sheet in selection.sheets(book, file)? {
        put(Rows::gather(sheet.as_str().into(), book.cells(&sheet)?, area, put).await?).await;
    }
    Ok(())
}

impl Reader {
    fn next_block(&mut self) -> Result<Option<Rows>> {
        if self.blocks.is_empty() && !self.gathering.is_terminated() {
            let ended = tokio::task::unconstrained(&mut self.gathering).now_or_never();
            ended.transpose().map_err(|it| it.prefixed(format!("cannot read {}", self.file)))?;
        }
        Ok(self.blocks.try_recv().ok())
    }

    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        while let Some(mut block) = self.next_block()? {
            if self.sheet.as_ref().is_none_or(|(sheet, _)| *sheet != block.sheet) {
                let table = Table::find(&self.file, &mut block, self.area, &mut self.headers)?;
                self.sheet = table.map(|table| (Arc::clone(&block.sheet), Arc::new(table)));
                self.sums = Sums::default();
            }
            let Some((_, table)) = self.sheet.clone() else { continue };
            if !self.nulls.is_empty() {
                block.drop_nulls(&self.nulls);
            }
            if !self.headers.keeps_totals {
                self.cut_totals(&table, &mut block);
            }
            let rows = block.rows.len() as u64;
            block.rows.drain(..self.start.offset().saturating_sub(self.count).min(rows) as usize);
            self.count += rows;
            if !block.rows.is_empty() {
                return Ok(Some(Chunk { table, block }));
            }
        }
        Ok(None)
    }

    /// Adds up a block's rows, and takes off a last one that has the sums.
    fn cut_totals(&mut self, table: &Table, block: &mut Rows) {
        // A row at which `range` ends is wanted.
        let line = block.totals().filter(|line| *line <= self.area.unwrap_or(Area::ALL).last.row);
        let (rows, last) = block.rows.split_at(block.rows.len() - usize::from(line.is_some()));
        let numbers = |(_, cells): &(u32, Range<usize>)| {
            block.cells[cells.clone()].iter().filter_map(|(column, cell)| match cell {
                Cell::Number(number, _) => Some((table.offset(*column)?, Amount::from(*number))),
                _ => None,
            })
        };
        rows.iter().for_each(|row| self.sums.add(numbers(row)));
        let Some(line) = line.map(u64::from) else { return };
        if self.sums.are_in(numbers(&last[0])) {
            self.headers.warn_once(totals::skipped(&table.name, line));
            block.rows.pop();
        } else {
            self.headers.warn_once(totals::doubted(&table.name, line));
        }
    }
}

impl formats::Reader for Reader {
    type Chunk = Chunk;

    fn next(&mut self) -> Result<Option<Chunk>> {
        self.first.take().map_or_else(|| self.next_chunk(), |first| Ok(Some(first)))
    }

    fn position(&self) -> Position {
        self.start.at(self.count)
    }
}

impl Records for Chunk {
    fn size(&self) -> usize {
        self.block.size()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(spare) = &self.spare {
            *spare.locked() = self.book.take();
        }
    }
}
