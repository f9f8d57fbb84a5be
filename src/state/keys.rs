//! Numbers distinct keys from zero, in the order in which they first come.
//!
//! Every key of one table is the same few 64-bit words, whatever its types: short texts are held
//! inline, as Arrow's views hold them, and long ones are replaced by the view of their one stored
//! copy. So hashing and comparing a key never follows a pointer.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, GenericByteViewArray,
    MAX_INLINE_VIEW_LEN, NullArray, PrimitiveArray, StringViewArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, ByteViewType, Date32Type, Decimal128Type, FieldRef, Float64Type, Int64Type,
    TimestampMicrosecondType,
};

use super::index::{self, Index};
use super::order::canonical_number;
use super::texts::Texts;
use crate::error::{Error, Result};
use crate::row::Type;

pub(crate) struct KeyTable {
    layout: Layout,
    index: Index,
    texts: Texts,
}

/// A key is the words of each field, then one bit for each field that is null.
#[derive(Clone)]
struct Layout {
    /// Each field's type and first word.
    fields: Vec<(Type, usize)>,
    nulls: usize,
    width: usize,
}

impl KeyTable {
    /// What [`Self::find`] gives for a key that is not in the table.
    pub const ABSENT: usize = index::ABSENT;

    /// The fields must come from a schema that has been bound, and so have one of our types.
    pub fn new(fields: &[FieldRef]) -> Self {
        let mut layout = Layout { fields: Vec::new(), nulls: 0, width: 0 };
        for field in fields {
            let kind = Type::of(field.data_type()).unwrap_or(Type::Null);
            layout.fields.push((kind, layout.nulls));
            layout.nulls += if matches!(kind, Type::String | Type::Binary | Type::Decimal { .. }) {
                2
            } else {
                1
            };
        }
        layout.width = layout.nulls + fields.len().div_ceil(64).max(1);
        Self { index: Index::new(layout.width), layout, texts: Texts::new() }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// What to reserve for it: the next batch may double its buffers before it can be stopped.
    pub fn size_when_grown(&self) -> usize {
        2 * (self.index.size() + self.texts.size())
    }

    /// The number of each row's key; new keys are added. Nulls are equal to each other.
    pub fn insert(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<usize>> {
        if self.len() + rows > i32::MAX as usize {
            return Err(Error::new("a table cannot hold over two billion keys")
                .help("lower the memory limit"));
        }
        if columns.is_empty() && self.len() == 1 {
            return Ok(vec![0; rows]);
        }
        let keys = self.layout.encode(columns, rows, |texts| self.texts.insert(texts));
        Ok(self.index.insert(&keys))
    }

    /// The number of each row's key, or [`Self::ABSENT`].
    pub fn find(&self, columns: &[ArrayRef], rows: usize) -> Vec<usize> {
        let keys = self.layout.encode(columns, rows, |texts| self.texts.find(texts));
        self.index.find(&keys)
    }

    /// The keys in the order of their numbers.
    pub fn into_columns(self) -> Result<Vec<ArrayRef>> {
        let buffers = self.texts.into_buffers();
        let keys = || self.index.keys();
        let columns = self.layout.fields.iter().enumerate().map(|(field, &(kind, word))| {
            let (null_word, null_bit) = self.layout.null_bit(field);
            let nulls: NullBuffer = keys().map(|key| key[null_word] & null_bit == 0).collect();
            let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
            let one = keys().map(|key| key[word]);
            let two = keys().map(|key| u128::from(key[word]) | u128::from(key[word + 1]) << 64);
            Ok(match kind {
                Type::String => {
                    Arc::new(StringViewArray::try_new(two.collect(), buffers.clone(), nulls)?)
                        as ArrayRef
                }
                Type::Binary => {
                    Arc::new(BinaryViewArray::try_new(two.collect(), buffers.clone(), nulls)?)
                }
                Type::Decimal { .. } => {
                    primitive::<Decimal128Type>(kind, two.map(|it| it as i128), nulls)
                }
                Type::Integer => primitive::<Int64Type>(kind, one.map(|it| it as i64), nulls),
                Type::Timestamp => {
                    primitive::<TimestampMicrosecondType>(kind, one.map(|it| it as i64), nulls)
                }
                Type::Date => primitive::<Date32Type>(kind, one.map(|it| it as i32), nulls),
                Type::Number => primitive::<Float64Type>(kind, one.map(f64::from_bits), nulls),
                Type::Boolean => {
                    Arc::new(BooleanArray::new(one.map(|it| it != 0).collect(), nulls))
                }
                Type::Null => Arc::new(NullArray::new(one.len())),
            })
        });
        columns.collect()
    }
}

fn primitive<T: ArrowPrimitiveType>(
    kind: Type,
    values: impl Iterator<Item = T::Native>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.collect(), nulls).with_data_type(kind.data_type()))
}

