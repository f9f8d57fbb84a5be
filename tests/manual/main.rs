//! Runs the snippets of the README and the manual, as they stand in the pages.
//!
//! Each block is found by its fence, so a new one is tried without being listed, and fails until it
//! has what it needs: files in `inputs.sh`, or steps around it in `yaml.rs`. What names a server is
//! only checked offline. With `--nocapture`, the tests say which blocks those are.

mod commands;
mod folder;
mod pages;
mod sh;
mod shell;
mod yaml;

use std::fs;

use folder::{Folder, ROOT};

#[test]
fn each_block_is_in_a_language_that_is_tested() {
    let library = fs::read_to_string(format!("{ROOT}/src/lib.rs")).unwrap();
    for block in pages::blocks() {
        match &*block.language {
            "yaml" | "sh" | "toml" | "text" => {}
            "rust" => {
                let included = format!("include_str!(\"../{}\")", block.page);
                assert!(library.contains(&included), "{block}: its page is no doctest");
            }
            other => panic!("{block}: nothing runs a block of `{other}`"),
        }
    }
}

#[test]
fn cargo_reads_each_list_of_dependencies() {
    for block in pages::blocks_of("toml") {
        let folder = Folder::new();
        let dependencies = block.text.replace("../samovar", ROOT);
        folder.write("lib.rs", "");
        let package = "[package]\nname = 'host'\n[lib]\npath = 'lib.rs'\n[workspace]\n";
        folder.write("Cargo.toml", &format!("{package}{dependencies}"));
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["metadata", "--offline", "--no-deps", "--manifest-path"]);
        let read = folder::output(cargo.arg(folder.path("Cargo.toml"))).unwrap();
        assert!(read.contains(r#""name":"samovar""#), "{block}: {read}");
    }
}

#[test]
fn each_example_program_is_listed() {
    let page = fs::read_to_string(format!("{ROOT}/docs/library.md")).unwrap();
    for name in pages::names_in("examples", ".rs") {
        assert!(page.contains(&format!("(../{name})")), "docs/library.md lacks {name}");
    }
}
