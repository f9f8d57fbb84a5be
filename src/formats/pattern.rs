//! Finds the files that match a pattern.
//!
//! The walk of the `glob` crate either panics at a name that is not UTF-8 or passes over it, so
//! only its matching is used.

use std::fs;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern, PatternError};

use crate::error::{Error, Result};

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// One component of a pattern.
enum Part<'a> {
    Name(Component<'a>),
    Wildcard(Pattern),
    /// `**`: this folder, and every one below it.
    Folders,
}

/// The files that match, in the order of their names. Blocks.
pub(crate) fn matching_files(pattern: &str) -> Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for part in parts(pattern)? {
        let mut next = Vec::new();
        for path in paths {
            match &part {
                Part::Name(name) => next.push(path.join(name)),
                Part::Wildcard(names) => next.extend(children(&path, |it| names.matches(it))?),
                Part::Folders => next.extend(folders(path)?),
            }
        }
        paths = next;
    }
    let is_for_folders = pattern.ends_with(std::path::is_separator);
    paths.retain(|path| !is_for_folders && !path.is_dir() && path.symlink_metadata().is_ok());
    paths.sort();
    paths.dedup();
    // Checkpoints know files by their names as text.
    match paths.iter().find(|path| path.to_str().is_none()) {
        Some(path) => Err(Error::new(format!("the name of {} is not UTF-8", path.display()))
            .help("rename it, or use a pattern that it does not match")),
        None => Ok(paths),
    }
}

fn parts(pattern: &str) -> Result<Vec<Part<'_>>> {
    let components = Path::new(pattern).components().filter(|it| *it != Component::CurDir);
    let parts = components.map(|it| match (it, it.as_os_str().to_str()) {
        (_, Some("**")) => Ok(Part::Folders),
        (Component::Normal(_), Some(text)) if text.contains(WILDCARDS) => {
            Pattern::new(text).map(Part::Wildcard)
        }
        _ => Ok(Part::Name(it)),
    });
    parts.collect::<Result<_, _>>().map_err(|why| invalid(pattern, &why))
}

/// `top` and the folders below it. A link that leads back up is passed over, since the same files
/// would be found through it again.
fn folders(top: PathBuf) -> Result<Vec<PathBuf>> {
    let real = |path: &Path| fs::canonicalize(Path::new(".").join(path)).ok();
    let leads_up = |link: &Path| {
        let mut above = link.ancestors().skip(1).take_while(|it| it.starts_with(&top));
        real(link).is_some_and(|to| above.any(|it| real(it).is_some_and(|it| it.starts_with(&to))))
    };
    let (mut found, mut pending) = (Vec::new(), vec![top.clone()]);
    while let Some(folder) = pending.pop() {
        let below = children(&folder, |_| true)?.into_iter().filter(|it| it.is_dir());
        pending.extend(below.filter(|it| !(it.is_symlink() && leads_up(it))));
        found.push(folder);
    }
    Ok(found)
}

/// What is wanted and not hidden in `folder`, if that is one.
fn children(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let place = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let mut children = Vec::new();
    if place.is_dir() {
        let failure = |why| Error::io("read", place.display(), why);
        for entry in fs::read_dir(place).map_err(failure)? {
            let name = entry.map_err(failure)?.file_name();
            let text = name.to_string_lossy();
            if !text.starts_with('.') && is_wanted(&text) {
                children.push(folder.join(name));
            }
        }
    }
    Ok(children)
}

/// A pattern for a list of names with slashes in them, such as an archive or a bucket has. It
/// picks what it would among files and folders.
pub(super) struct Selection<'a> {
    text: &'a str,
    pattern: Pattern,
}

impl<'a> Selection<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let pattern = match text.trim_end_matches('/') {
            _ if text.contains(WILDCARDS) => Pattern::new(text),
            "" => Pattern::new("*"),
            folder => Pattern::new(&format!("{}/*", Pattern::escape(folder))),
        };
        Ok(Self { text, pattern: pattern.map_err(|why| invalid(text, &why))? })
    }

    fn picks(&self, name: &str) -> bool {
        const OPTIONS: MatchOptions = MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        self.pattern.matches_with(name, OPTIONS)
    }

    /// In the order of their names. A name that only looks like a pattern stands for itself.
    pub fn among<T>(&self, mut named: Vec<(String, T)>) -> Vec<(String, T)> {
        let is_exact = named.iter().any(|(name, _)| name == self.text);
        named.retain(|(name, _)| if is_exact { name == self.text } else { self.picks(name) });
        named.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
        named
    }
}

fn invalid(pattern: &str, why: &PatternError) -> Error {
    Error::invalid(format!("`{pattern}` is not a valid pattern: {}", why.msg))
}
