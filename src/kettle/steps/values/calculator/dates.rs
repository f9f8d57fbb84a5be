//! The calculator's functions of dates.

use super::{Operation, Outcome, fixed};
use crate::error::{Error, Result};
use crate::kettle::field::{Format, Kind};
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub(super) fn calculate(operation: &Operation) -> Result<Outcome> {
    let date = |at| operation.sql(at, Kind::Date);
    let part = |name: &str| Ok::<_, Error>(format!("date_part('{name}', {})", date(0)?));
    let add = |unit: &str| {
        let count = operation.sql(1, Kind::Integer)?;
        fixed(format!("add_time({}, {count}, '{unit}')", date(0)?), Kind::Date)
    };
    let difference = |millis: u32| {
        let sql = format!("(to_unix_millis({}) - to_unix_millis({}))", date(0)?, date(1)?);
        fixed(if millis == 1 { sql } else { format!("({sql} / {millis})") }, Kind::Integer)
    };
    // What a pattern's letter stands for, on the clocks of `zone`.
    let written = |letter: &str, zone: Option<String>| {
        let format = Format { mask: Some(letter.to_owned()), zone, ..Format::default() };
        let text = operation.operand(0)?.to(Kind::Date)?.parse(Kind::String, &format)?;
        Ok::<_, Error>(format!("cast({} as integer)", text.sql))
    };
    let first_day =
        || Ok::<_, Error>(format!("add_time({}, 1 - {}, 'day')", date(0)?, part("day")?));
    let number = match &*operation.function {
        "YEAR_OF_DATE" => part("year")?,
        "QUARTER_OF_DATE" => part("quarter")?,
        "MONTH_OF_DATE" => part("month")?,
        "DAY_OF_YEAR" => part("doy")?,
        "DAY_OF_MONTH" => part("day")?,
        "DAY_OF_WEEK" => format!("({} + 1)", part("dow")?),
        "WEEK_OF_YEAR" => written("w", None)?,
        "WEEK_OF_YEAR_ISO8601" => part("week")?,
        "YEAR_OF_DATE_ISO8601" => part("isoyear")?,
        "HOUR_OF_DAY" => match operation.operand(0)?.format.zone.clone() {
            None => part("hour")?,
            Some(_) if ignores_zones(operation.xml) => part("hour")?,
            zone => written("H", zone)?,
        },
        "MINUTE_OF_HOUR" => part("minute")?,
        "SECOND_OF_MINUTE" => part("second")?,
        "DATE_WORKING_DIFF" => format!("kettle_working_days({}, {})", date(1)?, date(0)?),
        "DATE_DIFF" => return difference(86_400_000),
        "DATE_DIFF_HR" => return difference(3_600_000),
        "DATE_DIFF_MN" => return difference(60_000),
        "DATE_DIFF_SEC" => return difference(1000),
        "DATE_DIFF_MSEC" => return difference(1),
        "ADD_MONTHS" => return add("month"),
        "ADD_DAYS" => return add("day"),
        "ADD_HOURS" => return add("hour"),
        "ADD_MINUTES" => return add("minute"),
        "ADD_SECONDS" => return add("second"),
        "ADD_TIME_TO_DATE" => {
            let time = operation.sql(1, Kind::String)?;
            let format =
                operation.operands[2].as_ref().map(|it| it.to(Kind::String)).transpose()?;
            let format = format.map(|Value { sql, .. }| format!(", {sql}")).unwrap_or_default();
            return fixed(format!("kettle_add_time({}, {time}{format})", date(0)?), Kind::Date);
        }
        "REMOVE_TIME_FROM_DATE" => {
            return fixed(format!("date_trunc('day', {})", date(0)?), Kind::Date);
        }
        "FIRST_DAY_OF_MONTH" => return fixed(first_day()?, Kind::Date),
        "LAST_DAY_OF_MONTH" => {
            let sql = format!("add_time(add_time({}, 1, 'month'), -1, 'day')", first_day()?);
            return fixed(sql, Kind::Date);
        }
        _ => return Ok(None),
    };
    fixed(number, Kind::Integer)
}

/// Whether a field's own time zone is left out of its hour. Kettle takes no `Y` for this.
fn ignores_zones(xml: Xml) -> bool {
    let value = xml.variable("KETTLE_COMPATIBILITY_CALCULATION_TIMEZONE_DECOMPOSITION");
    !xml.is_hop() && value.is_some_and(|it| it.eq_ignore_ascii_case("true"))
}
