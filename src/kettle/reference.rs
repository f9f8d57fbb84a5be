//! The page that lists Kettle's types of step.

use super::types::Type;
use super::{entries, steps};

/// In Markdown.
pub(crate) fn reference() -> String {
    table("Steps", steps::all()) + "\n" + &table("Job entries", entries::all())
}

fn table<T: 'static>(title: &str, types: impl Iterator<Item = &'static Type<T>>) -> String {
    let mut types = Vec::from_iter(types);
    types.sort_by_key(|kind| kind.ids[0].to_lowercase());
    let header = "| type | refused options | limits and differences |\n|---|---|---|\n";
    format!("## {title}\n\n{header}{}", String::from_iter(types.into_iter().map(line)))
}

fn line<T>(Type { ids, lacks, notes, .. }: &Type<T>) -> String {
    let tag = |paths: &str| {
        paths.split('|').next().and_then(|it| it.rsplit('/').next()).map(str::to_owned)
    };
    let lacks =
        lacks.iter().map(|(paths, what)| format!("{what} (`{}`)", tag(paths).unwrap_or_default()));
    let cells =
        [format!("`{}`", ids.join("`, `")), Vec::from_iter(lacks).join("; "), notes.join(" ")];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
}
