//! Java's hash codes, by which Kettle deals rows out to partitions.

use super::{Any, Function, Nullable};
use crate::row::{Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[Function::new("kettle_hash", &["value"], |call| {
    let of_null = match call.kind("value") {
        Type::Boolean => 1,
        Type::Date | Type::Timestamp => 2,
        Type::Number => 4,
        Type::String => 8,
        Type::Integer => 16,
        Type::Decimal { .. } => 32,
        Type::Binary | Type::Null => 0,
    };
    call.map(Nullable(Any("value")), move |value| {
        Ok(Some(i64::from(value.map_or(of_null, |it| hash(&it)))))
    })
})];

fn hash(value: &Value) -> i32 {
    let long = |bits: i64| (bits ^ (bits >> 32)) as i32;
    let mix = |hash: i32, part: i32| hash.wrapping_mul(31).wrapping_add(part);
    match *value {
        Value::String(ref text) => text.encode_utf16().map(i32::from).fold(0, mix),
        Value::Integer(value) => long(value),
        Value::Number(value) => long(value.to_bits() as i64),
        Value::Boolean(true) => 1231,
        Value::Boolean(false) => 1237,
        Value::Date(day) => long(i64::from(day.to_epoch_days()) * 86_400_000),
        Value::Timestamp(time) => long(time.and_utc().timestamp_millis()),
        // Java's depends on the zeros that the number was written with; this takes none.
        Value::Decimal { mut units, mut scale } => {
            while scale > 0 && units % 10 == 0 {
                (units, scale) = (units / 10, scale - 1);
            }
            let words = [96, 64, 32, 0].map(|shift| (units.unsigned_abs() >> shift) as i32);
            mix(words.into_iter().fold(0, mix).wrapping_mul(units.signum() as i32), scale.into())
        }
        Value::Binary(_) | Value::Null => 0,
    }
}
