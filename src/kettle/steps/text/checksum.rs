//! A checksum of some fields. Versions differ in the bytes that they take for a value.

use super::{call, java_text, listed_or_all};
use crate::error::{Error, Result};
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const CHECKSUM: StepType = step_type!(["CheckSum"], checksum).notes(&[
    "Text counts as UTF-8, a BigNumber has no zeros at its end, and a Date without its mask names \
     the zone UTC. Kettle goes by the machine that it runs on.",
    "A file from before Kettle 8 gives the checksums that it gave then, unless \
     `KETTLE_DEFAULT_CHECKSUM_EVALUATION_METHOD` is set.",
]);

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Each value by its mask, and `null` for a null.
    Masks,
    /// Each value as Java writes it, and `null` for a null.
    Words,
    /// The same, and nothing for a null.
    Bytes,
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Decimal,
    Hexadecimal,
    Binary,
}

async fn checksum(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let algorithms = [
        ("CRC32", "crc32"),
        ("ADLER32", "adler32"),
        ("MD5", "md5"),
        ("SHA-1|SHA1", "sha1"),
        ("SHA-256|SHA256", "sha256"),
        ("SHA-384|SHA384", "sha384"),
        ("SHA-512|SHA512", "sha512"),
    ];
    let spellings = [
        ("string", Spelling::Decimal),
        ("hexadecimal", Spelling::Hexadecimal),
        ("binary|binay", Spelling::Binary),
    ];
    let (algorithm, spelling) =
        (xml.choice("checksumtype", &algorithms), xml.choice("resultType", &spellings));
    let is_compatible = xml.flag_or("compatibilityMode", true) && !xml.is_hop();
    let input = input(step, xml)?;
    let digest = match algorithm {
        "md5" => format!("digest({input}, 'md5')"),
        _ => format!("{algorithm}({input})"),
    };
    let value = match (algorithm, spelling) {
        ("crc32" | "adler32", _) => Value::new(digest, Kind::Integer),
        ("md5", Spelling::Binary) if xml.is_hop() => Value::new(digest, Kind::Binary).sized(16),
        (_, Spelling::Binary) => Value::new(digest, Kind::Binary),
        (_, Spelling::Decimal) => call("kettle_digest_text", &[&digest]),
        _ if is_compatible => call("kettle_digest_hex", &[&digest]),
        _ => call("encode", &[&digest, "'hex'"]),
    };
    match &*xml.value("resultfieldName") {
        "" => Err(Error::invalid("the result field has no name")),
        name => step.append(name, Value { may_be_empty: false, ..value }).await.map(drop),
    }
}

/// The text or the bytes to be summed.
fn input(step: &Lowering, xml: Xml) -> Result<String> {
    let (fields, method) = (listed_or_all(step, xml)?, method(xml));
    // SQL joins only text, so bytes are joined as their digits.
    let has_bytes = fields.iter().any(|(field, _)| field.kind == Kind::Binary);
    let joinable = |sql: String| if has_bytes { format!("encode({sql}, 'hex')") } else { sql };
    let option = |path| joinable(Value::template(&xml.template(path)).sql);

    let mut parts = Vec::new();
    for (field, _) in &fields {
        let text = joinable(match method {
            _ if field.kind == Kind::Binary => field.sql.clone(),
            Method::Masks => field.to(Kind::String)?.sql,
            _ => java_text(field)?.sql,
        });
        let null = joinable(if method == Method::Bytes { "''" } else { "'null'" }.to_owned());
        parts.push(if xml.is_hop() { text } else { format!("coalesce({text}, {null})") });
    }
    let (separator, parts) = (option("separator|fieldSeparatorString"), parts.join(", "));
    let mut joined = format!("concat_ws({separator}, {parts})");
    if xml.given("prefix").or(xml.given("suffix")).is_some() {
        joined = format!("concat({}, {joined}, {})", option("prefix"), option("suffix"));
    } else if xml.is_hop() {
        joined = format!("case when coalesce({parts}) is not null then {joined} end");
    }
    Ok(if has_bytes { format!("decode({joined}, 'hex')") } else { joined })
}

fn method(xml: Xml) -> Method {
    let methods = [
        ("BYTES", Method::Bytes),
        ("PENTAHO_STRINGS", Method::Masks),
        ("NATIVE_STRINGS", Method::Words),
    ];
    let usual = xml.scope().get("KETTLE_DEFAULT_CHECKSUM_EVALUATION_METHOD").unwrap_or_default();
    let usual = methods.iter().find(|(name, _)| name.eq_ignore_ascii_case(usual));
    let is_old = xml.has("oldChecksumBehaviour").then(|| xml.flag("oldChecksumBehaviour"));
    match (usual, is_old) {
        _ if xml.has("evaluationMethod") || xml.is_hop() => {
            xml.choice("evaluationMethod", &methods)
        }
        (Some((_, method)), _) => *method,
        (None, Some(true)) => Method::Words,
        (None, Some(false)) => Method::Bytes,
        (None, None) => Method::Masks,
    }
}
