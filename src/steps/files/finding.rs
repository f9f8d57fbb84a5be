//! From a reader's paths to its files. The methods block.

use crate::error::{Error, Result};
use crate::formats::{Buckets, Compression, Source, Streams};
use crate::step::Binder;

#[derive(Clone)]
pub(in crate::steps) struct Finder {
    pub buckets: Buckets,
    pub streams: Streams,
    pub is_literal: bool,
    pub is_required: bool,
    /// It takes the place of what a name says.
    pub compression: Option<Compression>,
}

impl Finder {
    /// For paths that each name one file, which must be there.
    pub fn new(binder: &Binder) -> Self {
        let (buckets, streams) = (super::buckets(binder), binder.surroundings.streams.clone());
        Self { buckets, streams, is_literal: true, is_required: true, compression: None }
    }

    pub fn find(&self, path: &str) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        let (outer, inner) = Source::find(path, self.is_literal, &self.buckets, &self.streams)?;
        for source in outer {
            if self.is_required || source.exists()? {
                sources.extend(source.unpacked(self.compression, inner)?);
            }
        }
        Ok(sources)
    }

    /// Like [`find`](Self::find), where finding none is an error if files are required.
    pub fn find_some(&self, path: &str) -> Result<Vec<Source>> {
        let sources = self.find(path)?;
        if sources.is_empty() && self.is_required {
            let advice = (!path.contains("://")).then_some("paths start at the current folder");
            return Err(advice
                .into_iter()
                .fold(Error::new(format!("no file matches `{path}`")), Error::help));
        }
        Ok(sources)
    }
}
