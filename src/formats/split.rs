//! Dividing files between tasks.

use serde::{Deserialize, Serialize};

use super::{Format, Position, Source};
use crate::error::Result;

/// A file, or some of its records.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Split {
    /// The name of its [`Source`].
    pub file: String,
    pub from: Position,
    /// With `None`, to the end.
    pub until: Option<Position>,
}

/// What each of at least one task reads, in order: several small files, or a part of a large one.
/// Blocks.
pub(crate) fn divide<F: Format>(
    format: &mut F,
    sources: &[Source],
    size: u64,
) -> Result<Vec<Vec<Split>>> {
    let (mut tasks, mut filled) = (vec![Vec::new()], 0);
    for source in sources {
        let whole = source.size()?;
        // Finding the places in a text takes a pass over it, which a little too much is not worth.
        let cuts = match whole > size + size / 2 {
            true => format.cuts(source, whole.div_ceil(size))?,
            false => Vec::new(),
        };
        let each = whole / (cuts.len() as u64 + 1);
        let starts = [Position::default()].into_iter().chain(cuts.iter().copied());
        let ends = cuts.iter().copied().map(Some).chain([None]);
        for (from, until) in starts.zip(ends) {
            if filled > 0 && filled + each > size {
                tasks.push(Vec::new());
                filled = 0;
            }
            filled += each;
            let last = tasks.len() - 1;
            tasks[last].push(Split { file: source.name.to_string(), from, until });
        }
    }
    Ok(tasks)
}

/// Of the `places` in something of this `length`, those that cut it into about even `parts`.
pub(super) fn even_cuts(
    places: impl Iterator<Item = Result<Position>>,
    length: u64,
    parts: u64,
) -> Result<Vec<Position>> {
    let (each, mut cuts, mut part) = (length.div_ceil(parts).max(1), Vec::new(), 0);
    for place in places {
        let place = place?;
        if place.offset() < length && place.offset() / each > part {
            part = place.offset() / each;
            cuts.push(place);
        }
        if part + 1 >= parts {
            break;
        }
    }
    Ok(cuts)
}
