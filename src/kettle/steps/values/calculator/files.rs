//! The calculator's functions of the file that A names.

use serde_json::json;

use super::{Operation, Outcome, fixed};
use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::files::row_paths::local_path;
use crate::kettle::steps::text::java_text;
use crate::kettle::value::Value;

/// With `needs_file`, a file that is missing fails the run.
pub(super) async fn calculate(
    step: &mut Lowering<'_>,
    operation: &Operation<'_>,
    needs_file: bool,
) -> Result<Outcome> {
    let name = operation.function.to_lowercase();
    // `{}` stands for the file's content.
    let (sql, kind) = match &*operation.function {
        "CRC32" | "ADLER32" => (format!("coalesce({name}({{}}), 0)"), Kind::Integer),
        "MD5" => ("md5({})".to_owned(), Kind::String),
        "SHA1" | "SHA256" | "SHA384" | "SHA512" => {
            (format!("encode({name}({{}}), 'hex')"), Kind::String)
        }
        "LOAD_FILE_CONTENT_BINARY" => ("{}".to_owned(), Kind::Binary),
        "CHECK_XML_FILE_WELL_FORMED" => ("(is_xml({}) is true)".to_owned(), Kind::Boolean),
        "GET_FILE_ENCODING" => ("text_encoding({})".to_owned(), Kind::String),
        _ => return Ok(None),
    };
    let text = step.temporary(java_text(operation.operand(0)?)?).await?;
    let path = step.set(&text.name, local_path(operation.xml, &text)?).await?;
    let content = step.temporary_name();
    let options = json!({
        "path_field": path.name,
        "itself": true,
        "hidden": true,
        "if_none": if needs_file { "fail" } else { "keep" },
        "fields": { &content: "bytes" },
    });
    step.add("list_files", options).await?;
    fixed(sql.replace("{}", &Value::identifier(&content)), kind)
}