impl Layout {
    fn null_bit(&self, field: usize) -> (usize, u64) {
        (self.nulls + field / 64, 1 << (field % 64))
    }

    /// `stored` gives the views that stand for long texts.
    fn encode(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        mut stored: impl FnMut(&[&[u8]]) -> Vec<u128>,
    ) -> Vec<u64> {
        let mut words = vec![0; rows * self.width];
        for (field, (column, &(kind, word))) in columns.iter().zip(&self.fields).enumerate() {
            let keys = words.chunks_exact_mut(self.width).map(|key| &mut key[word..]);
            match kind {
                Type::String => {
                    put_two(keys, views(column.as_string_view(), &mut stored).iter().copied())
                }
                Type::Binary => {
                    put_two(keys, views(column.as_binary_view(), &mut stored).iter().copied())
                }
                Type::Decimal { .. } => {
                    put_two(keys, values::<Decimal128Type>(column).map(|it| it as u128))
                }
                Type::Integer => put_one(keys, values::<Int64Type>(column).map(|it| it as u64)),
                Type::Timestamp => {
                    put_one(keys, values::<TimestampMicrosecondType>(column).map(|it| it as u64))
                }
                Type::Date => put_one(keys, values::<Date32Type>(column).map(|it| it as u64)),
                Type::Number => put_one(
                    keys,
                    values::<Float64Type>(column).map(|it| canonical_number(it).to_bits()),
                ),
                Type::Boolean => put_one(keys, column.as_boolean().values().iter().map(u64::from)),
                Type::Null => {}
            }
            if let Some(nulls) = column.logical_nulls() {
                let (null_word, null_bit) = self.null_bit(field);
                let end = self.fields.get(field + 1).map_or(self.nulls, |next| next.1);
                for row in (!nulls.inner()).set_indices() {
                    let key = &mut words[row * self.width..];
                    key[word..end].fill(0);
                    key[null_word] |= null_bit;
                }
            }
        }
        words
    }
}

fn values<T: ArrowPrimitiveType>(column: &ArrayRef) -> impl Iterator<Item = T::Native> {
    column.as_primitive::<T>().values().iter().copied()
}

fn views<T: ByteViewType>(
    column: &GenericByteViewArray<T>,
    stored: impl FnOnce(&[&[u8]]) -> Vec<u128>,
) -> Cow<'_, [u128]> {
    let mut views = Cow::Borrowed(&column.views()[..]);
    if !column.data_buffers().is_empty() {
        let is_long =
            BooleanBuffer::collect_bool(views.len(), |row| views[row] as u32 > MAX_INLINE_VIEW_LEN);
        let rows = Vec::from_iter(is_long.set_indices().filter(|row| column.is_valid(*row)));
        let texts: Vec<&[u8]> = rows.iter().map(|row| column.value(*row).as_ref()).collect();
        let views = views.to_mut();
        rows.into_iter().zip(stored(&texts)).for_each(|(row, view)| views[row] = view);
    }
    views
}

fn put_one<'a>(keys: impl Iterator<Item = &'a mut [u64]>, values: impl Iterator<Item = u64>) {
    keys.zip(values).for_each(|(key, value)| key[0] = value);
}

fn put_two<'a>(keys: impl Iterator<Item = &'a mut [u64]>, values: impl Iterator<Item = u128>) {
    keys.zip(values)
        .for_each(|(key, value)| key[..2].copy_from_slice(&[value as u64, (value >> 64) as u64]));
}
