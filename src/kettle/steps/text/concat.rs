//! Fields joined into one text. Kettle's step is its text file writer without a file; Hop's is not.

use super::{call, java_text, listed_or_all};
use crate::error::{Error, Result};
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const CONCAT_FIELDS: StepType = step_type!(["ConcatFields"], concat_fields)
    .harmless(
        "type format compression encoding fileNameInField fileNameField create_parent_folder file",
    )
    .lacks(&[
        ("header", "a header row"),
        ("footer", "a footer row"),
        ("endedLine", "a last row of its own"),
    ])
    .notes(&["Characters that the step's encoding lacks are kept."]);

struct Style {
    separator: String,
    enclosure: String,
    is_forced: bool,
    /// Whether a string that holds the separator or the enclosure is enclosed.
    is_careful: bool,
}

async fn concat_fields(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let text = |path| Value::template(&xml.template(path)).sql;
    let (is_fast, is_padded) = (xml.flag("file/fast_dump"), xml.flag("file/pad"));
    let (is_forced, is_hop) = (xml.flag("force_enclosure|enclosure_forced"), xml.is_hop());
    let style = Style {
        separator: text("separator"),
        enclosure: text("enclosure"),
        is_forced: is_forced && (is_hop || is_fast || !is_padded),
        is_careful: !xml.flag_or("enclosure_fix_disabled", true),
    };
    let skips_empty = xml.flag("skip_value_empty");

    let fields = listed_or_all(step, xml)?;
    let mut parts = vec![style.separator.clone()];
    for (field, listed) in &fields {
        let null = Value::text(listed.map_or("", |it| it.text("nullif"))).sql;
        let format = listed.map(Format::read);
        parts.push(if is_hop {
            let text = field.nulled().to(Kind::String)?.trimmed(format.unwrap_or_default().trim);
            let text = call("coalesce", &[&text.sql, &null]);
            style.wrapped(if skips_empty { text.nulled() } else { text })
        } else if is_fast {
            style.wrapped(call("coalesce", &[&java_text(field)?.sql, &null]))
        } else {
            style.written(field, format, &null)?
        });
    }
    let joined = call("concat_ws", &Vec::from_iter(parts.iter().map(String::as_str)));
    let joined = if is_hop || is_fast { joined } else { joined.nulled() };

    let length = Some(xml.number_or("ConcatFields/targetFieldLength", 0));
    let joined = joined.with_format(&Format { length, precision: Some(0), ..Format::default() });
    let name = xml.given("ConcatFields/targetFieldName");
    let name = name.ok_or_else(|| Error::invalid("the target field has no name"))?;
    let mut kept = step.fields().list.clone();
    if xml.flag("ConcatFields/removeSelectedFields") {
        kept.retain(|it| !fields.iter().any(|(field, _)| field.name == it.name));
    }
    let target = step.append(name, joined).await?;
    let kept = kept.into_iter().map(|field| (field.clone(), field.name));
    step.select(kept.chain([(target, name.to_owned())]).collect()).await
}

impl Style {
    /// Between enclosures if they are forced, whatever it holds.
    fn wrapped(&self, text: Value) -> String {
        match self.is_forced {
            true => format!("{0} || {1} || {0}", self.enclosure, text.sql),
            false => text.sql,
        }
    }

    /// A value as Kettle writes it in a text file.
    fn written(&self, value: &Value, listed: Option<Format>, null: &str) -> Result<String> {
        let own = value.format.clone();
        let format = listed.map_or(own.clone(), |listed| Format {
            mask: listed.mask.or(own.mask),
            pads_numbers: own.pads_numbers,
            locale: own.locale,
            zone: own.zone,
            ..listed
        });
        let value = if null == "''" { value.clone() } else { value.nulled() };
        let is_string = value.kind == Kind::String;
        let mut text = value.with_format(&format).to(Kind::String)?;
        if is_string {
            text = text.trimmed(format.trim);
            if let Some(length) = format.length {
                text = call("rpad", &[&text.sql, &length.to_string()]);
            }
        }
        let text = call("coalesce", &[&text.sql, null]).sql;
        let encloses = is_string && self.enclosure != "''" && (self.is_forced || self.is_careful);
        Ok(match (encloses, self.is_forced) {
            (false, _) => text,
            (true, true) => call("kettle_enclose", &[&text, &self.enclosure]).sql,
            (true, false) => call("kettle_enclose", &[&text, &self.enclosure, &self.separator]).sql,
        })
    }
}
