//! The page that lists Kettle's types of step.

use super::{entries, steps};

/// In Markdown.
pub(crate) fn reference() -> String {
    let mut types = Vec::from_iter(steps::all());
    types.sort_by_key(|kind| kind.ids[0].to_lowercase());
    let row = |kind: &&steps::StepType| line(kind.ids, kind.lacks, kind.notes);
    let mut entries = Vec::from_iter(entries::all());
    entries.sort_by_key(|kind| kind.ids[0]);
    let entries = entries.iter().map(|kind| line(kind.ids, kind.lacks, kind.notes));
    table("Steps", types.iter().map(row)) + "\n" + &table("Job entries", entries)
}

fn table(title: &str, lines: impl Iterator<Item = String>) -> String {
    let header = "| type | refused options | limits and differences |\n|---|---|---|\n";
    format!("## {title}\n\n{header}{}", String::from_iter(lines))
}

fn line(ids: &[&str], lacks: &[(&str, &str)], notes: &[&str]) -> String {
    let tag = |paths: &str| {
        paths.split('|').next().and_then(|it| it.rsplit('/').next()).map(str::to_owned)
    };
    let lacks =
        lacks.iter().map(|(paths, what)| format!("{what} (`{}`)", tag(paths).unwrap_or_default()));
    let cells =
        [format!("`{}`", ids.join("`, `")), Vec::from_iter(lacks).join("; "), notes.join(" ")];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
}
