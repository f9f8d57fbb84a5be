//! The types of a file's columns, from its first chunks.

use arrow::datatypes::FieldRef;

use super::FileChunk;
use super::files::Lines;
use super::split::Splitter;
use crate::row::infer::Inference;
use crate::row::{Type, format, types};

#[derive(Clone, Default)]
struct Evidence {
    inference: Inference,
    /// The value that made the column a string, and its place.
    doubt: Option<String>,
}

/// A field for each column, of its declared type if it has one. `is_all` says whether `chunks`
/// are the whole input.
pub(crate) fn infer(
    columns: &[(String, Option<Type>)],
    chunks: &[FileChunk],
    is_all: bool,
) -> Vec<FieldRef> {
    let mut evidence = vec![Evidence::default(); columns.len()];
    let mut splitter = Splitter::default();
    for chunk in chunks {
        let table = splitter.split(&chunk.chunk, chunk.file.dialect, columns.len());
        for (evidence, &offset) in evidence.iter_mut().zip(&chunk.file.cells) {
            for cell in table.rows.iter().map(|first| *first as usize + offset) {
                let text = table.bare(cell, offset + 1 == columns.len());
                evidence.inference.observe(text);
                if evidence.inference.kind() == Type::String {
                    evidence.doubt.get_or_insert_with(|| {
                        let place = Lines::new(chunk).locate(table.offset(cell));
                        format!(
                            "{place} has {}",
                            format::quoted(&String::from_utf8_lossy(text.bytes()))
                        )
                    });
                    break;
                }
            }
        }
    }
    let field = |((name, declared), evidence): (&(String, Option<Type>), Evidence)| match (
        *declared,
        evidence.inference.kind(),
        evidence.doubt,
    ) {
        (Some(kind), ..) => evidence.inference.field(name, kind),
        (None, Type::Null, _) if !is_all => {
            types::with_doubt(&Type::String.field(name), "it is empty in the first rows".into())
        }
        (None, Type::String, Some(doubt)) => types::with_doubt(&Type::String.field(name), doubt),
        (None, kind, _) => evidence.inference.field(name, kind),
    };
    columns.iter().zip(evidence).map(field).collect()
}
