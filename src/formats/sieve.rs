//! Picks and joins the lines of a text, before it is read as records.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use super::chunks::Chunker;
use super::fixed::WholeLines;
use super::position::Trail;
use super::{Visit, lines};

/// Which lines are records. The rules apply in the order of these fields.
#[derive(Debug)]
pub(crate) struct Sieve {
    pub skip: u64,
    /// Otherwise empty lines count for nothing, and each line that is dropped leaves one, so that
    /// the others keep their numbers.
    pub keeps_empty: bool,
    /// None of these three applies to the first header.
    pub until: Vec<Needle>,
    pub drop: Vec<Needle>,
    pub keep: Vec<Needle>,
    pub header: u64,
    /// The records between each header and footer, if those are repeated.
    pub page: Option<u64>,
    pub footer: u64,
    /// The lines in a record; at least 1.
    pub join: u64,
}

/// A text to look for in a line.
#[derive(Debug)]
pub(crate) struct Needle {
    pub text: String,
    /// The characters before it. There, its letter case does not matter.
    pub at: Option<usize>,
}

/// What is left of a text.
pub(super) struct Sieved {
    sieve: Arc<Sieve>,
    /// `None` once there is nothing more to read.
    chunker: Option<Chunker>,
    /// The lines that have been read, and those of them that count.
    read: u64,
    counted: u64,
    /// Lines that may yet be the footer, with their numbers.
    held: VecDeque<(u64, Vec<u8>)>,
    /// The lines that have been put, and those of them in the last record, if that is not whole.
    put: u64,
    joined: u64,
    out: VecDeque<u8>,
}

impl Needle {
    fn is_in(&self, line: &str) -> bool {
        let Some(at) = self.at else { return line.contains(&self.text) };
        let mut rest = line.chars().skip(at);
        let is_next =
            |it: char| rest.next().is_some_and(|own| own.to_lowercase().eq(it.to_lowercase()));
        self.text.chars().all(is_next)
    }
}

impl Sieved {
    pub fn new(sieve: &Arc<Sieve>, text: Box<dyn Read + Send>, name: &Arc<str>) -> Self {
        let chunker = Some(Chunker::new(text, Trail::default(), name, &Visit::default()));
        let (read, counted, held, put, joined, out) = Default::default();
        Self { sieve: Arc::clone(sieve), chunker, read, counted, held, put, joined, out }
    }

    /// Returns whether to go on.
    fn take(&mut self, sieve: &Sieve, line: &[u8]) -> bool {
        self.read += 1;
        if self.read <= sieve.skip || line.is_empty() && !sieve.keeps_empty {
            return true;
        }
        if self.counted >= sieve.header {
            let text = String::from_utf8_lossy(line);
            let has = |needles: &[Needle]| needles.iter().any(|it| it.is_in(&text));
            if has(&sieve.until) {
                return false;
            }
            if has(&sieve.drop) || !sieve.keep.is_empty() && !has(&sieve.keep) {
                return true;
            }
        }
        let (before, Sieve { header, footer, join, .. }) = (self.counted, sieve);
        self.counted += 1;
        match sieve.page.map(|records| header + records * join) {
            Some(end) if (*header..end).contains(&(before % (end + footer))) => {
                self.put(self.read, line)
            }
            None if before >= *header => {
                self.held.push_back((self.read, line.to_vec()));
                if self.held.len() as u64 > *footer
                    && let Some((number, line)) = self.held.pop_front()
                {
                    self.put(number, &line);
                }
            }
            _ => {}
        }
        true
    }

    fn put(&mut self, number: u64, line: &[u8]) {
        while self.joined == 0 && !self.sieve.keeps_empty && self.put + 1 < number {
            self.end_line();
        }
        self.out.extend(line);
        self.joined = (self.joined + 1) % self.sieve.join;
        if self.joined == 0 {
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        self.out.push_back(b'\n');
        self.put += 1;
    }
}

impl Read for Sieved {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let sieve = Arc::clone(&self.sieve);
        while self.out.is_empty()
            && let Some(chunker) = &mut self.chunker
        {
            let chunk = chunker.next(WholeLines).map_err(io::Error::other)?;
            let take = |(line, _)| self.take(&sieve, line);
            if !chunk.as_ref().is_some_and(|it| lines::split(it.text()).all(take)) {
                self.chunker = None;
            }
        }
        self.out.read(to)
    }
}
