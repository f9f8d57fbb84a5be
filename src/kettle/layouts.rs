//! Makes one stream of several, whose fields may differ.

use super::assembly::Stream;
use super::field::{Field, Fields, Kind};
use super::lowering::Lowering;
use super::value::Value;
use crate::error::{Error, Result};

impl Lowering<'_> {
    /// Makes the rows of all `streams`, mixed, the current stream.
    pub async fn merge(&mut self, streams: Vec<Stream>) -> Result<()> {
        let mut merged = Stream::default();
        for stream in self.aligned(streams).await? {
            // A native step reads a port only once.
            let is_repeated = stream.ports.iter().any(|port| merged.ports.contains(port));
            self.switch_to(stream).await?;
            if is_repeated {
                self.pass().await?;
            }
            let Stream { ports, fields } = std::mem::take(&mut self.current);
            merged = Stream { ports: [merged.ports, ports].concat(), fields };
        }
        if merged.ports.len() > 1 {
            merged.fields.forget_order();
        }
        self.switch_to(merged).await
    }

    /// Gives streams the same fields. That leaves no current stream.
    ///
    /// As in Kettle, fields are matched by position and named by the first stream. Where that would
    /// mix up types, they are matched by name, and those that a stream lacks are null.
    pub async fn aligned(&mut self, mut streams: Vec<Stream>) -> Result<Vec<Stream>> {
        if streams.iter().any(|it| it.fields.is_open) {
            streams.iter_mut().for_each(|it| it.fields = Fields::open());
            return Ok(streams);
        }
        let [first, _, ..] = &streams[..] else { return Ok(streams) };
        let kinds =
            |it: &Stream| Vec::from_iter(it.fields.list.iter().map(|it| Kind::of(it.held_as)));
        let fit = |(a, b): (&Kind, &Kind)| a.or(*b) == b.or(*a);
        let is_by_position = streams.iter().all(|other| {
            let (a, b) = (kinds(first), kinds(other));
            a.len() == b.len() && a.iter().zip(&b).all(fit)
        });
        let source = |fields: &Fields, at: usize, name: &str| match is_by_position {
            true => Some(at),
            false => fields.position(name),
        };
        let mut common = first.fields.clone();
        for (at, field) in streams.iter().flat_map(|it| it.fields.list.iter().enumerate()) {
            match source(&common, at, &field.name).map(|at| &mut common.list[at]) {
                Some(known) if known.kind == Kind::None => {
                    *known = Field::new(&known.name, field.value.clone())
                }
                Some(known) if fit((&Kind::of(known.held_as), &Kind::of(field.held_as))) => {
                    known.value.may_be_empty |= field.may_be_empty;
                }
                Some(known) => {
                    let (name, a, b) = (&known.name, known.kind, field.kind);
                    let error =
                        format!("`{name}` is of type {a:?} in one input and {b:?} in another");
                    return Err(Error::invalid(error).help("give all inputs the same fields"));
                }
                None => common.list.push(field.clone()),
            }
        }
        let mut aligned = Vec::new();
        for stream in streams {
            let own = stream.fields.clone();
            self.switch_to(stream).await?;
            let mut fields = Vec::new();
            for (at, field) in common.list.iter().enumerate() {
                let from = match source(&own, at, &field.name) {
                    Some(at) => own.list[at].clone(),
                    None => self.set(&field.name, Value::null(field.kind)).await?,
                };
                fields.push((from, field.name.clone()));
            }
            self.select(fields).await?;
            self.describe(common.list.clone());
            aligned.push(self.stream().await?);
        }
        self.switch_to(Stream::default()).await?;
        Ok(aligned)
    }
}
