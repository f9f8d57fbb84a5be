//! Arithmetic and rounding. A's type governs: the other operands take it, and the result has it.

use super::{Operation, Outcome};
use crate::error::{Error, Result};
use crate::kettle::field::Kind;
use crate::kettle::value::{Value, scale};
use crate::row::Type;

/// Java's rounding modes from -1 on.
const MODES: [&str; 8] =
    ["half_ceiling", "up", "down", "ceiling", "floor", "half_up", "half_down", "half_even"];

pub(super) fn calculate(operation: &Operation) -> Result<Outcome> {
    let function = &*operation.function;
    let kind = || operation.operand(0).map(|it| it.kind);
    let as_a = |at: usize| operation.operand(at)?.to(kind()?);
    let number = |at: usize| match kind()? {
        kind if kind.is_numeric() || kind == Kind::None => as_a(at),
        kind => Err(Error::invalid(format!("{function} takes a number for A, not a {kind:?}"))),
    };
    let hundred = || Value::of(&100.into(), Kind::Integer).to(kind()?);
    let share = || Ok::<_, Error>(divide(&multiply(&number(0)?, &number(1)?), &hundred()?));
    let round = |digits: String, mode: String| {
        let a = number(0)?;
        Ok::<_, Error>(like(&a, format!("round_by({}, {digits}, {mode})", a.sql)))
    };
    let to_whole = |mode: &str| round("0".into(), format!("'{mode}'"));
    let to_digits = |mode: String| round(operation.sql(1, Kind::Integer)?, mode);
    let value = match function {
        "ADD" => add(&as_a(0)?, &as_a(1)?)?,
        "ADD3" => add(&add(&as_a(0)?, &as_a(1)?)?, &as_a(2)?)?,
        "SUBTRACT" => {
            let kind = Some(kind()?).filter(|it| it.is_numeric()).unwrap_or(Kind::Integer);
            infix(&operation.operand(0)?.to(kind)?, "-", &operation.operand(1)?.to(kind)?)
        }
        "MULTIPLY" => match [operation.operand(0)?, operation.operand(1)?] {
            [text, count] | [count, text]
                if text.kind == Kind::String && count.kind.is_numeric() =>
            {
                let count = count.to(Kind::Integer)?.sql;
                let count = format!("case when {count} < 0 then 1 else {count} end");
                Value::new(format!("repeat({}, {count})", text.sql), Kind::String)
            }
            _ => multiply(&number(0)?, &number(1)?),
        },
        "DIVIDE" => divide(&number(0)?, &number(1)?),
        "REMAINDER" => {
            let kind = operation.wanted.or(Kind::Number);
            infix(&operation.operand(0)?.to(kind)?, "%", &operation.operand(1)?.to(kind)?)
        }
        "SQUARE" => multiply(&number(0)?, &number(0)?),
        "SQUARE_ROOT" => {
            let x = number(0)?.to(Kind::Number)?.sql;
            let root = format!("sqrt(case when {x} < 0 then cast('NaN' as double) else {x} end)");
            Value::new(root, Kind::Number).to(kind()?)?
        }
        "PERCENT_1" => divide(&multiply(&hundred()?, &number(0)?), &number(1)?),
        "PERCENT_2" => infix(&number(0)?, "-", &share()?),
        "PERCENT_3" => infix(&number(0)?, "+", &share()?),
        "COMBINATION_1" => infix(&number(0)?, "+", &multiply(&number(1)?, &number(2)?)),
        "COMBINATION_2" => {
            let (a, b) = (number(0)?.to(Kind::Number)?.sql, number(1)?.to(Kind::Number)?.sql);
            Value::new(format!("sqrt({a} * {a} + {b} * {b})"), Kind::Number).to(kind()?)?
        }
        "ABS" => like(&number(0)?, format!("abs({})", number(0)?.sql)),
        "CEIL" => to_whole("ceiling")?,
        "FLOOR" => to_whole("floor")?,
        "ROUND_1" => to_whole("half_ceiling")?,
        "ROUND_STD_1" => to_whole("half_up")?,
        "ROUND_2" => to_digits(match operation.xml.scope().get("ROUND_2_MODE") {
            Some(mode) if mode.eq_ignore_ascii_case("ROUND_HALF_EVEN") => "'half_even'".into(),
            _ => "'half_ceiling'".into(),
        })?,
        "ROUND_STD_2" => to_digits("'half_up'".into())?,
        "ROUND_CUSTOM_1" => round("0".into(), mode(operation.operand(1)?)?)?,
        "ROUND_CUSTOM_2" => to_digits(mode(operation.operand(2)?)?)?,
        _ => return Ok(None),
    };
    let is_whole = matches!(function, "ABS" | "CEIL" | "FLOOR" | "ROUND_1" | "ROUND_STD_1");
    Ok(Some((value, if is_whole { Kind::Integer } else { Kind::Number })))
}

