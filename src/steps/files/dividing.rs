//! A reader whose files are divided between tasks.

use std::sync::Arc;

use super::opening::Opening;
use super::reading::ReadStage;
use crate::error::Result;
use crate::formats::{self, Files, Format, Source, Split};
use crate::step::{Divisible, Stage};

pub(super) struct Dividing<F> {
    pub opening: Opening,
    pub format: F,
    pub sources: Arc<[Source]>,
    pub assumptions: Arc<[String]>,
}

impl<F: Format> Divisible for Dividing<F> {
    fn size(&self) -> Result<u64> {
        self.sources.iter().map(Source::size).sum()
    }

    fn divide(&self, size: u64) -> Result<Vec<Vec<Split>>> {
        formats::divide(&mut self.format.clone(), &self.sources, size)
    }

    fn stage(&self, splits: Vec<Split>) -> Stage {
        let source = Source::by_name(&self.sources);
        let splits = Vec::from_iter(splits.into_iter().map(|it| (source(&it.file), it)));
        let (opening, format) = (self.opening.clone(), self.format.clone());
        let assumptions = Arc::clone(&self.assumptions);
        Stage::of(move || {
            let mut files = Files::new(format.clone(), false);
            splits
                .iter()
                .for_each(|(source, it)| files.add_up_to(source.clone(), it.from, it.until));
            ReadStage::of_just(&opening, files, &assumptions)
        })
    }
}
