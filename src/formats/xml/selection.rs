//! Divides the user's paths between the walk over the file and the elements that it holds.
//!
//! The walk sees one start tag at a time, so it takes a path's steps for as long as names,
//! attributes and positions decide them. The element that it then stands on is held in memory, and
//! the other steps are taken there.

use indexmap::IndexMap;

use super::xpath::{self, Expr, Function, Path, Reading, Step, Syntax, Test, about, unsupported};
use crate::error::{Error, Result, every};

/// Where the records and their fields are.
pub(crate) struct Selection {
    pub(super) records: Pattern,
    pub(super) fields: IndexMap<String, Field>,
    /// The paths that lead out of the elements that are held.
    pub(super) outer: Vec<Outer>,
}

pub(super) struct Pattern {
    /// For the walk. They are all elements.
    pub walked: Vec<Step>,
    /// From the element that `walked` leads to.
    pub held: Vec<Step>,
}

pub(super) enum Field {
    /// It starts some levels above the record.
    Inner { levels: usize, steps: Vec<Step>, reading: Reading },
    /// With its position in [`Selection::outer`].
    Outer(usize),
}

pub(super) struct Outer {
    pub field: String,
    /// How far above the held element it starts; with `None`, at the document.
    pub levels: Option<usize>,
    pub pattern: Pattern,
    pub reading: Reading,
    /// Whether a start tag is enough for the steps that are `held`.
    pub is_in_tag: bool,
}

impl Selection {
    pub fn new(
        records: &str,
        paths: &IndexMap<String, String>,
        has_exact_names: bool,
    ) -> Result<Self> {
        let syntax = Syntax { has_exact_names, ..Syntax::default() };
        let pattern = record_pattern(records, syntax).map_err(|error| about(records, error))?;
        let mut selection = Self { records: pattern, fields: IndexMap::new(), outer: Vec::new() };
        let fields = every(paths.iter().map(|(name, xpath)| {
            let field = selection.field(name, xpath, syntax);
            Ok((name.clone(), field.map_err(|error| about(xpath, error).in_field(name))?))
        }))?;
        Ok(Self { fields: fields.into_iter().collect(), ..selection })
    }

    fn field(&mut self, name: &str, xpath: &str, syntax: Syntax) -> Result<Field> {
        let (reading, path) = match &xpath::parse(xpath, syntax)? {
            Expr::Path(path) => (Reading::Only, path.clone()),
            Expr::Call(Function::Of(reading), arguments)
                if let [Expr::Path(path)] = &arguments[..] =>
            {
                (*reading, path.clone())
            }
            _ => {
                return Err(unsupported("a field that is not a path, or one function of a path")
                    .help("work it out in a `compute` step"));
            }
        };
        let held = &self.records.held;
        let depth = held.iter().map(descent).sum::<isize>();
        let is_up = |step: &&Step| step.test == Test::Parent && step.predicates.is_empty();
        let ups = path.steps.iter().take_while(is_up).count();
        if !path.is_absolute && ups as isize <= depth {
            check_inside(&path.steps, depth)?;
            return Ok(Field::Inner { levels: ups, steps: path.steps[ups..].into(), reading });
        }
        if !path.is_absolute && held.iter().any(|step| step.is_deep) {
            return Err(unsupported("`..` when `records` has `//` after a condition on content"));
        }
        if reading == Reading::Count {
            return Err(unsupported("`count()` outside the record"));
        }
        let (levels, steps) = match path.is_absolute {
            true => (None, &path.steps[..]),
            false => (Some(ups - depth as usize), &path.steps[ups..]),
        };
        if steps.iter().any(|step| step.is_deep) {
            return Err(unsupported("`//` outside the record")
                .help("write `.//` to search the record, or else name each step"));
        }
        let pattern = Pattern::new(steps)?;
        let is_in_tag = is_in_tag(&pattern.held, reading);
        if pattern.walked.is_empty() && (path.is_absolute || !is_in_tag) {
            return Err(unsupported("reading the content of an element around the records")
                .help("name one of its attributes or children"));
        }
        self.outer.push(Outer { field: name.to_owned(), levels, pattern, reading, is_in_tag });
        Ok(Field::Outer(self.outer.len() - 1))
    }
}

