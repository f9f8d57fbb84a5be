//! Keeps a row's value from being more than names and numbers where Kettle pastes it into SQL.

use super::{Function, Text};
use crate::error::Error;
use crate::row::format::quoted;

pub(super) const FUNCTIONS: &[Function] = &[Function::new("kettle_sql_names", &["text"], |call| {
    call.write(Text("text"), |text, out: &mut String| {
        let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "_.".contains(it));
        // After another minus, one would start a comment.
        let is_negative = |it: &str| it.starts_with('-') && it.parse::<f64>().is_ok();
        if !text.split(',').map(str::trim).all(|it| is_name(it) || is_negative(it)) {
            return Err(Error::new(format!(
                "{} would be pasted into the SQL, and is no name or number",
                quoted(text)
            ))
            .help("put the `?` in single quotes, or have the step bind its parameters"));
        }
        if text.starts_with('-') {
            out.push(' ');
        }
        out.push_str(text);
        Ok(true)
    })
})];
