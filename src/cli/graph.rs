//! `samovar graph`

use std::fmt::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{file, table};
use crate::definition::Declaration;
use crate::error::{Error, Result};
use crate::kettle::Project;
use crate::plan::Graph;

#[derive(Args)]
pub(super) struct Options {
    /// A YAML, Kettle or Hop file
    file: PathBuf,
    /// `dot` is for Graphviz
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Dot,
    Mermaid,
}

pub(super) fn draw(options: &Options) -> Result<String> {
    let transformation = match Project::reads(&options.file) {
        true => Project::new().open(&options.file)?.outline()?,
        false => file::load_yaml(&options.file)?,
    };
    let (steps, mut problems) = (&transformation.steps, transformation.problems.clone());
    let graph = Graph::new(steps, &mut problems)?;
    Error::all(problems)?;
    Ok(match options.format {
        Format::Text => text(steps, &graph),
        Format::Dot => dot(steps, &graph),
        Format::Mermaid => mermaid(steps, &graph),
    })
}

/// `name (type)`
fn label(step: &Declaration) -> String {
    table::printable(&format!("{} ({})", step.name, step.kind.as_deref().unwrap_or("step")))
}

/// Each hop as its two steps and the name of its port.
fn hops(graph: &Graph) -> impl Iterator<Item = (usize, usize, String)> {
    let hops = graph.steps.iter().flat_map(|step| &step.readers);
    hops.map(|hop| (hop.from, hop.to, table::printable(&graph.steps[hop.from].outputs[hop.output])))
}

/// A tree from each source. A step with several inputs hangs under the first, and the others point
/// to it.
fn text(steps: &[Declaration], graph: &Graph) -> String {
    let mut text = String::new();
    let sources = (0..steps.len()).rev().filter(|step| graph.steps[*step].inputs.is_empty());
    // Each with what goes before its name and before the lines under it, and whether it is drawn here.
    let mut undrawn: Vec<_> =
        sources.map(|step| (step, String::new(), String::new(), true)).collect();
    while let Some((step, before, under, is_here)) = undrawn.pop() {
        if !is_here {
            _ = writeln!(text, "{before}to {}", table::printable(&steps[step].name));
            continue;
        }
        _ = writeln!(text, "{before}{}", label(&steps[step]));
        let mut readers = graph.steps[step].readers.clone();
        // The main line goes last, and straight down.
        readers.sort_by_key(|hop| hop.output != 0);
        for (index, hop) in readers.iter().enumerate() {
            let is_here = graph.steps[hop.to].inputs[0][0] == *hop;
            let port = table::printable(&graph.steps[step].outputs[hop.output]);
            let port = if port.is_empty() { port } else { format!(" {port} ─") };
            undrawn.push(match index {
                0 if is_here && hop.output == 0 => {
                    (hop.to, format!("{under}▼\n{under}"), under.clone(), true)
                }
                0 => (hop.to, format!("{under}└─{port}▶ "), format!("{under}    "), is_here),
                _ => (hop.to, format!("{under}├─{port}▶ "), format!("{under}│   "), is_here),
            });
        }
    }
    text
}

fn dot(steps: &[Declaration], graph: &Graph) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;"))
    };
    let mut text = String::from("digraph {\n  node [shape=box];\n");
    for (position, step) in steps.iter().enumerate() {
        _ = writeln!(text, "  s{position} [label={}];", quoted(&label(step)));
    }
    for (from, to, port) in hops(graph) {
        _ = writeln!(text, "  s{from} -> s{to} [label={}];", quoted(&port));
    }
    text + "}\n"
}

fn mermaid(steps: &[Declaration], graph: &Graph) -> String {
    let plain = |char: char| char.is_alphanumeric() || " _-.()".contains(char);
    let escaped = |text: &str| -> String {
        text.chars()
            .map(
                |char| {
                    if plain(char) { char.to_string() } else { format!("#{};", u32::from(char)) }
                },
            )
            .collect()
    };
    let mut text = String::from("flowchart TD\n");
    for (position, step) in steps.iter().enumerate() {
        _ = writeln!(text, "  s{position}[\"{}\"]", escaped(&label(step)));
    }
    for (from, to, port) in hops(graph) {
        let port = if port.is_empty() { port } else { format!("|\"{}\"|", escaped(&port)) };
        _ = writeln!(text, "  s{from} -->{port} s{to}");
    }
    text
}
