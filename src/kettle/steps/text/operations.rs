//! Steps that change a string where it stands, or into a new field.

use indexmap::IndexMap;

use super::string_field;
use crate::error::Result;
use crate::kettle::field::{Field, Kind, Trim};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const STRING_CUT: StepType = step_type!(["StringCut"], string_cut)
    .notes(&["A character past U+FFFF, such as an emoji, counts as one, where Kettle counts two."]);

pub const STRING_OPERATIONS: StepType = step_type!(["StringOperations"], string_operations);

async fn string_cut(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    change_each(step, xml, cut).await
}

async fn string_operations(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    change_each(step, xml, operate).await
}

/// Each change reads the input's value, so of several in one place the last counts.
async fn change_each(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    change: fn(Xml, &Field) -> Value,
) -> Result<()> {
    let mut in_place = IndexMap::new();
    for rule in xml.all("fields/field") {
        let field = string_field(step, rule.text("in_stream_name"))?;
        let value = change(rule, &field);
        match &*rule.value("out_stream_name") {
            "" => _ = in_place.insert(field.name, value),
            name => _ = step.append(name, value.sized(100)).await?,
        }
    }
    for (name, value) in in_place {
        step.set(&name, value).await?;
    }
    Ok(())
}

/// Negative places count from the end, and then `to` is the one further left.
fn cut(rule: Xml, field: &Field) -> Value {
    let place = |path| i64::from(rule.value(path).trim().parse::<i32>().unwrap_or(0));
    let (from, to, text) = (place("cut_from"), place("cut_to"), &field.sql);
    let if_reached = |cut: String| {
        let longest_short = from.abs() - 1;
        format!("case when length({text}) not between 1 and {longest_short} then {cut} end")
    };
    let sql = match (from, to) {
        (0, 1..) => format!("left({text}, {to})"),
        (0, ..=-1) => format!("right({text}, {})", -to),
        (1.., 0..) if from <= to => {
            if_reached(format!("substr({text}, {}, {})", from + 1, to - from))
        }
        (..0, ..0) if to <= from => if_reached(format!("left(right({text}, {}), {from})", -to)),
        (1.., 0..) | (..0, ..0) => format!("case when {text} = '' then '' end"),
        _ => return field.value.clone(),
    };
    Value::new(sql, Kind::String).with_format(&field.format)
}

/// Kettle 7 and later save the words of their dialog, where other versions save codes.
fn operate(rule: Xml, field: &Field) -> Value {
    let (is_hop, mut format) = (rule.is_hop(), field.format.clone());
    let pick = |path, choices: &[(&str, &'static str)]| {
        rule.choice(path, &[&[("none|no|N", "")], choices].concat())
    };
    let side = pick("padding_type", &[("left", "kettle_lpad"), ("right", "kettle_rpad")]);
    let length = rule.value("pad_len").trim().parse::<u32>().ok().filter(|_| !side.is_empty());
    let filler = Value::template(&rule.template("pad_char")).sql;
    format.length = format.length.max(length);

    // Each has `{}` in the place of the text.
    let either = |kettles, hops| if is_hop { hops } else { kettles };
    let operations = [
        pick("lower_upper", &[("lower", "lower({})"), ("upper", "upper({})")]),
        &length.map(|it| format!("{side}({{}}, {it}, {filler})")).unwrap_or_default(),
        pick(
            "init_cap",
            &[("yes|Y", either("kettle_initcap({})", "kettle_initcap({}, ' _,:;-')"))],
        ),
        pick(
            "mask_xml",
            &[
                ("escapexml|Escape XML", either("escape_xml({}, true)", "escape_xml({})")),
                ("escapehtml|Escape HTML", either("escape_html({}, true)", "escape_html({})")),
                ("unescapexml|Unescape XML", "unescape_xml({})"),
                ("unescapehtml|Unescape HTML", "unescape_html({})"),
                ("escapesql|Escape SQL", "replace({}, '''', '''''')"),
                ("cdata|Use CDATA", "java_replace_first({}, '(?s).+', '<![CDATA[$0]]>')"),
            ],
        ),
        pick(
            "digits",
            &[
                ("digits_only|only", r"java_replace_all({}, '\P{Nd}+', '')"),
                ("remove_digits|remove", r"java_replace_all({}, '\p{Nd}+', '')"),
            ],
        ),
        pick(
            "remove_special_characters",
            &[
                ("cr|carriage return (CR)", "replace({}, chr(13), '')"),
                ("lf|line feed (LF)", "replace({}, chr(10), '')"),
                (
                    "crlf|carriage return  & line feed|carriage return & line feed",
                    r"java_replace_all({}, '[\r\n]', '')",
                ),
                ("tab|horizontal tab", "replace({}, chr(9), '')"),
                ("espace|space", "replace({}, ' ', '')"),
            ],
        ),
    ];
    let trimmed = field.trimmed(Trim::read(rule, "trim_type"));
    let apply = |text: Value, it: &&str| Value::new(it.replacen("{}", &text.sql, 1), Kind::String);
    operations.iter().filter(|it| !it.is_empty()).fold(trimmed, apply).with_format(&format)
}
