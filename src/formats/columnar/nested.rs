//! Lists, structs and maps as JSON text.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{ArrowNativeType, DataType, Field, FieldRef};

use super::values::Values;
use crate::error::Result;
use crate::row::convert::cast;

/// The fields that a type is made of.
pub(super) fn children(data_type: &DataType) -> Vec<&FieldRef> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => vec![item],
        DataType::Struct(fields) => fields.iter().collect(),
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        DataType::RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}

/// The JSON of each value that is not null.
pub(super) fn json(values: &Values) -> Result<StringViewArray> {
    let Values { array, field } = values;
    match (array.data_type(), &children(field.data_type())[..]) {
        (DataType::Struct(_), fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members = members.map(|(field, array)| json(&Values::new(field, array)?));
            let members = members.collect::<Result<Vec<_>>>()?;
            values.write(|row, to| {
                enclose(*b"{}", 0..members.len(), to, |at, to| {
                    string(fields[at].name(), to);
                    to.push(b':');
                    put(&members[at], row, to);
                });
            })
        }
        (DataType::Map(..), [entry]) if let [key, value] = children(entry.data_type())[..] => {
            let map = array.as_map();
            let keys = items(key, map.keys(), map.offsets())?.texts(b'T')?;
            let members = json(&items(value, map.values(), map.offsets())?)?;
            values.write(|row, to| {
                enclose(*b"{}", range(map.offsets(), row), to, |at, to| {
                    string(keys.value(at), to);
                    to.push(b':');
                    put(&members, at, to);
                });
            })
        }
        (other, [item]) => {
            let lists = cast(array, &DataType::LargeList(FieldRef::clone(children(other)[0])))?;
            let lists = lists.as_list::<i64>();
            let items = json(&items(item, lists.values(), lists.offsets())?)?;
            values.write(|row, to| {
                enclose(*b"[]", range(lists.offsets(), row), to, |at, to| put(&items, at, to));
            })
        }
        (scalar, _) => {
            let (texts, is_bare) =
                (values.texts(b'T')?, scalar.is_numeric() || *scalar == DataType::Boolean);
            values.write(|row, to| match texts.value(row) {
                text @ ("NaN" | "inf" | "-inf") => string(text, to),
                text if is_bare => to.extend_from_slice(text.as_bytes()),
                text => string(text, to),
            })
        }
    }
}

/// The part of `all` that the lists with these offsets hold.
fn items(field: &Field, all: &ArrayRef, offsets: &[impl ArrowNativeType]) -> Result<Values> {
    let [start, end] = [0, offsets.len() - 1].map(|at| offsets[at].as_usize());
    Values::new(field, &all.slice(start, end - start))
}

/// Where a row's list is among the [`items`].
fn range(offsets: &[impl ArrowNativeType], row: usize) -> Range<usize> {
    let [first, start, end] = [0, row, row + 1].map(|at| offsets[at].as_usize());
    start - first..end - first
}

fn enclose(
    [open, close]: [u8; 2],
    members: Range<usize>,
    to: &mut Vec<u8>,
    put: impl Fn(usize, &mut Vec<u8>),
) {
    to.push(open);
    for at in members.clone() {
        to.extend((at > members.start).then_some(b','));
        put(at, to);
    }
    to.push(close);
}

fn put(json: &StringViewArray, at: usize, to: &mut Vec<u8>) {
    to.extend_from_slice(if json.is_null(at) { b"null" } else { json.value(at).as_bytes() });
}

fn string(text: &str, to: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    drop(serde_json::to_writer(to, text));
}
