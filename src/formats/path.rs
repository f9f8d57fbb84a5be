//! What the spelling of a path says.

use std::path::Path;

use super::{Address, Compression, STANDARD_STREAM};
use crate::error::{Error, Result};

/// Whether it is `-`, perhaps with the extension of a compression.
pub(crate) fn is_standard_stream(path: &str) -> bool {
    Compression::split(path).0 == STANDARD_STREAM || path.starts_with("-.zip/")
}

/// Refuses a path that no step can honour.
pub(crate) fn check_path(path: &str) -> Result<()> {
    let is_scheme = |it: &str| it.len() > 1 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let refuse = |what: String, advice: &str| Err(Error::invalid(what).help(advice));
    match path.split_once("://") {
        Some(("s3", _)) => Address::parse(path).and_then(|_| check_packing(path)),
        Some((scheme, _)) if is_scheme(scheme) => refuse(
            format!("`{scheme}://` paths are not supported"),
            "name a local file, an `s3://` object, or `-` to use a pipe",
        ),
        _ if path.starts_with("~/") => {
            refuse("`~` in a path is not supported".into(), "write `${env.HOME}`")
        }
        _ if path.is_empty() => {
            refuse("the path is empty".into(), "name a file, or `-` to use a pipe")
        }
        _ => check_packing(path),
    }
}

/// Refuses a name that promises another compression or archive, or one inside another.
pub(super) fn check_packing(path: &str) -> Result<()> {
    let plain = Compression::split(path).0;
    match extension(plain).as_str() {
        "bz2" | "xz" | "lz4" | "7z" | "rar" | "tar" | "tgz" | "gz" | "zst" | "zip" => {
            let kind = &path[plain.rfind('.').unwrap_or_default()..];
            Err(Error::invalid(format!("`{kind}` files, such as {path}, are not supported")).help(
                "use `.gz`, `.zst` or `.zip`; or `-` as the path, with a program in the pipe",
            ))
        }
        _ => Ok(()),
    }
}

/// The path of an archive and the pattern of files in it, for `orders.zip/2026-*.csv`. Blocks.
pub(crate) fn split_archive(path: &str) -> (&str, Option<&str>) {
    let is_archive =
        |it| Compression::split(it).1 == Some(Compression::Zip) && !Path::new(it).is_dir();
    let slash = path.match_indices('/').map(|(at, _)| at).find(|at| is_archive(&path[..*at]));
    slash
        .map_or((path, None), |at| (&path[..at], Some(&path[at + 1..]).filter(|it| !it.is_empty())))
}

/// Refuses a name that promises a binary format other than the step's `own`, which is an
/// extension. `verb` is `read` or `write`.
pub(crate) fn check_format(path: &str, verb: &str, own: &str) -> Result<()> {
    let named = extension(Compression::split(path).0);
    let step = match named.as_str() {
        _ if named == own => return Ok(()),
        "xlsx" | "ods" => "excel",
        "parquet" => "parquet",
        "arrow" | "arrows" if !own.starts_with("arrow") => "arrow",
        _ => return Ok(()),
    };
    let advice = match (verb, named.as_str()) {
        ("write", "ods") => "write a `.xlsx` file with `write_excel`".into(),
        _ => format!("use `{verb}_{step}`"),
    };
    Err(Error::invalid(format!("this step cannot {verb} a `.{named}` file, such as {path}"))
        .help(advice))
}

fn extension(path: &str) -> String {
    path.rsplit_once('.').map(|(_, it)| it.to_lowercase()).unwrap_or_default()
}
