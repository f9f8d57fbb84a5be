//! Lays a dimension's fields out over the columns of its table.

use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use chrono::{NaiveDateTime, Timelike};

use super::Dimension;
use crate::database::{Change, NewTable, Plan, Session, Statement, Table};
use crate::error::{Error, Result, every};
use crate::row::{Type, Value, types};
use crate::step::{Binder, Bound, StepConfig};
use crate::steps::database::versions::{Event, Layout, Versions};
use crate::steps::database::working::Frame;
use crate::steps::database::{binding, next_value};

/// For each field that is sent, its position and its column's.
type Sent = Vec<(usize, usize)>;

/// A name and a type.
type NewColumn = (String, Type);

impl Dimension {
    fn is_dated(&self) -> bool {
        !self.history.0.is_empty() || self.current_to.is_some()
    }

    fn check(&self) -> Result<()> {
        let dated = [
            ("at", &self.at),
            ("valid_from", &self.valid_from),
            ("valid_to", &self.valid_to),
            ("version", &self.version),
            ("starts", &self.starts),
        ];
        let dated =
            dated.map(|(name, it)| (it.is_some() && !self.is_dated(), name, "needs `history`"));
        binding::refuse(dated.into_iter().chain([(self.keys.0.is_empty(), "keys", "is empty")]))
    }

    /// The table's columns in the order of the layout, with the types that they would be made with.
    fn columns(&self, binder: &mut Binder) -> Result<(Layout, Vec<NewColumn>, Sent)> {
        let (mut columns, mut sent, mut stamps) = (Vec::new(), Vec::new(), Vec::new());
        let lists = [&self.keys, &self.history, &self.overwrite, &self.update];
        let pairs = || lists.into_iter().flat_map(|it| &it.0);
        for (position, (_, column)) in
            every(pairs().map(|it| binder.field(&it.0)))?.into_iter().zip(pairs())
        {
            sent.push((position, columns.len()));
            columns.push((column.clone(), binding::kind(binder, position)?));
        }
        let stamped = columns.len();
        let events = [
            (Event::Insert, &self.on_insert),
            (Event::Update, &self.on_update),
            (Event::Close, &self.on_close),
        ];
        for (event, pairs) in events {
            for (field, name) in &pairs.0 {
                let position = binder.field(field)?;
                let known = columns[stamped..].iter().position(|it| it.0 == *name);
                let column = known.map_or(columns.len(), |at| stamped + at);
                if known.is_none() {
                    columns.push((name.clone(), binding::kind(binder, position)?));
                }
                stamps.push((event, sent.len(), column));
                sent.push((position, column));
            }
        }
        let mut layout = Layout::new(
            lists.map(|it| it.0.len()),
            columns.len(),
            self.is_dated(),
            self.version.is_some(),
        );
        layout.stamps = stamps;
        let mut time = Type::Timestamp;
        for (name, index) in [(&self.starts, &mut layout.starts), (&self.at, &mut layout.at)] {
            let Some(name) = name else { continue };
            let position = binder.field(name)?;
            *index = Some(sent.len());
            sent.push((position, columns.len()));
            time = if binding::kind(binder, position)? == Type::Date {
                Type::Date
            } else {
                Type::Timestamp
            };
        }
        if self.is_dated() {
            for (name, default) in [(&self.valid_from, "valid_from"), (&self.valid_to, "valid_to")]
            {
                columns.push((name.clone().unwrap_or(default.into()), time));
            }
        }
        columns.extend(self.version.clone().map(|name| (name, Type::Integer)));
        columns.push((self.surrogate.clone(), Type::Integer));
        Ok((layout, columns, sent))
    }

    /// The query for a new row's key, unless that is the largest plus one.
    fn next_key(
        &self,
        binder: &Binder,
        session: &Session,
        table: &Table,
    ) -> Result<Option<Statement>> {
        match (&self.sequence, table.columns.last()) {
            (Some(name), _) => {
                next_value::query(&binding::name(binder, name, session, self.lenient)?).map(Some)
            }
            (None, Some(key)) if self.automatic => {
                table.name.dialect.next_automatic(&table.name.to_string(), &key.name)
            }
            _ => Ok(None),
        }
    }

