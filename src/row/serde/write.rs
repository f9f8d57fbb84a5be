//! Serde values as a batch.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::ser::{Impossible, Serialize, SerializeStruct, Serializer};

use super::Layout;
use crate::error::{Error, Result};
use crate::row::{BatchBuilder, Type, Value};

/// One row for each value.
pub(crate) fn write<T: Serialize>(values: &[T], layout: &Layout) -> Result<RecordBatch> {
    let builder = BatchBuilder::new(Arc::clone(&layout.schema), values.len())?;
    let mut writer = Writer { builder, layout, position: 0 };
    for value in values {
        writer.position = 0;
        if layout.is_struct { value.serialize(&mut writer) } else { writer.field(value) }?;
        writer.builder.end_row();
    }
    writer.builder.finish()
}

struct Writer<'a> {
    builder: BatchBuilder,
    layout: &'a Layout,
    /// The field being written.
    position: usize,
}

impl Writer<'_> {
    fn field<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        if self.layout.asked[self.position].kind.is_some() {
            return value.serialize(self);
        }
        match serde_json::to_value(value).map_err(Error::caused_by)? {
            serde_json::Value::Null => Ok(()),
            serde_json::Value::String(text) => self.put(text),
            json => self.put(json.to_string()),
        }
    }

    fn put<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<()> {
        self.builder.push(self.position, &value.into())
    }
}

macro_rules! put {
    ($($method:ident($kind:ty) |$value:ident| $converted:expr;)*) => {$(
        fn $method(self, $value: $kind) -> Result<()> {
            self.put($converted)
        }
    )*};
}

macro_rules! mismatched {
    ($($method:ident($($kind:ty),*) -> $returned:ty;)*) => {$(
        fn $method(self, $(_: $kind),*) -> Result<$returned> {
            Err(mismatch())
        }
    )*};
}

fn mismatch() -> Error {
    Error::new("the type serializes to another shape than it deserializes from")
}

/// An integer that is too large goes on as text, which the builder then refuses by its value.
fn wide<T: TryInto<i64> + ToString + Copy>(value: T) -> Value<'static> {
    value.try_into().map_or_else(|_| value.to_string().into(), Value::Integer)
}

type Never = Impossible<(), Error>;

impl Serializer for &mut Writer<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Self;
    type SerializeStructVariant = Never;

    put! {
        serialize_bool(bool) |value| value;
        serialize_i8(i8) |value| i64::from(value);
        serialize_i16(i16) |value| i64::from(value);
        serialize_i32(i32) |value| value;
        serialize_i64(i64) |value| value;
        serialize_i128(i128) |value| wide(value);
        serialize_u8(u8) |value| i64::from(value);
        serialize_u16(u16) |value| i64::from(value);
        serialize_u32(u32) |value| value;
        serialize_u64(u64) |value| wide(value);
        serialize_u128(u128) |value| wide(value);
        // Widened as text, so that 0.1 does not become 0.10000000149011612.
        serialize_f32(f32) |value| zmij::Buffer::new().format(value);
        serialize_f64(f64) |value| value;
        serialize_char(char) |value| value.to_string();
        serialize_bytes(&[u8]) |value| value;
    }

    mismatched! {
        serialize_seq(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(&'static str, usize) -> Never;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Never;
    }

    fn serialize_str(self, text: &str) -> Result<()> {
        // chrono's clock has nanoseconds, and a timestamp does not.
        if self.layout.asked[self.position].kind == Some(Type::Timestamp)
            && let Some((whole, rest)) = text.split_once('.')
            && let digits @ 7.. = rest.bytes().take_while(u8::is_ascii_digit).count()
        {
            return self.put(format!("{whole}.{}{}", &rest[..6], &rest[digits..]));
        }
        self.put(text)
    }

    fn serialize_none(self) -> Result<()> {
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<()> {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<()> {
        Ok(())
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, name: &'static str) -> Result<()> {
        self.put(name)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, _: &str, _: &T) -> Result<()>
    where
        T: Serialize + ?Sized,
    {
        Err(mismatch())
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        Ok(self)
    }
}

impl SerializeStruct for &mut Writer<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        let fields = self.layout.schema.fields();
        if fields.get(self.position).is_none_or(|expected| expected.name() != name) {
            self.position = fields.find(name).ok_or_else(|| mismatch().in_field(name))?.0;
        }
        self.field(value).map_err(|error| error.in_field(name))?;
        self.position += 1;
        Ok(())
    }

    fn end(self) -> Result<()> {
        Ok(())
    }
}
