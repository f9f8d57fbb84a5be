//! What the spelling of a path says.

use super::{Compression, STANDARD_STREAM};
use crate::error::{Error, Result};

/// Whether it is `-`, perhaps with the extension of a compression.
pub(crate) fn is_standard_stream(path: &str) -> bool {
    Compression::split(path).0 == STANDARD_STREAM
}

/// Refuses a path that no step can honour.
pub(crate) fn check_path(path: &str) -> Result<()> {
    let is_scheme = |it: &str| it.len() > 1 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let refuse = |what: String, advice: &str| Err(Error::invalid(what).help(advice));
    match (path.split_once("://"), extension(path).as_str()) {
        (Some((scheme, _)), _) if is_scheme(scheme) => refuse(
            format!("`{scheme}://` paths are not supported"),
            "name a local file, or `-` to use a pipe",
        ),
        _ if path.starts_with("~/") => {
            refuse("`~` in a path is not supported".into(), "write `${env.HOME}`")
        }
        (_, extension @ ("gz" | "bz2" | "xz" | "zst" | "zip")) => refuse(
            format!("compressed files (`.{extension}`) are not supported"),
            "use `-` as the path, and pipe the text through a program for them",
        ),
        _ if path.is_empty() => {
            refuse("the path is empty".into(), "name a file, or `-` to use a pipe")
        }
        _ => Ok(()),
    }
}

/// Refuses a name that promises a binary format other than the step's `own`, which is an
/// extension. `verb` is `read` or `write`.
pub(crate) fn check_format(path: &str, verb: &str, own: &str) -> Result<()> {
    let named = extension(Compression::split(path).0);
    let step = match named.as_str() {
        _ if named == own => return Ok(()),
        "xlsx" | "ods" => "excel",
        "parquet" => "parquet",
        _ => return Ok(()),
    };
    let advice = match (verb, named.as_str()) {
        ("write", "ods") => "write a `.xlsx` file with `write_excel`".into(),
        _ => format!("use `{verb}_{step}`"),
    };
    Err(Error::invalid(format!("this step cannot {verb} a `.{named}` file, such as {path}"))
        .help(advice))
}

pub(super) fn extension(path: &str) -> String {
    path.rsplit_once('.').map(|(_, it)| it.to_lowercase()).unwrap_or_default()
}
