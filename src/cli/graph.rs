//! `samovar graph`

use std::fmt::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::file::{Loaded, Values};
use super::scale::{TaskSize, job_on_spark};
use super::table;
use crate::error::Result;
use crate::runtime::{Diagram, DiagramHop};

#[derive(Args)]
pub(super) struct Options {
    /// A YAML, Kettle or Hop file
    file: PathBuf,
    /// `dot` is for Graphviz
    #[arg(long, default_value = "text")]
    format: Format,
    /// Draw the stages that it would have on Spark; they depend on its data
    #[arg(long)]
    spark: bool,
    #[command(flatten)]
    task: TaskSize,
    #[command(flatten)]
    values: Values,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Dot,
    Mermaid,
}

/// Steps or entries, which hops know by their positions.
struct Picture {
    /// The name and the type of each.
    boxes: Vec<(String, String)>,
    roots: Vec<usize>,
    arrows: Vec<Arrow>,
}

struct Arrow {
    from: usize,
    to: usize,
    /// Empty on the main line.
    label: String,
    /// Whether what it points to hangs under it in a tree.
    is_first: bool,
}

pub(super) async fn draw(options: &Options) -> Result<String> {
    let picture = match options.values.load(&options.file)? {
        Loaded::Job(_) if options.spark => return Err(job_on_spark()),
        Loaded::Transformation(it) if options.spark => {
            let stages = crate::spark::diagram(&it, options.task.task_size as u64).await?;
            Picture::of_transformation(&stages)
        }
        Loaded::Job(it) => Picture::of_job(&it.diagram()?),
        Loaded::Transformation(it) => Picture::of_transformation(&it.diagram()?),
    };
    Ok(match options.format {
        Format::Text => text(&picture),
        Format::Dot => dot(&picture),
        Format::Mermaid => mermaid(&picture),
    })
}

impl Picture {
    fn of_transformation(diagram: &Diagram) -> Self {
        let mut is_fed = vec![false; diagram.nodes.len()];
        let arrow = |hop: &DiagramHop| Arrow::new(hop, &mut is_fed);
        let mut arrows = Vec::from_iter(diagram.hops.iter().map(arrow));
        arrows.sort_by_key(|arrow| arrow.from);
        let roots = (0..is_fed.len()).filter(|step| !is_fed[*step]).collect();
        Self { boxes: boxes(diagram, "step"), roots, arrows }
    }

    fn of_job(diagram: &Diagram) -> Self {
        let (mut arrows, mut roots, mut is_drawn) =
            (Vec::new(), Vec::new(), vec![false; diagram.nodes.len()]);
        for root in 0..diagram.nodes.len() {
            let mut undrawn =
                Vec::from_iter((!std::mem::replace(&mut is_drawn[root], true)).then_some(root));
            roots.extend(&undrawn);
            while let Some(from) = undrawn.pop() {
                for hop in diagram.hops.iter().filter(|hop| hop.from == from) {
                    let arrow = Arrow::new(hop, &mut is_drawn);
                    undrawn.extend(arrow.is_first.then_some(hop.to));
                    arrows.push(arrow);
                }
            }
        }
        Self { boxes: boxes(diagram, "entry"), roots, arrows }
    }

    /// `name (type)`
    fn label(&self, position: usize) -> String {
        let (name, kind) = &self.boxes[position];
        table::printable(&format!("{name} ({kind})"))
    }
}

impl Arrow {
    /// Marks what it points to.
    fn new(hop: &DiagramHop, is_reached: &mut [bool]) -> Self {
        let is_first = !std::mem::replace(&mut is_reached[hop.to], true);
        Self { from: hop.from, to: hop.to, label: table::printable(&hop.port), is_first }
    }
}

fn boxes(diagram: &Diagram, default_kind: &str) -> Vec<(String, String)> {
    let nodes = diagram.nodes.iter();
    nodes.map(|it| (it.name.clone(), it.kind.as_deref().unwrap_or(default_kind).into())).collect()
}

/// A tree from each source. A step with several inputs hangs under the first, and the others point
/// to it.
fn text(picture: &Picture) -> String {
    let mut text = String::new();
    let sources = picture.roots.iter().rev().copied();
    // Each with what goes before its name and before the lines under it, and whether it is drawn here.
    let mut undrawn: Vec<_> =
        sources.map(|step| (step, String::new(), String::new(), true)).collect();
    while let Some((step, before, under, is_here)) = undrawn.pop() {
        if !is_here {
            _ = writeln!(text, "{before}to {}", table::printable(&picture.boxes[step].0));
            continue;
        }
        _ = writeln!(text, "{before}{}", picture.label(step));
        let mut readers = Vec::from_iter(picture.arrows.iter().filter(|it| it.from == step));
        // The main line goes last, and straight down.
        readers.sort_by_key(|hop| !hop.label.is_empty());
        for (index, hop) in readers.iter().enumerate() {
            let (is_here, port) = (hop.is_first, hop.label.clone());
            let port = if port.is_empty() { port } else { format!(" {port} ─") };
            undrawn.push(match index {
                0 if is_here && hop.label.is_empty() => {
                    (hop.to, format!("{under}▼\n{under}"), under.clone(), true)
                }
                0 => (hop.to, format!("{under}└─{port}▶ "), format!("{under}    "), is_here),
                _ => (hop.to, format!("{under}├─{port}▶ "), format!("{under}│   "), is_here),
            });
        }
    }
    text
}

fn dot(picture: &Picture) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;"))
    };
    let mut text = String::from("digraph {\n  node [shape=box];\n");
    for position in 0..picture.boxes.len() {
        _ = writeln!(text, "  s{position} [label={}];", quoted(&picture.label(position)));
    }
    for Arrow { from, to, label: port, .. } in &picture.arrows {
        _ = writeln!(text, "  s{from} -> s{to} [label={}];", quoted(port));
    }
    text + "}\n"
}

fn mermaid(picture: &Picture) -> String {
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
    for position in 0..picture.boxes.len() {
        _ = writeln!(text, "  s{position}[\"{}\"]", escaped(&picture.label(position)));
    }
    for Arrow { from, to, label: port, .. } in &picture.arrows {
        let port = if port.is_empty() { String::new() } else { format!("|\"{}\"|", escaped(port)) };
        _ = writeln!(text, "  s{from} -->{port} s{to}");
    }
    text
}
