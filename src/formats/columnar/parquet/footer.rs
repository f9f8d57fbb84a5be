//! The end of a Parquet file, which says what it holds and where.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use twox_hash::XxHash3_64;

use super::{MAGIC, thrift};
use crate::error::{Error, Result};
use crate::formats::Ranges;
use crate::formats::columnar::values::{INT96, UUID, VARIANT};

const MOST_SIZE: u64 = 1 << 30;
/// A list or a map takes two levels.
const MOST_DEPTH: usize = 64;
/// Most footers are smaller, and so take one request.
const FIRST_READ: u64 = 32 << 10;

pub(super) struct Footer {
    pub metadata: ParquetMetaData,
    /// As it is decoded.
    pub schema: SchemaDescriptor,
    pub fields: Fields,
    /// The columns in the file that each field is made of.
    pub leaves: Vec<Range<usize>>,
    pub hash: u64,
}

impl Footer {
    /// Blocks.
    pub fn read(file: &Ranges, wants_extremes: bool) -> Result<Self> {
        let tail = file.read(file.len().saturating_sub(FIRST_READ)..file.len())?;
        let len = match tail.split_last_chunk() {
            Some((_, b"PARE")) => return Err(Error::new("it is encrypted")),
            Some((rest, end))
                if end == MAGIC
                    && let Some(len) = rest.last_chunk() =>
            {
                u64::from(u32::from_le_bytes(*len))
            }
            _ => {
                return Err(Error::new("it does not end with `PAR1`")
                    .help("it is of another format, cut short, or still being written"));
            }
        };
        let end = file.len() - 8;
        let bytes = match end.checked_sub(len) {
            None => return Err(Error::new("its footer is longer than the file")),
            _ if len > MOST_SIZE => return Err(Error::new("its footer is larger than 1 GiB")),
            _ if len + 8 <= FIRST_READ => tail.slice(tail.len() - 8 - len as usize..tail.len() - 8),
            Some(start) => file.read(start..end)?,
        };
        let (depth, paths) =
            thrift::schema_size(&bytes).ok_or_else(|| Error::new("its footer is corrupt"))?;
        if depth > MOST_DEPTH {
            return Err(Error::new(format!("its columns nest more than {MOST_DEPTH} levels deep")));
        }
        // The crate gives each column a copy of the names of the groups around it.
        if paths > (64 * len).max(1 << 20) {
            return Err(Error::new("the names of its nested columns are too long"));
        }
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(match wants_extremes {
                true => ParquetStatisticsPolicy::KeepAll,
                false => ParquetStatisticsPolicy::SkipAll,
            })
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
        let described = metadata.file_metadata();
        let stored = described.schema_descr();
        let schema = SchemaDescriptor::new(without_int96(&stored.root_schema_ptr())?);
        let natural = parquet_to_arrow_schema(&schema, described.key_value_metadata())?;
        let (mut next, mut leaves) = (0, Vec::new());
        let fields = natural.fields().iter().map(|field| {
            let (start, field) = (next, as_decoded(field, stored, &mut next));
            leaves.push(start..next);
            field
        });
        let fields = fields.collect();
        Ok(Self { metadata, schema, fields, leaves, hash: XxHash3_64::oneshot(&bytes) })
    }

    /// The statistics of a field, where they can be trusted. Those of floats leave NaN out, and the
    /// old kind was in an order that writers did not agree on.
    pub fn extremes(&self, position: usize) -> Option<[ArrayRef; 2]> {
        let (field, leaf) = (&self.fields[position], self.leaves[position].start);
        let (kind, groups) = (field.data_type(), self.metadata.row_groups());
        let is_ordered = kind.is_signed_integer()
            || kind.is_decimal()
            || matches!(kind, DataType::Date32 | DataType::Timestamp(..) | DataType::Utf8View);
        let mut stated = groups.iter().filter_map(|it| it.columns().get(leaf)?.statistics());
        if !is_ordered
            || stated.any(|it| it.is_min_max_deprecated() && it.min_bytes_opt().is_some())
        {
            return None;
        }
        let statistics = StatisticsConverter::from_column_index(leaf, field, &self.schema).ok()?;
        Some([statistics.row_group_mins(groups).ok()?, statistics.row_group_maxes(groups).ok()?])
    }
}

/// Has INT96 read as its 12 bytes, since each of Arrow's units would lose years or digits of it.
fn without_int96(node: &TypePtr) -> Result<TypePtr> {
    Ok(Arc::new(match &**node {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(without_int96).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { physical_type: Physical::INT96, basic_info, .. } => {
            let bytes = Type::primitive_type_builder(node.name(), Physical::FIXED_LEN_BYTE_ARRAY);
            bytes.with_length(12).with_repetition(basic_info.repetition()).build()?
        }
        Type::PrimitiveType { .. } => return Ok(Arc::clone(node)),
    }))
}

/// The field with views for strings and bytes, and with marks for what Arrow's types leave out.
/// `next` is its first column in the file, and becomes that of the field after it.
fn as_decoded(field: &Field, stored: &SchemaDescriptor, next: &mut usize) -> FieldRef {
    use DataType as Arrow;
    let (first, mut extension) = (*next, None);
    let mut child = |child: &FieldRef| as_decoded(child, stored, next);
    let data_type = match field.data_type() {
        Arrow::Dictionary(_, values) => {
            return child(&field.clone().with_data_type((**values).clone()).into());
        }
        Arrow::List(item)
        | Arrow::LargeList(item)
        | Arrow::ListView(item)
        | Arrow::LargeListView(item)
        | Arrow::FixedSizeList(item, _) => Arrow::LargeList(child(item)),
        Arrow::Map(entry, is_sorted) => Arrow::Map(child(entry), *is_sorted),
        Arrow::Struct(fields) => {
            let fields = fields.iter().map(child).collect();
            let root = stored.get_column_root(first).get_basic_info().logical_type_ref();
            extension = matches!(root, Some(LogicalType::Variant(_))).then_some(VARIANT);
            Arrow::Struct(fields)
        }
        leaf => {
            let column = stored.column(first);
            *next += 1;
            extension = match (column.physical_type(), column.logical_type_ref()) {
                (Physical::INT96, _) => Some(INT96),
                (_, Some(LogicalType::Uuid)) => Some(UUID),
                _ => None,
            };
            match leaf {
                Arrow::Utf8 | Arrow::LargeUtf8 => Arrow::Utf8View,
                Arrow::Binary if column.converted_type() == ConvertedType::ENUM => Arrow::Utf8View,
                Arrow::Binary | Arrow::LargeBinary => Arrow::BinaryView,
                other => other.clone(),
            }
        }
    };
    let mut field = field.clone().with_data_type(data_type);
    if let Some(name) = extension {
        field.metadata_mut().insert("ARROW:extension:name".to_owned(), name.to_owned());
    }
    field.into()
}
