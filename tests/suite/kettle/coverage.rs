//! No type of step or entry is without a test.

use std::path::Path;

use super::cases::{CASES, files};
use crate::files::Folder;

/// The files that need a server, and so are run by tests of their own.
const RUN_ELSEWHERE: [&str; 3] = ["kafka", "web", "MAIL.kjb"];

#[test]
fn each_type_is_in_a_file_whose_results_are_checked() {
    let read = |it: &Path| std::fs::read_to_string(Path::new(CASES).join(it)).unwrap_or_default();
    let is_case = |file: &Path| {
        let expected = read(&file.with_extension("expected"));
        !expected.is_empty() && !expected.starts_with("## fails 7")
            || RUN_ELSEWHERE.iter().any(|it| file.starts_with(it))
    };
    let (cases, others): (Vec<_>, Vec<_>) = files().into_iter().partition(|it| is_case(it));
    let mut tested = String::from_iter(cases.iter().map(|it| read(it)));
    let children = others.iter().filter(|it| tested.contains(it.to_str().unwrap()));
    let children = String::from_iter(children.map(|it| read(it)));
    tested += &children;

    let reference = Folder::new().samovar("steps --kettle").with_code(0).stdout;
    let types = reference.lines().filter_map(|it| it.strip_prefix("| `")?.split("` |").next());
    let (types, is_tested) = (Vec::from_iter(types), |id| tested.contains(&format!("<type>{id}<")));
    let untested = Vec::from_iter(types.iter().filter(|ids| !ids.split("`, `").any(is_tested)));
    assert!(types.len() > 100 && untested.is_empty(), "{untested:?}");
}
