//! Which copy of which step gets a row.

use serde_json::json;

use super::Walk;
use crate::error::{Error, Result};
use crate::kettle::assembly::Stream;
use crate::kettle::field::{Fields, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::step::Purpose;

const MOST_COPIES: usize = 1024;

/// How many copies a step has, and how rows are partitioned among them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Spread {
    pub copies: usize,
    partitioning: Option<Partitioning>,
}

#[derive(Clone, PartialEq)]
struct Partitioning {
    ids: Vec<String>,
    /// With `None`, every partition gets every row.
    field: Option<String>,
}

impl Spread {
    pub fn read(xml: Xml) -> Self {
        let methods = [("none", None), ("ModPartitioner|Mod", Some(true)), ("Mirror", Some(false))];
        let partitioning =
            xml.choice("partitioning/method", &methods).map(|is_by_field| Partitioning {
                ids: partitions(xml)
                    .map_err(|error| xml.report("partitioning", error))
                    .unwrap_or_default(),
                field: is_by_field.then(|| xml.text("partitioning/field_name").to_owned()),
            });
        let copies = match &partitioning {
            Some(partitioning) => partitioning.ids.len(),
            None => xml.number("copies").unwrap_or(1),
        };
        if copies > MOST_COPIES {
            xml.report(
                "copies",
                Error::invalid(format!("a step can have at most {MOST_COPIES} copies")),
            );
        }
        if xml.is_set("custom_distribution") {
            xml.refuse("custom_distribution", "a row distribution plug-in");
        }
        Self { copies: if copies > MOST_COPIES { 1 } else { copies.max(1) }, partitioning }
    }

    pub fn variables(&self, step: &str, copy: usize) -> Vec<(String, String)> {
        let id = self.partitioning.as_ref().and_then(|it| it.ids.get(copy));
        let values = [
            ("Name", step.to_owned()),
            ("CopyNr", copy.to_string()),
            ("Unique.Number", copy.to_string()),
            ("Unique.Count", self.copies.to_string()),
            ("Partition.ID", id.cloned().unwrap_or_default()),
            ("Partition.Number", id.map(|_| format!("{copy:02}")).unwrap_or_default()),
        ];
        let named =
            |owner| values.clone().map(|(name, it)| (format!("Internal.{owner}.{name}"), it));
        ["Step", "Transform"].into_iter().flat_map(named).collect()
    }
}

/// The names of the partitions of a step's schema.
fn partitions(xml: Xml) -> Result<Vec<String>> {
    let name = xml.text("partitioning/schema_name");
    let schemas = xml.scope().document.root.all("info/partitionschemas/partitionschema");
    let (ids, count): (Vec<String>, _) = match schemas.iter().find(|it| it.text("name") == name) {
        Some(it) => (
            it.all("partition/id").iter().map(|id| id.text.clone()).collect(),
            (it.flag("dynamic") == Some(true)).then(|| it.text("partitions_per_slave").to_owned()),
        ),
        None => {
            let missing = || Error::not_known_yet(format!("there is no partition schema `{name}`"));
            let it = xml.scope().metadata("partition", name)?.ok_or_else(missing)?;
            let count =
                it["numberOfPartitions"].as_str().filter(|_| it["dynamicallyDefined"] == true);
            (
                serde_json::from_value(it["partitionIDs"].clone()).unwrap_or_default(),
                count.map(Into::into),
            )
        }
    };
    let Some(count) = count.map(|it| xml.substitute(&it)).filter(|it| !it.is_empty()) else {
        return Ok(ids);
    };
    let count: usize = count.trim().parse().map_err(|_| {
        Error::not_known_yet(format!("the partition schema `{name}` has `{count}` partitions"))
    })?;
    Ok((1..=count.min(MOST_COPIES + 1)).map(|number| format!("Partition-{number}")).collect())
}

impl Walk<'_> {
    /// Ends a step that has been lowered, and puts its rows in its readers' inboxes. The current
    /// stream is then its output.
    pub(super) async fn route(
        &mut self,
        step: &mut Lowering<'_>,
        at: usize,
        input: &Fields,
    ) -> Result<()> {
        let output = step.finish().await?;
        let vertex = &self.graph.steps[at];
        let (readers, errors, sent) =
            (vertex.readers.clone(), vertex.errors, std::mem::take(&mut step.sent));
        if let Some((_, target)) = errors {
            let fields = if step.rejects_whole_rows { &output.fields } else { input };
            step.gather_rejected(fields).await?;
            // A preview may leave the target out, and rejected rows that nothing reads fail a run.
            if step.assembly.purpose == Purpose::Preview && !step.current.ports.is_empty() {
                step.pass().await?;
            }
            let rejected = step.current.clone();
            self.deliver(step, at, &[target], rejected, true).await?;
        }
        let mut others = readers.clone();
        for (name, stream) in sent {
            if let Some(&target) =
                readers.iter().find(|it| self.graph.steps[**it].name.eq_ignore_ascii_case(&name))
            {
                others.retain(|other| *other != target);
                self.deliver(step, at, &[target], stream, true).await?;
            }
        }
        let distributes = self.graph.steps[at].element.flag("distribute").unwrap_or(true);
        self.deliver(step, at, &others, output.clone(), distributes).await?;
        step.switch_to(output).await
    }

    async fn deliver(
        &mut self,
        step: &mut Lowering<'_>,
        at: usize,
        readers: &[usize],
        stream: Stream,
        distributes: bool,
    ) -> Result<()> {
        // Each a step, one of its copies, and the rows for that.
        let mut queues = Vec::new();
        let mut is_partitioned = false;
        for &reader in readers.iter().filter(|_| !stream.ports.is_empty()) {
            let (own, theirs) = (&self.spreads[at], &self.spreads[reader]);
            let repartitioning = theirs.partitioning.as_ref().filter(|_| own != theirs);
            is_partitioned |= theirs.partitioning.is_some();
            match repartitioning.map(|it| it.field.as_ref()) {
                Some(Some(field)) => {
                    let parts = step.partition(stream.clone(), field, theirs.copies).await?;
                    queues
                        .extend(parts.into_iter().enumerate().map(|(copy, it)| (reader, copy, it)));
                }
                None if own.copies == theirs.copies => {
                    queues.push((reader, step.whole.copy, stream.clone()))
                }
                _ => queues.extend((0..theirs.copies).map(|copy| (reader, copy, stream.clone()))),
            }
        }
        if distributes && !is_partitioned && queues.len() > 1 {
            let dealt = step.deal(stream, queues.len()).await?;
            queues.iter_mut().zip(dealt).for_each(|(queue, stream)| queue.2 = stream);
        }
        for (reader, copy, stream) in queues {
            self.inboxes[reader][copy].push((self.graph.steps[at].name.to_owned(), stream));
        }
        Ok(())
    }
}

