//! The source keeps to the layers that the manual gives.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use regex::Regex;

#[test]
fn a_module_uses_only_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| *line != "## Layers");
    let table = table.skip_while(|line| !line.starts_with("| `")).take_while(|it| !it.is_empty());
    let mut depths = HashMap::new();
    for (depth, line) in table.enumerate() {
        let names = line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
        depths.extend(names.map(|name| (name, depth)));
    }

    // The root only exports, so a name that is taken from it counts as its module's.
    let exports = fs::read_to_string(root.join("src/lib.rs")).unwrap();
    let export = Regex::new(r"pub use (\w+)::([^;]+);").unwrap();
    let mut homes = HashMap::new();
    for (_, [module, names]) in export.captures_iter(&exports).map(|it| it.extract()) {
        homes.extend(names.split(|it: char| !it.is_alphanumeric()).map(|name| (name, module)));
    }

    let path = Regex::new(r"crate::(\w+)").unwrap();
    let mut uses = 0;
    for file in glob::glob(&format!("{}/src/**/*.rs", root.display())).unwrap().flatten() {
        let top = file.strip_prefix(root.join("src")).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let source = fs::read_to_string(&file).unwrap();
        let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        for (_, [name]) in code.flat_map(|line| path.captures_iter(line)).map(|it| it.extract()) {
            let used = if depths.contains_key(name) { Some(&name) } else { homes.get(name) };
            if let Some(used) = used.filter(|used| **used != module) {
                assert!(depths[used] > depths[module], "{} uses `{used}`", file.display());
                uses += 1;
            }
        }
    }
    assert!(uses > 1000, "only {uses} uses were found");
}
