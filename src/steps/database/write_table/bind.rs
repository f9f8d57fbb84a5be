//! Chooses the work that a `write_table` does.

use std::sync::Arc;

use async_trait::async_trait;

use super::{TruncateWhen, WriteTable};
use crate::database::{Action, Change, NewTable, Plan, Session, Statement, Table};
use crate::error::{Error, Result, every};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Reads, StepConfig};
use crate::steps::database::binding;
use crate::steps::database::conditions::Conditions;
use crate::steps::database::working::Frame;
use crate::steps::database::writing::{
    Finding, Generating, Named, Prepared, Recipe, Routing, Writing,
};
use crate::steps::join::Pairs;
use crate::steps::string_field;

impl WriteTable {
    fn check(&self, truncates: bool) -> Result<()> {
        let varies = self.action_field.is_some();
        let [inserts, upserts, deletes] =
            [Action::Insert, Action::Upsert, Action::Delete].map(|it| it == self.action && !varies);
        let (has_keys, adds) = (!self.keys.0.is_empty(), inserts || upserts);
        let has_conditions = !self.conditions.is_empty();
        let generates = self.generated.is_some() || self.new_key.is_some();
        let mistakes = [
            (
                !inserts && !has_keys && !has_conditions,
                "action",
                "needs `keys`, to find the rows to change",
            ),
            (
                inserts && has_keys && !self.create,
                "keys",
                "is for another `action`, or for `create`",
            ),
            (inserts && has_conditions, "where", "is for another `action`"),
            (varies && self.action != Action::Insert, "action_field", "is in place of `action`"),
            (deletes && self.fields.is_some(), "fields", "is not for a delete"),
            (
                !upserts && !varies && !self.insert_only.is_empty(),
                "insert_only",
                "is only for an upsert",
            ),
            (!inserts && self.generated.is_some(), "generated", "is only for an insert"),
            (
                self.new_key.is_some() && (!inserts || self.generated.is_some()),
                "new_key",
                "is only for an insert without `generated`",
            ),
            (!adds && truncates, "truncate", "would leave no rows to change"),
            (!adds && self.create, "create", "would give no rows to change"),
            (adds && self.must_match, "must_match", "is for an update or a delete"),
            (
                self.found.is_some() && (adds || self.is_routed()),
                "found",
                "is for an update or a delete in one table",
            ),
            (
                self.table_field.is_some() && (truncates || self.create || generates),
                "table_field",
                "cannot be used with `truncate`, `create`, `generated` or `new_key`",
            ),
        ];
        binding::refuse(mistakes)
    }

    fn is_routed(&self) -> bool {
        self.action_field.is_some() || self.table_field.is_some()
    }

    /// Whether matches are told by how many rows a statement changes.
    fn counts_matches(&self) -> bool {
        let is_by_keys =
            self.action == Action::Update && self.conditions.is_empty() && !self.is_routed();
        (self.must_match || self.found.is_some()) && !is_by_keys
    }

    fn recipe(&self, binder: &mut Binder, action: Action) -> Result<Recipe> {
        let input = binder.input();
        let mut find = |pairs: &Pairs| {
            every(pairs.0.iter().map(|(field, column)| Ok((binder.field(field)?, column.clone()))))
        };
        let keys = find(&self.keys)?;
        let mut others = match &self.fields {
            _ if action == Action::Delete => Vec::new(),
            Some(fields) => find(fields)?,
            None => input.fields().iter().map(|it| it.name().clone()).enumerate().collect(),
        };
        let is_listed = self.fields.is_some();
        others.retain(|it| !keys.iter().any(|key| key.0 == it.0 && (!is_listed || key.1 == it.1)));
        let is_pointless = match action {
            Action::Insert | Action::Upsert => keys.is_empty(),
            Action::Update => !self.lenient,
            Action::Delete => false,
        };
        if others.is_empty() && is_pointless {
            return Err(Error::invalid("there are no fields to write").about("fields"));
        }
        let inserts = action == Action::Insert;
        Ok(Recipe {
            action,
            keys: if inserts { 0 } else { keys.len() },
            mapping: [keys, others].concat(),
            kept: every(self.insert_only.iter().map(|name| binder.field(name)))?,
            conditions: Conditions::bind(if inserts { &[] } else { &self.conditions }, binder)?,
            is_lenient: self.lenient,
            skips_unchanged: self.skip_unchanged && !self.counts_matches(),
        })
    }

    async fn routing(&self, binder: &mut Binder, table: Named) -> Result<Frame> {
        let actions = match self.action_field {
            Some(_) => vec![
                ("insert", Action::Insert),
                ("update", Action::Update),
                ("delete", Action::Delete),
            ],
            None => vec![("", self.action)],
        };
        let recipes =
            actions.into_iter().map(|(word, action)| Ok((word, self.recipe(binder, action)?)));
        let recipes = recipes.collect::<Result<Vec<_>>>()?;
        let action =
            self.action_field.as_ref().map(|it| string_field(binder, 0, it)).transpose()?;
        let (session, mut name) = (binding::session(binder, &self.url)?, None);
        if let Some(table) = &self.table {
            let table = name.insert(binding::name(binder, table, &session, self.lenient)?).clone();
            let (whole, _) = binding::writable(binder, &session, table, None).await?;
            recipes.iter().try_for_each(|(_, recipe)| recipe.prepare(&whole).map(drop))?;
        }
        let work = Routing {
            recipes,
            action,
            table,
            must_match: self.must_match,
            prepared: Default::default(),
        };
        let mut frame = Frame::new(session, binder.input(), work).writes(Arc::default());
        frame.timing.table = name;
        Ok(frame)
    }

