//! MySQL's types, and single values on their way in and out.

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};
use mysql_async::Value as Wire;
use mysql_async::consts::{ColumnFlags, ColumnType};

use crate::database::collector::Collector;
use crate::database::column::widened;
use crate::database::{Column, Limit, refusal};
use crate::error::Result;
use crate::row::{Type, Value};

/// The character set of what is not text.
const BYTES: u16 = 63;
/// The most characters in a key of a new table.
const KEY_LENGTH: usize = 255;

pub(super) fn encode(value: Value) -> Result<Wire> {
    let time = |it: NaiveDateTime| {
        let [month, day, hour, minute, second] =
            [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(|part| part as u8);
        Wire::Date(it.year() as u16, month, day, hour, minute, second, it.nanosecond() / 1000)
    };
    Ok(match value {
        Value::Null => Wire::NULL,
        Value::Integer(value) => Wire::Int(value),
        Value::Number(value) if value.is_finite() => Wire::Double(value),
        Value::Number(value) => return Err(refusal(format!("MySQL has no number {value}"))),
        Value::Boolean(value) => Wire::Int(value.into()),
        Value::Timestamp(value) => time(value),
        Value::Binary(bytes) => Wire::Bytes(bytes.into_owned()),
        other => Wire::Bytes(other.text(b' ').into_owned().into()),
    })
}

pub(super) fn decode(
    value: &Wire,
    column: Option<&mysql_async::Column>,
    at: usize,
    to: &mut Collector,
) -> Result<()> {
    let kind = column.map(mysql_async::Column::column_type);
    let value = match *value {
        Wire::NULL => return Ok(()),
        Wire::Int(value) => value.into(),
        Wire::UInt(value) => i64::try_from(value)
            .map_or(Value::Decimal { units: value.into(), scale: 0 }, Value::Integer),
        Wire::Float(value) => widened(value).into(),
        Wire::Double(value) => value.into(),
        Wire::Bytes(ref bytes) if kind == Some(ColumnType::MYSQL_TYPE_BIT) => {
            let number = bytes.iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
            return decode(&Wire::UInt(number), None, at, to);
        }
        Wire::Bytes(ref bytes) => return to.push_text(at, bytes),
        Wire::Date(year, month, day, hour, minute, second, micros) => {
            let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into());
            let time = date.filter(|_| year > 0).and_then(|date| {
                date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros)
            });
            match time {
                Some(time) if kind == Some(ColumnType::MYSQL_TYPE_DATE) => time.date().into(),
                Some(time) => time.into(),
                None if to.is_lenient && (year, month, day) == (0, 0, 0) => return Ok(()),
                None => {
                    return Err(
                        to.unreadable(at, format_args!("the date {year:04}-{month:02}-{day:02}"))
                    );
                }
            }
        }
        Wire::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            let fraction = if micros > 0 { format!(".{micros:06}") } else { String::new() };
            format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}").into()
        }
    };
    to.push(at, &value)
}

/// In strict mode the server refuses what is out of range, but rounds decimals and cuts spaces.
pub(super) fn column(column: &mysql_async::Column) -> Column {
    use ColumnType::*;
    let (name, length, decimals) = (column.name_str(), column.column_length(), column.decimals());
    let has = |flags| column.flags().intersects(flags);
    let is_automatic = has(ColumnFlags::AUTO_INCREMENT_FLAG);
    let of = |kind, limit| Column { is_automatic, ..Column::new(&name, kind, limit) };
    // The length is in bytes of utf8mb4.
    let characters = length as usize / 4;
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_BIT if length == 1 => of(Type::Boolean, Limit::None),
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_LONGLONG | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => of(Type::Integer, Limit::None),
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE if decimals < 31 => {
            of(Type::Number, Limit::Wide(Some(decimals.into())))
        }
        MYSQL_TYPE_FLOAT => of(Type::Number, Limit::Single),
        MYSQL_TYPE_DOUBLE => of(Type::Number, Limit::None),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let marks = u32::from(decimals > 0) + u32::from(!has(ColumnFlags::UNSIGNED_FLAG));
            Column::decimal(&name, Some((length.saturating_sub(marks), decimals.into())))
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => of(Type::Date, Limit::None),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            of(Type::Timestamp, Limit::Fraction(decimals.into()))
        }
        MYSQL_TYPE_TIME => of(Type::String, Limit::Fraction(decimals.into())),
        MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => of(Type::String, Limit::None),
        _ if column.character_set() == BYTES => of(Type::Binary, Limit::None),
        _ if has(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) => of(Type::String, Limit::None),
        MYSQL_TYPE_STRING => of(Type::String, Limit::Padded(characters)),
        MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_VARCHAR => {
            of(Type::String, Limit::Characters(characters))
        }
        _ => of(Type::String, Limit::None),
    }
}

pub(super) fn declare(name: &str, kind: Type, is_key: bool) -> (String, Column) {
    // The usual collations take `a`, `A` and `ä` for the same.
    const TEXT: &str = "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";
    let (declared, limit) = match kind {
        Type::String | Type::Null if is_key => {
            (format!("VARCHAR({KEY_LENGTH}) {TEXT}"), Limit::Characters(KEY_LENGTH))
        }
        Type::String | Type::Null => (format!("LONGTEXT {TEXT}"), Limit::None),
        Type::Integer => ("BIGINT".into(), Limit::None),
        Type::Number => ("DOUBLE".into(), Limit::None),
        Type::Decimal { precision, scale } => {
            (format!("DECIMAL({precision}, {scale})"), Limit::None)
        }
        Type::Boolean => ("BOOLEAN".into(), Limit::None),
        Type::Date => ("DATE".into(), Limit::None),
        Type::Timestamp => ("DATETIME(6)".into(), Limit::Fraction(6)),
        Type::Binary if is_key => (format!("VARBINARY({KEY_LENGTH})"), Limit::None),
        Type::Binary => ("LONGBLOB".into(), Limit::None),
    };
    (declared, Column::new(name, if kind == Type::Null { Type::String } else { kind }, limit))
}