/// What a check says of a calculation that drops fractions only because A is an Integer.
pub(super) fn doubt(operation: &Operation) -> Option<Error> {
    let [a, others @ ..] = operation.operands.each_ref().map(|it| it.as_ref().map(|it| it.kind));
    let used = match &*operation.function {
        "ADD" | "SUBTRACT" | "MULTIPLY" | "DIVIDE" | "PERCENT_1" | "PERCENT_2" | "PERCENT_3" => 1,
        "ADD3" | "COMBINATION_1" => 2,
        _ => 0,
    };
    let has_fraction = |it: &Option<Kind>| matches!(it, Some(Kind::Number | Kind::BigNumber));
    (a == Some(Kind::Integer) && others[..used].iter().any(has_fraction)).then(|| {
        let what = format!("{} works in whole numbers, since A is an Integer", operation.function);
        Error::new(what).help("to keep fractions, convert A to a Number first")
    })
}

/// The name of the rounding mode that has this number.
fn mode(number: &Value) -> Result<String> {
    let number = number.to(Kind::Integer)?.sql;
    let mut modes = (-1..).zip(MODES);
    let fixed = number.trim_matches(['(', ')']).parse::<i32>().ok();
    if let Some((_, name)) = modes.clone().find(|(at, _)| Some(*at) == fixed) {
        return Ok(format!("'{name}'"));
    }
    let whens = String::from_iter(modes.by_ref().map(|(at, it)| format!("when {at} then '{it}' ")));
    Ok(format!("case {number} {whens}else cast({number} as string) end"))
}

fn like(a: &Value, sql: String) -> Value {
    Value { held_as: a.held_as, ..Value::new(sql, a.kind) }
}

/// The type that holds both, which are of one kind.
pub(super) fn wider(a: &Value, b: &Value) -> Type {
    match b.kind {
        Kind::BigNumber => decimal(scale(a.held_as).max(scale(b.held_as))),
        _ => b.held_as,
    }
}

fn decimal(scale: u8) -> Type {
    Type::Decimal { precision: 38, scale }
}

fn infix(a: &Value, sign: &str, b: &Value) -> Value {
    match a.kind {
        Kind::None => a.clone(),
        _ => Value { held_as: wider(a, b), ..like(a, format!("({} {sign} {})", a.sql, b.sql)) },
    }
}

fn add(a: &Value, b: &Value) -> Result<Value> {
    Ok(match a.kind {
        Kind::String => {
            let may_be_empty = a.may_be_empty && b.may_be_empty;
            Value { may_be_empty, ..infix(a, "||", b) }
        }
        // Null with true is null here.
        Kind::Boolean => {
            let [a, b] = [a.to(Kind::Integer)?, b.to(Kind::Integer)?];
            infix(&a, "+", &b).to(Kind::Boolean)?
        }
        kind if kind.is_numeric() || kind == Kind::None => infix(a, "+", b),
        kind => return Err(Error::invalid(format!("nothing can be added to a {kind:?}"))),
    })
}

fn multiply(a: &Value, b: &Value) -> Value {
    match a.kind {
        Kind::BigNumber => rounded("decimal_multiply", a, b, scale(a.held_as) + scale(b.held_as)),
        _ => infix(a, "*", b),
    }
}

fn divide(a: &Value, b: &Value) -> Value {
    match a.kind {
        Kind::BigNumber => rounded("decimal_divide", a, b, u8::MAX),
        _ => infix(a, "/", b),
    }
}

/// `exact` is the scale at which nothing would be lost.
fn rounded(function: &str, a: &Value, b: &Value, exact: u8) -> Value {
    let scale = scale(wider(a, b)).max(scale(Kind::BigNumber.native())).min(exact);
    let sql = format!("{function}({}, {}, {scale})", a.sql, b.sql);
    Value { held_as: decimal(scale), ..Value::new(sql, Kind::BigNumber) }
}