    /// `plan` makes the step's plan of its one change.
    fn frame(
        &self,
        binder: &Binder,
        session: Arc<Session>,
        recipe: &Recipe,
        whole: &Table,
        plan: impl FnOnce(Change) -> Arc<Plan>,
    ) -> Result<Frame> {
        let (Prepared { change, positions, columns }, table) =
            (recipe.prepare(whole)?, recipe.table(whole)?);
        let frame = if let Some(name) = self.generated.as_ref().or(self.new_key.as_ref()) {
            let mut with_key = table.clone();
            let key = match &self.generated {
                Some(name) => whole
                    .with(recipe.mapping.iter().map(|it| &*it.1).chain([&**name]))?
                    .columns
                    .pop(),
                None => whole
                    .columns
                    .iter()
                    .find(|it| it.is_automatic)
                    .or(whole.columns.first())
                    .cloned(),
            };
            let key = key.ok_or_else(|| Error::invalid("the table has no columns"))?;
            let work = Generating::new(binder, &table, &key, name)?;
            with_key.columns.push(key);
            Frame::new(session, Arc::clone(&work.output), work)
                .writes(plan(Change::insert(with_key)))
        } else if self.must_match || self.found.is_some() {
            let query = (!self.counts_matches()).then(|| {
                let mut query = Statement { may_be_united: true, ..Statement::default() };
                let matches = table.equations(0..recipe.keys, &mut query).join(" AND ");
                let end = table.name.dialect.limit(1);
                Statement {
                    text: format!("SELECT 1 FROM {} WHERE {matches}{end}", table.name),
                    ..query
                }
            });
            let found = self.found.as_ref().map(|name| Type::Boolean.field(name));
            let output = types::schema_of(binder.input().fields().iter().cloned().chain(found))?;
            let plan = plan(change);
            let work = Finding {
                plan: Arc::clone(&plan),
                query,
                must_match: self.must_match,
                output: Arc::clone(&output),
            };
            Frame::new(session, output, work).writes(plan)
        } else {
            let plan = plan(change);
            let frame = Frame::new(session, binder.input(), Writing(Arc::clone(&plan)));
            Frame { is_bulk: recipe.conditions.is_empty(), ..frame.writes(plan) }
        };
        Ok(frame.sends(positions, columns))
    }

    fn new_table(&self, binder: &Binder, mapping: &[(usize, String)]) -> Result<NewTable> {
        let columns =
            mapping.iter().map(|(at, name)| Ok((name.clone(), binding::kind(binder, *at)?)));
        let keys = self.keys.0.iter().map(|(_, column)| column.clone()).collect();
        let table = NewTable { columns: every(columns)?, ..NewTable::default() };
        Ok(match self.generated.clone() {
            None => NewTable { primary_key: keys, ..table },
            automatic_key => NewTable { automatic_key, unique: keys, ..table },
        })
    }
}

#[async_trait]
impl StepConfig for WriteTable {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let truncates = self.truncate.as_ref().map_or(Ok(false), |it| binder.setting(it))?;
        self.check(truncates)?;
        if truncates {
            let refused = binder.refuse_shards("each would remove the others' rows");
            refused.map_err(|error| error.about("truncate"))?;
        }
        let named = Named::bind(self.table.as_deref(), self.table_field.as_deref(), binder)?;
        let commit_every = binding::commit_every(binder, self.commit_every.as_ref())?;
        let writes_all = self.fields.is_none() && self.action != Action::Delete;
        let reads = if writes_all { Reads::All } else { Reads::NamedAndPassesTheRest };
        let Some(table) = self.table.as_ref().filter(|_| !self.is_routed()) else {
            let bound = self.routing(binder, named).await?.commits_every(commit_every).bind(binder);
            return Ok(bound
                .reads(reads)
                .not_resumable("it does not keep where its rows have gone"));
        };
        let recipe = self.recipe(binder, self.action)?;
        let session = binding::session(binder, &self.url)?;
        let name = binding::name(binder, table, &session, self.lenient)?;
        let new = self.create.then(|| self.new_table(binder, &recipe.mapping)).transpose()?;
        let (whole, create) = binding::writable(binder, &session, name, new).await?;

        // A checkpoint can only tell that a table was emptied at the start.
        let is_late = truncates
            && match self.truncate_when {
                TruncateWhen::Start => false,
                TruncateWhen::FirstRow => !session.is_checkpointed,
                TruncateWhen::AnyRow => true,
            };
        if is_late {
            session.empty_later(&whole.name, commit_every.is_some());
        }
        let plan = |change| {
            let empties = (truncates && !is_late).then(|| whole.name.clone());
            let changes = vec![change];
            Arc::new(Plan { create, empties, changes, locks_tables: truncates, ..Plan::default() })
        };
        let mut frame =
            self.frame(binder, session, &recipe, &whole, plan)?.commits_every(commit_every);
        frame.timing.table = Some(whole.name.clone());
        frame.timing.always_empties = is_late && self.truncate_when == TruncateWhen::FirstRow;
        let bound = frame.bind(binder).reads(reads);
        Ok(if is_late { bound.not_resumable("it may empty its table at any time") } else { bound })
    }
}