impl Lowering<'_> {
    /// Gives the last native step the name of the whole, and returns the output.
    async fn finish(&mut self) -> Result<Stream> {
        self.drop_temporaries().await?;
        let has_output = !self.current.ports.is_empty();
        let last =
            self.assembly.parts[self.first_part..].last().filter(|it| it.whole == self.whole);
        match last {
            None if !has_output && !self.fields().is_open => self.add("rows", json!([])).await?,
            Some(last) if !has_output || self.current.ports == [last.name.clone()] => {}
            _ => self.pass().await?,
        }
        let Some(last) = self.assembly.parts.last_mut() else { return Ok(Stream::default()) };
        let old = std::mem::replace(&mut last.name, self.name.clone());
        let sent = self.sent.iter_mut().flat_map(|(_, stream)| &mut stream.ports);
        for port in
            sent.chain(&mut self.current.ports).chain(&mut self.rejected).chain([&mut old.clone()])
        {
            let Some(rest) =
                port.strip_prefix(&old).filter(|it| it.is_empty() || it.starts_with('.'))
            else {
                continue;
            };
            let new = format!("{}{rest}", self.name);
            let fields = self.assembly.ports.get(port).cloned();
            self.assembly.ports.extend(fields.map(|fields| (new.clone(), fields)));
            *port = new;
        }
        self.errors = None;
        let streams = self.sent.iter_mut().map(|(_, stream)| stream).chain([&mut self.current]);
        for field in streams.flat_map(|stream| &mut stream.fields.list) {
            field.value.origin.get_or_insert_with(|| self.whole.name.clone());
        }
        // A later step may name the port, and then finds its fields here.
        if let [port] = &self.current.ports[..] {
            self.assembly.ports.insert(port.clone(), self.current.fields.clone());
        }
        Ok(if has_output { self.current.clone() } else { Stream::default() })
    }

    /// Makes the rows that its native steps reject the current stream. Each has the fields of
    /// `input`, as far as they were still there, and then the error fields.
    async fn gather_rejected(&mut self, input: &Fields) -> Result<()> {
        let mut streams = Vec::new();
        for port in std::mem::take(&mut self.rejected) {
            let part = self
                .assembly
                .parts
                .iter()
                .rfind(|it| port.strip_suffix(".errors") == Some(&it.name));
            let options = part.and_then(|it| it.errors.clone()).unwrap_or_default();
            let added = ["count", "description", "fields", "codes"].into_iter();
            self.switch_to(self.assembly.stream(port)).await?;
            let mut fields = Vec::new();
            for field in &input.list {
                let kept = match self.field(&field.name) {
                    Ok(kept) if kept.kind == field.kind => kept,
                    _ => self.set(&field.name, Value::null(field.kind)).await?,
                };
                fields.push((kept, field.name.clone()));
            }
            for (option, value) in self.error_values.clone() {
                if let Some(name) = options[option].as_str() {
                    self.set(name, value).await?;
                }
            }
            for name in added.filter_map(|option| options[option].as_str()) {
                fields.push((self.field(name)?, name.to_owned()));
            }
            if !input.list.is_empty() {
                self.select(fields).await?;
            }
            streams.push(self.stream().await?);
        }
        self.merge(streams).await
    }

    /// Deals the rows to `count` streams in turn.
    async fn deal(&mut self, stream: Stream, count: usize) -> Result<Vec<Stream>> {
        self.switch_to(stream).await?;
        self.pass().await?;
        let dealer = self.stream().await?;
        self.assembly.parts.iter_mut().last().into_iter().for_each(|it| it.distributes = true);
        let mut streams = Vec::new();
        for _ in 0..count {
            self.switch_to(dealer.clone()).await?;
            self.pass().await?;
            streams.push(self.stream().await?);
        }
        Ok(streams)
    }

    /// Splits the rows by the remainder of a field, or of Java's hash code for it.
    async fn partition(
        &mut self,
        stream: Stream,
        field: &str,
        count: usize,
    ) -> Result<Vec<Stream>> {
        self.switch_to(stream).await?;
        let field = self.field(field)?;
        let number = match field.kind {
            Kind::Integer => format!("coalesce({}, 16)", field.sql),
            _ => format!("kettle_hash({})", field.nulled().sql),
        };
        let case = |copy| (format!("p{copy}"), json!(format!("abs({number} % {count}) = {copy}")));
        self.add("switch", serde_json::Map::from_iter((0..count).map(case)).into()).await?;
        Ok((0..count).map(|copy| self.port(&format!("p{copy}"))).collect())
    }
}
