//! Finds the blocks in the pages, and reports how each one fared.

use std::fmt::{self, Display};
use std::fs;

use crate::folder::ROOT;

pub struct Block {
    pub page: String,
    line: usize,
    pub language: String,
    pub text: String,
    /// What it prints, if a `text` block follows with no prose between.
    pub output: Option<String>,
}

/// How far a block or a command could be tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tried {
    Run,
    Checked,
    Skipped,
}

impl Display for Block {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{}:{}", self.page, self.line)
    }
}

pub fn names_in(folder: &str, extension: &str) -> Vec<String> {
    let entries = fs::read_dir(format!("{ROOT}/{folder}")).unwrap();
    let names = entries.map(|it| format!("{folder}/{}", it.unwrap().file_name().display()));
    let mut names = Vec::from_iter(names.filter(|name| name.ends_with(extension)));
    names.sort();
    names
}

pub fn blocks() -> Vec<Block> {
    let pages = ["README.md".to_owned()].into_iter().chain(names_in("docs", ".md"));
    pages.flat_map(|page| blocks_in(&page)).collect()
}

pub fn blocks_of(language: &str) -> Vec<Block> {
    let blocks = Vec::from_iter(blocks().into_iter().filter(|it| it.language == language));
    assert!(!blocks.is_empty(), "no block of {language} was found");
    blocks
}

pub fn blocks_in(page: &str) -> Vec<Block> {
    let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let (mut lines, mut blocks) = (text.lines().zip(1..), Vec::<Block>::new());
    let mut follows_block = false;
    while let Some((fence, line)) = lines.next() {
        let Some(language) = fence.trim_start().strip_prefix("```") else {
            follows_block &= fence.is_empty();
            continue;
        };
        let indent = fence.len() - fence.trim_start().len();
        let inside = lines.by_ref().map(|it| it.0).take_while(|it| it.trim() != "```");
        let text =
            String::from_iter(inside.flat_map(|it| [it.get(indent..).unwrap_or_default(), "\n"]));
        match blocks.last_mut().filter(|_| follows_block && language == "text") {
            Some(above) => above.output = Some(text),
            None => {
                let (page, language) = (page.to_owned(), language.to_owned());
                blocks.push(Block { page, line, language, text, output: None });
            }
        }
        follows_block = true;
    }
    blocks
}

/// Tries them all before it fails, so that one run shows every broken block.
pub fn try_each(blocks: &[Block], mut attempt: impl FnMut(&Block) -> Result<Tried, String>) {
    let mut failures = Vec::new();
    for block in blocks {
        match attempt(block) {
            Ok(tried) => println!("{tried:?}: {} at {block}", block.language),
            Err(why) => failures.push(format!("{block}:\n{}\n{why}", block.text)),
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}
