//! A `.kjb` or `.hwf` file as a job. Its hops are read at once, and each entry is lowered onto native
//! ones whenever it runs, since variables change on the way.

#[cfg(feature = "cli")]
mod convert;
mod entry;
mod reader;

use std::collections::HashMap;
use std::sync::Arc;

use self::entry::{Lowered, Source};
use super::document::Element;
use super::entries::JOB_LOG_TABLE;
use super::origin::File;
use super::scope::{Scope, Values};
use super::value::is_true;
use super::xml::unsupported;
use crate::LogTables;
use crate::definition::Parameters;
use crate::error::{Error, Result};
use crate::job::{Declaration, Job, Origin};

const JOB_LOG: &str = "job-log-table";
const ENTRIES: &str = "entries/entry|actions/action";

/// An entry that can be reached from the start, by its position in the file.
struct Placed {
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `convert` reads it"))]
    position: usize,
    declaration: Declaration,
}

impl File {
    pub fn job(self) -> Result<Job> {
        let mut job = Job::new(self.document.name());
        job.entries = self.entries()?.into_iter().map(|it| it.declaration).collect();
        job.problems = self.refusals();
        job.file = self.document.path.canonicalize().ok();
        job.is_lenient = true;
        job.reader = Some(Arc::clone(&self.project) as _);
        job.origin = Some(Arc::new(self));
        Ok(job)
    }

    /// In the order in which they are first reached.
    fn entries(&self) -> Result<Vec<Placed>> {
        let document = &self.document;
        let elements = document.root.all(ENTRIES);
        let key = |element: &Element, name, copy| {
            (element.text(name).to_lowercase(), element.text(copy).trim().parse().unwrap_or(0u32))
        };
        let keys = elements.iter().enumerate().rev().map(|(at, it)| (key(it, "name", "nr"), at));
        let positions = HashMap::<_, _>::from_iter(keys);
        let name = |at: usize| match key(elements[at], "name", "nr").1 {
            0 => elements[at].text("name").to_owned(),
            copy => format!("{} (copy {copy})", elements[at].text("name")),
        };
        // For each entry, those that follow its failure and its success.
        let mut followers = vec![[Vec::new(), Vec::new()]; elements.len()];
        for hop in
            document.root.all("hops/hop").into_iter().filter(|it| it.flag("enabled") != Some(false))
        {
            let ends = [key(hop, "from", "from_nr"), key(hop, "to", "to_nr")];
            let [Some(&from), Some(&to)] = ends.map(|it| positions.get(&it)) else { continue };
            let outcomes = match hop.flag("unconditional") {
                Some(true) => vec![false, true],
                _ if elements[from].text("type") == "SPECIAL" => Vec::new(),
                _ => vec![hop.flag("evaluation") != Some(false)],
            };
            outcomes.into_iter().for_each(|it| followers[from][usize::from(it)].push(to));
        }
        let start = elements
            .iter()
            .position(|it| is_start(it))
            .ok_or_else(|| self.mistake("the job has no start entry"))?;
        if elements[start].flag("repeat") == Some(true) {
            followers[start].iter_mut().for_each(|it| it.push(start));
        }

        let (mut placed, mut is_seen, mut unseen) =
            (Vec::new(), vec![false; elements.len()], vec![start]);
        while let Some(position) = unseen.pop() {
            if std::mem::replace(&mut is_seen[position], true) {
                continue;
            }
            let [on_failure, on_success] = &followers[position];
            unseen.extend(on_failure.iter().rev().chain(on_success.iter().rev()));
            let names = |positions: &[usize]| Vec::from_iter(positions.iter().copied().map(name));
            let declaration = Declaration {
                on_success: Some(names(on_success)),
                on_failure: names(on_failure),
                ..self.declaration(&name(position), position, elements[position])
            };
            placed.push(Placed { position, declaration });
        }
        Ok(placed)
    }

    /// Without its hops.
    fn declaration(&self, name: &str, position: usize, element: &Element) -> Declaration {
        let (id, location) = (element.text("type"), self.document.location(element));
        let entry = Lowered { file: self.clone(), position, aborts: id == "ABORT" };
        let timeout = Some(element.text("wait_timeout").trim()).filter(|it| !it.is_empty());
        Declaration {
            kind: Some(id.to_owned()),
            position: element.position(),
            is_parallel: element.flag("parallel") == Some(true),
            is_join: id == "JOIN",
            is_for_each_row: is_true(element.text("exec_per_row")),
            keeps_errors: super::entries::find(id).is_some_and(|it| it.own.keeps_errors),
            timeout: timeout.map(|it| format!("{it}ms").as_str().into()),
            locate: Arc::new(move |_| Some(location.clone())),
            ..Declaration::new(name, Some(Arc::new(entry)))
        }
    }

    fn scope_with(&self, variables: Arc<Values>) -> Scope {
        let (project, document) = (Arc::clone(&self.project), Arc::clone(&self.document));
        Scope { project, document, variables, callers: Vec::new() }
    }

    fn job_log_table(&self) -> Option<&Element> {
        self.document.root.all(JOB_LOG).into_iter().find(|it| is_log_table(it))
    }

    /// Of the options of the job as a whole. The others only tune Kettle's own engine.
    fn refusals(&self) -> Vec<Error> {
        let root = &self.document.root;

        let tables = root.children.iter().filter(|it| is_log_table(it) && it.key != JOB_LOG);
        let old = root
            .all("logtable")
            .into_iter()
            .filter(|it| !it.text.is_empty() && !root.text("logconnection").is_empty());
        let tables = tables.chain(old).map(|it| ("this kind of log table for a job", it));
        let shared = root.all("unique_connections").into_iter().filter(|it| is_true(&it.text));
        let all = tables.chain(shared.map(|it| ("one transaction for a whole job", it)));
        all.map(|(what, it)| unsupported(what).at(self.document.location(it))).collect()
    }
}

fn is_log_table(element: &Element) -> bool {
    element.key.ends_with("log-table")
        && ["table", "connection"].iter().all(|it| !element.text(it).is_empty())
}

fn is_start(entry: &Element) -> bool {
    entry.text("type") == "SPECIAL" && entry.flag("dummy") != Some(true)
}

impl Origin for File {
    fn variables(&self, given: &Parameters) -> Result<Values> {
        Ok(Arc::unwrap_or_clone(self.scope(given)?.variables))
    }

    fn log_tables(&self, variables: Arc<Values>) -> Result<Option<LogTables>> {
        let Some(element) = self.job_log_table() else { return Ok(None) };
        let source = Source { element, scope: &self.scope_with(variables), secrets: None };
        let (mut natives, notes) = source.lower(&JOB_LOG_TABLE, Values::new());
        Error::all(notes.problems)?;
        natives
            .list
            .pop()
            .map(|(_, options)| serde_json::from_value(options).map_err(Error::invalid))
            .transpose()
    }
}
