//! The calculator's functions of strings.

use super::{Operation, Outcome, fixed};
use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::files::row_paths::expanded;
use crate::kettle::steps::text::java_text;
use crate::kettle::value::Value;

pub(super) fn calculate(step: &mut Lowering, operation: &Operation) -> Result<Outcome> {
    let text = |at| java_text(operation.operand(at)?).map(|it| it.sql);
    // These take the text that the field's mask gives.
    let masked = || operation.operand(0)?.to(Kind::String);
    let bytes = || match operation.operand(0)? {
        bytes if bytes.kind == Kind::Binary => Ok(bytes.sql.clone()),
        _ => masked().map(|it| it.sql),
    };
    let either = |kettles, hops| if operation.xml.is_hop() { hops } else { kettles };
    let of_both = |name: &str, kind| fixed(format!("{name}({}, {})", text(0)?, text(1)?), kind);
    let call = |name: &str, rest: &str| text(0).map(|it| format!("{name}({it}{rest})"));
    let string = match &*operation.function {
        "UPPER_CASE" => call("upper", "")?,
        "LOWER_CASE" => call("lower", "")?,
        "INIT_CAP" => call("kettle_initcap", either("", ", ' _,:;-'"))?,
        "MASK_XML" => call("escape_xml", either(", true", ""))?,
        "ESCAPE_HTML" => call("escape_html", either(", true", ""))?,
        "UNESCAPE_XML" => call("unescape_xml", "")?,
        "UNESCAPE_HTML" => call("unescape_html", "")?,
        "ESCAPE_SQL" => call("replace", ", '''', ''''''")?,
        "USE_CDATA" => format!("('<![CDATA[' || {} || ']]>')", text(0)?),
        "REMOVE_CR" => call("replace", ", chr(13), ''")?,
        "REMOVE_LF" => call("replace", ", chr(10), ''")?,
        "REMOVE_CRLF" => call("java_replace_all", r", '[\r\n]', ''")?,
        "REMOVE_TAB" => call("replace", ", chr(9), ''")?,
        name @ ("GET_ONLY_DIGITS" | "REMOVE_DIGITS") => {
            let class = if name == "REMOVE_DIGITS" { 'p' } else { 'P' };
            let text = java_text(operation.operand(0)?)?.nulled().sql;
            format!(r"java_replace_all({text}, '\{class}{{Nd}}+', '')")
        }
        name @ ("METAPHONE" | "DOUBLE_METAPHONE" | "SOUNDEX" | "REFINED_SOUNDEX" | "URL_ENCODE"
        | "URL_DECODE") => call(&name.to_lowercase(), "")?,
        "BYTE_TO_HEX_ENCODE" => format!("kettle_to_hex({}, 2)", masked()?.sql),
        "CHAR_TO_HEX_ENCODE" => format!("kettle_to_hex({}, 4)", masked()?.nulled().sql),
        "HEX_TO_BYTE_DECODE" => format!("kettle_from_hex({}, 2)", masked()?.nulled().sql),
        "HEX_TO_CHAR_DECODE" => format!("kettle_from_hex({}, 4)", masked()?.nulled().sql),
        "BASE64_ENCODE" => format!("encode({}, 'base64')", bytes()?),
        "BASE64_ENCODE_PADDED" => format!("encode({}, 'base64pad')", bytes()?),
        "BASE64_DECODE" => {
            let bytes = Value::new(format!("decode({}, 'base64')", masked()?.sql), Kind::Binary);
            let kind = if operation.wanted == Kind::Binary { Kind::Binary } else { Kind::String };
            return Ok(Some((bytes.to(kind)?, kind)));
        }
        "SUBSTITUTE_VARIABLE" => match java_text(operation.operand(0)?)? {
            text if let Some(text) = text.as_text() => {
                Value::template(&operation.xml.template_of(&text)).sql
            }
            text => expanded(step, operation.xml, &text, true)?.sql,
        },
        "STRING_LEN" => {
            return fixed(format!("coalesce({}, 0)", call("java_length", "")?), Kind::Integer);
        }
        "CHECK_XML_WELL_FORMED" => {
            return fixed(format!("(is_xml({}) is true)", bytes()?), Kind::Boolean);
        }
        "LEVENSHTEIN_DISTANCE" => return of_both("levenshtein", Kind::Integer),
        "DAMERAU_LEVENSHTEIN" => {
            return of_both(either("osa_distance", "damerau_levenshtein"), Kind::Integer);
        }
        "NEEDLEMAN_WUNSH" | "NEEDLEMAN_WUNSCH" => {
            let sql = format!("(0 - levenshtein(lower({}), lower({})))", text(0)?, text(1)?);
            return fixed(sql, Kind::Integer);
        }
        "JARO" => return of_both("kettle_jaro", Kind::Number),
        "JARO_WINKLER" => return of_both("kettle_jaro_winkler", Kind::Number),
        _ => return Ok(None),
    };
    fixed(string, Kind::String)
}
