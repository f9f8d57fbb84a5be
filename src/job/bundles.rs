//! Long lists of result files as blocks, which a checkpoint stores only once.
//!
//! A job is saved after each row of a loop, and its list grows at its end. So the list is cut as
//! its length is written in binary, and each file is stored again only when a bundle doubles.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch};

use crate::error::{Error, Result};
use crate::state::{Block, decode, encode};
use crate::step::{ResultFile, ResultFiles};

/// Fewer files than this stay in the manifest.
const SMALLEST: usize = 64;
const FIELD: &str = "files";

#[derive(Default)]
pub(super) struct Bundles {
    /// Those of the save before this one.
    earlier: Vec<Bundle>,
    current: Vec<Bundle>,
}

struct Bundle {
    list: ResultFiles,
    range: Range<usize>,
    block: Block,
}

impl Bundles {
    /// Lets go of those that the latest save had no use for.
    pub fn start_save(&mut self) {
        self.earlier = std::mem::take(&mut self.current);
    }

    /// The bundles of the first files, and the files after them.
    pub fn split(&mut self, list: &ResultFiles) -> Result<(Vec<Block>, Vec<ResultFile>)> {
        let (mut blocks, mut start) = (Vec::new(), 0);
        while list.len() - start >= SMALLEST {
            let end = start + (1 << (list.len() - start).ilog2());
            blocks.push(self.block(list, start..end)?);
            start = end;
        }
        Ok((blocks, list.range(start..list.len())))
    }

    fn block(&mut self, list: &ResultFiles, range: Range<usize>) -> Result<Block> {
        let is_it = |it: &&Bundle| it.range == range && it.list.starts_like(list);
        if let Some(bundle) = self.current.iter().find(is_it) {
            return Ok(bundle.block.clone());
        }
        let block = match self.earlier.iter().find(is_it) {
            Some(bundle) => bundle.block.clone(),
            None => pack(&list.range(range.clone()))?,
        };
        self.current.push(Bundle { list: list.clone(), range, block: block.clone() });
        Ok(block)
    }
}

fn pack(files: &[ResultFile]) -> Result<Block> {
    let mut bytes = Vec::new();
    encode(files, &mut bytes)?;
    let column: ArrayRef = Arc::new(LargeBinaryArray::from_iter_values([bytes]));
    Ok(Block::uncounted(RecordBatch::try_from_iter([(FIELD, column)])?))
}

/// The files of what [`Bundles::split`] gave.
pub(super) async fn join(blocks: &[Block], rest: Vec<ResultFile>) -> Result<ResultFiles> {
    let mut list = ResultFiles::default();
    for block in blocks {
        let rows = block.load().await?;
        let column = rows.column_by_name(FIELD).and_then(|it| it.as_binary_opt::<i64>());
        let bytes = column.and_then(|it| it.iter().next().flatten());
        let bytes = bytes.ok_or_else(|| Error::new("the saved result files are damaged"))?;
        list.extend(decode::<Vec<ResultFile>>(bytes)?);
    }
    list.extend(rest);
    Ok(list)
}
