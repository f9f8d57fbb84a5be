//! Values as parts of XML and JSON.

use std::fmt::Write;

use super::{Any, Boolean, Function, Integer, Nullable, Text};
use crate::row::Value;
use crate::text::{java, xml};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("xml_escape", &["text", "attribute", "above"], |call| {
        let is_attribute = call.option(Boolean("attribute"))?.unwrap_or(false);
        let last =
            call.option(Integer("above"))?.and_then(|it| char::from_u32(it.try_into().ok()?));
        call.write(Text("text"), move |text, out: &mut String| {
            xml::escape(text, is_attribute, last.unwrap_or(char::MAX), out).map(|()| true)
        })
    }),
    // Kettle 5 writes a reference for nearly every character but letters and digits.
    Function::new("kettle_xml_escape", &["text"], |call| {
        call.write(Text("text"), |text, out: &mut String| {
            for character in text.chars() {
                match character.is_ascii_alphanumeric() || ",.-_ ".contains(character) {
                    true => out.push(character),
                    false => _ = write!(out, "&#x{:x};", u32::from(xml::checked(character)?)),
                }
            }
            Ok(true)
        })
    }),
    #[cfg(feature = "xml")]
    Function::new("is_xml", &["text"], |call| {
        call.map(super::Bytes("text"), |bytes| Ok(Some(crate::formats::xml::is_document(bytes))))
    }),
    Function::new("java_json", &["value"], |call| {
        call.write(Nullable(Any("value")), |value, out: &mut String| {
            match value {
                Some(Value::String(text)) => java::json_string(&text, out),
                Some(Value::Number(number)) if number.is_finite() => java::double(number, out),
                None | Some(Value::Null | Value::Number(_)) => *out += "null",
                Some(value @ Value::Decimal { scale: 1.., .. }) => {
                    *out += value.to_string().trim_end_matches('0').trim_end_matches('.');
                }
                Some(value @ (Value::Integer(_) | Value::Decimal { .. } | Value::Boolean(_))) => {
                    _ = write!(out, "{value}");
                }
                Some(other) => java::json_string(&other.to_string(), out),
            }
            Ok(true)
        })
    }),
];