fn record_pattern(xpath: &str, syntax: Syntax) -> Result<Pattern> {
    let Expr::Path(Path { steps, .. }) = xpath::parse(xpath, syntax)? else {
        return Err(Error::invalid("`records` must be a path, such as `/orders/order`"));
    };
    let pattern = Pattern::new(&steps)?;
    let is_deep = |steps: &[Step]| steps.iter().any(|step| step.is_deep);
    if pattern.walked.is_empty() {
        Err(unsupported("this start of `records`").help("start with the root element's name"))
    } else if is_deep(&pattern.walked) && is_deep(&pattern.held) {
        Err(unsupported("`//` both before and after a condition on content"))
    } else {
        Ok(pattern)
    }
}

impl Pattern {
    fn new(steps: &[Step]) -> Result<Self> {
        let (mut walked, mut held) = (Vec::new(), steps.to_vec());
        for step in steps.iter().take_while(|step| matches!(step.test, Test::Element(_))) {
            let decided = step.predicates.iter().take_while(|it| is_decided_by_tag(it)).count();
            let (early, late) = step.predicates.split_at(decided);
            // To be counted, its siblings must be held too.
            if late.iter().any(is_positional) {
                break;
            }
            walked.push(Step { predicates: early.to_vec(), ..step.clone() });
            held.remove(0);
            if !late.is_empty() {
                held.insert(
                    0,
                    Step { is_deep: false, test: Test::Itself, predicates: late.into() },
                );
                break;
            }
        }
        check_inside(&held, 0)?;
        Ok(Self { walked, held })
    }
}

/// How many levels a step goes down, at least.
fn descent(step: &Step) -> isize {
    match step.test {
        Test::Itself => 0,
        Test::Parent => -1,
        _ => 1,
    }
}

/// Refuses steps that could leave an element, from `depth` levels inside it.
fn check_inside(steps: &[Step], mut depth: isize) -> Result<()> {
    for step in steps {
        depth += descent(step);
        let leaves = |expr: &Expr| matches!(expr, Expr::Path(it) if it.is_absolute || check_inside(&it.steps, depth).is_err());
        if depth < 0 || step.predicates.iter().any(|it| has(it, &leaves)) {
            return Err(unsupported(
                "leaving the record in a condition or in the middle of a path",
            )
            .help("read that value as a field of its own, and `filter` by it"));
        }
    }
    Ok(())
}

/// Whether `is` holds for the expression or a part of it, leaving aside its paths' conditions.
fn has(expr: &Expr, is: &dyn Fn(&Expr) -> bool) -> bool {
    is(expr)
        || match expr {
            Expr::Compare(parts, ..) => parts.iter().any(|it| has(it, is)),
            Expr::Call(_, parts) => parts.iter().any(|it| has(it, is)),
            _ => false,
        }
}

fn is_positional(predicate: &Expr) -> bool {
    matches!(predicate, Expr::Number(_) | Expr::Call(Function::Of(Reading::Count), _))
        || has(predicate, &|it| matches!(it, Expr::Call(Function::Position | Function::Last, _)))
}

/// Whether a start tag and the siblings before it are enough to tell.
fn is_decided_by_tag(expr: &Expr) -> bool {
    let is_local = |path: &Path, reading| !path.is_absolute && is_in_tag(&path.steps, reading);
    match expr {
        Expr::Text(_) | Expr::Number(_) => true,
        Expr::Path(path) => is_local(path, Reading::Only),
        Expr::Compare(parts, ..) => parts.iter().all(is_decided_by_tag),
        Expr::Call(Function::Of(reading), parts) => {
            matches!(&parts[..], [Expr::Path(path)] if is_local(path, *reading))
        }
        Expr::Call(function, parts) => {
            *function != Function::Last && parts.iter().all(is_decided_by_tag)
        }
    }
}

fn is_in_tag(steps: &[Step], reading: Reading) -> bool {
    match steps {
        [] => matches!(reading, Reading::Name | Reading::LocalName),
        [Step { is_deep: false, test: Test::Attribute(_), predicates }] => {
            predicates.iter().all(is_decided_by_tag)
        }
        _ => false,
    }
}
