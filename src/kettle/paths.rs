//! From the paths in Kettle's files to those of this machine.

use super::Project;
use super::xml::unsupported;
use crate::error::{Error, Result};

impl Project {
    /// `path` has no variables left in it. As in Kettle, either slash parts folders.
    pub(crate) fn local_path(&self, path: &str) -> Result<String> {
        let path = plain(path);
        for (from, to) in &self.paths {
            let from = plain(from);
            let from = from.trim_end_matches('/');
            if let Some((start, rest)) = path.split_at_checked(from.len())
                && start.eq_ignore_ascii_case(from)
                && (rest.is_empty() || rest.starts_with('/'))
            {
                return Ok(format!("{}{rest}", to.trim_end_matches('/')));
            }
        }
        match path.split_once(':') {
            _ if cfg!(not(windows)) && has_drive(&path) => {
                let error = Error::not_known_yet(format!("`{path}` is a path on Windows"));
                Err(error
                    .help(format!("say where it is here: --map-path '{}=/folder'", &path[..2])))
            }
            Some((scheme, rest))
                if scheme != "s3"
                    && !has_drive(&path)
                    && (rest.starts_with("//")
                        || ["zip", "gz", "jar", "tar", "tgz", "res"].contains(&scheme)) =>
            {
                Err(unsupported(format_args!("a path that starts with `{scheme}:`")))
            }
            _ => Ok(path),
        }
    }
}

/// With forward slashes, and without `file:`.
pub(super) fn plain(path: &str) -> String {
    let path = path.trim().replace('\\', "/");
    let Some(rest) = path.strip_prefix("file:") else { return path };
    match rest.trim_start_matches('/') {
        rest if has_drive(rest) => rest.to_owned(),
        rest => format!("/{rest}"),
    }
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/', ..] if letter.is_ascii_alphabetic())
}
