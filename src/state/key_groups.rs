//! Which copy of a step a key belongs to.
//!
//! A key is hashed into one of [`KEY_GROUPS`] groups, and each copy owns a range of them. The
//! hash depends only on the key's values, not on the process or the machine.

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use twox_hash::XxHash3_64;

use super::canonical_number;
use crate::error::Result;
use crate::row::format::{Cells, Column};
use crate::row::{convert, types};

/// Also the most copies that a step can have.
pub(crate) const KEY_GROUPS: usize = 1024;

/// The copy that owns the keys with this hash.
pub(crate) fn owner(hash: u64, copies: usize) -> u32 {
    ((hash % KEY_GROUPS as u64) as usize * copies / KEY_GROUPS) as u32
}

/// The hash of each row's key.
pub(crate) fn hashes(batch: &RecordBatch, keys: &[FieldRef]) -> Result<Vec<u64>> {
    let mut hashes = vec![0; batch.num_rows()];
    for key in keys {
        let array = batch.column(types::position(batch.schema_ref(), key.name())?);
        let array = convert::cast(array, key.data_type())?;
        let column = Column::new(key, &array)?;
        for (row, hash) in hashes.iter_mut().enumerate().filter(|(row, _)| !column.is_null(*row)) {
            let mix = |bytes: &[u8]| XxHash3_64::oneshot_with_seed(*hash, bytes);
            *hash = match column.cells {
                Cells::String(values) => mix(values.value(row).as_bytes()),
                Cells::Binary(values) => mix(values.value(row)),
                Cells::Integer(values) | Cells::Timestamp(values) => {
                    mix(&values[row].to_le_bytes())
                }
                Cells::Number { values, .. } => mix(&canonical_number(values[row]).to_le_bytes()),
                Cells::Decimal { values, .. } => mix(&values[row].to_le_bytes()),
                Cells::Date(values) => mix(&values[row].to_le_bytes()),
                Cells::Boolean(values) => mix(&[values.value(row).into()]),
                Cells::Null => *hash,
            };
        }
    }
    Ok(hashes)
}