    fn new_table(&self, columns: &[(String, Type)]) -> NewTable {
        let mut columns = columns.to_vec();
        columns.rotate_right(1);
        // That also gives the index by which members are found.
        let mut unique: Vec<String> = self.keys.0.iter().map(|it| it.1.clone()).collect();
        unique.extend(self.is_dated().then(|| self.surrogate.clone()));
        NewTable { automatic_key: None, columns, primary_key: vec![self.surrogate.clone()], unique }
    }
}

#[async_trait]
impl StepConfig for Dimension {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.check()?;
        binder.refuse_shards("two might add the same row")?;
        let (layout, columns, sent) = self.columns(binder)?;
        let added = Type::Integer.field(self.field.as_ref().unwrap_or(&self.surrogate));
        let commit_every = binding::commit_every(binder, self.commit_every.as_ref())?;
        let output = types::schema_of(binder.input().fields().iter().chain([&added]).cloned())?;
        let session = binding::session(binder, &self.url)?;
        let name = binding::name(binder, &self.table, &session, self.lenient)?;
        let new = self.create.then(|| self.new_table(&columns));
        let (table, create) = binding::writable(binder, &session, name, new).await?;
        let mut table = table.with(columns.iter().map(|(name, _)| name.as_str()))?;
        table.columns = table.columns.into_iter().map(|it| it.lenient(self.lenient)).collect();

        let kinds: Vec<Type> =
            table.columns.iter().zip(&columns).map(|(it, (_, kind))| it.carrier(*kind)).collect();
        for at in layout.stamped.end..kinds.len() {
            let (is_right, wanted) = match layout.start {
                Some(start) if at <= start + 1 => {
                    let is_time = matches!(kinds[at], Type::Date | Type::Timestamp);
                    (
                        is_time && kinds[at] == kinds[start],
                        "dates or timestamps, like the other end",
                    )
                }
                _ => (
                    matches!(kinds[at], Type::Integer | Type::Decimal { scale: 0, .. }),
                    "integers",
                ),
            };
            if !is_right {
                let name = &table.columns[at].name;
                return Err(
                    Error::invalid(format!("the column `{name}` must hold {wanted}")).about(name)
                );
            }
        }
        let time = |time: NaiveDateTime| match layout.start.map(|at| kinds[at]) {
            Some(Type::Date) => Value::from(time.date()),
            _ => time.into(),
        };
        let now = binder.surroundings.now.naive_utc().with_nanosecond(0).map_or(Value::Null, time);
        let (first_from, current_to) =
            (self.first_from.map(time), self.current_to.map_or(Value::Null, time));
        let fields = table.columns.iter().zip(kinds).map(|(column, kind)| kind.field(&column.name));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));

        let only = |all: Vec<usize>| table.with(all.into_iter().map(|at| &*table.columns[at].name));
        let mut changes =
            vec![Change::insert(table.clone()), Change::update(only(layout.changing())?, 1)];
        if self.unknown.is_some() {
            changes.push(Change::insert(only(layout.numbers())?));
        }
        let plan = Arc::new(Plan { create, changes, ..Plan::default() });
        let (positions, sent) =
            sent.into_iter().map(|(position, at)| (position, table.columns[at].clone())).unzip();
        let name = table.name.clone();
        let work = Versions {
            next_key: self.next_key(binder, &session, &table)?,
            table,
            schema,
            layout,
            now,
            first_from,
            current_to,
            unknown: self.unknown,
            is_lenient: self.lenient,
            plan: Arc::clone(&plan),
            output: Arc::clone(&output),
        };
        let mut frame = Frame::new(session, output, work).sends(positions, sent).writes(plan);
        frame.timing.table = Some(name);
        Ok(frame.commits_every(commit_every).bind(binder))
    }
}
