//! Runs that start by the clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use croner::Cron;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};

use super::history;
use super::record::Order;
use super::refusal::{Answer, Refusal};
use super::runner::{Cause, Runner};
use crate::error::{Error, Result};
use crate::text::secrets::Secrets;

const MOST_SCHEDULES: usize = 1000;
const LONGEST_PATTERN: usize = 200;
/// The clock may be set, or the machine may sleep, so it is looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// What to run, and when.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// Minute, hour, day, month and weekday, which seconds may precede; or such as `@daily`.
    cron: String,
    /// Such as `Europe/Paris`; by default UTC.
    timezone: Option<String>,
    #[serde(flatten)]
    order: Order,
}

/// A rule that is in force.
#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct Schedule {
    id: u64,
    #[serde(flatten)]
    rule: Rule,
    /// The pattern in words.
    description: String,
    #[schemars(with = "Option<String>")]
    next_at: Option<DateTime<Utc>>,
    /// Why no run was started the last time, if none was.
    skipped: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    last_id: u64,
    rules: BTreeMap<u64, Rule>,
}

pub(super) struct Schedules {
    runner: Arc<Runner>,
    /// With the last id that was used.
    all: Mutex<(BTreeMap<u64, Schedule>, u64)>,
    changed: Notify,
}

impl Rule {
    fn parse(&self) -> Result<(Cron, Tz)> {
        let mistake = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("`cron` is not right: {why}"))
                .help("write it like `30 2 * * MON-FRI`")
        };
        if self.cron.len() > LONGEST_PATTERN {
            return Err(mistake(&"it is too long"));
        }
        let zone = self.timezone.as_deref().unwrap_or("UTC").parse().map_err(|_| {
            Error::invalid("there is no such `timezone`").help("write it like `Europe/Paris`")
        })?;
        Ok((self.cron.parse().map_err(|why| mistake(&why))?, zone))
    }

    fn next(&self) -> Option<DateTime<Utc>> {
        let (cron, zone) = self.parse().ok()?;
        // A fraction of a second would be kept in the result.
        let now = DateTime::from_timestamp(Utc::now().timestamp(), 0)?;
        Some(cron.find_next_occurrence(&now.with_timezone(&zone), false).ok()?.to_utc())
    }
}

impl Schedule {
    fn new(id: u64, rule: Rule) -> Result<Self> {
        let description = rule.parse()?.0.describe();
        Ok(Self { id, description, next_at: rule.next(), skipped: None, rule })
    }
}

impl Schedules {
    /// The times that passed while no server ran are not made up for.
    pub async fn open(runner: &Arc<Runner>) -> Result<Arc<Self>> {
        let stored: Stored = history::read(runner.history.schedules()).await?.unwrap_or_default();
        let all = stored.rules.into_iter().map(|(id, rule)| Ok((id, Schedule::new(id, rule)?)));
        let all = Mutex::new((all.collect::<Result<_>>()?, stored.last_id));
        let schedules = Arc::new(Self { runner: Arc::clone(runner), all, changed: Notify::new() });
        let keep = Arc::clone(&schedules).keep();
        runner.tasks.spawn(runner.closing.clone().run_until_cancelled_owned(keep));
        Ok(schedules)
    }

    pub async fn list(&self) -> Vec<Schedule> {
        self.all.lock().await.0.values().cloned().collect()
    }

    pub async fn add(&self, rule: Rule) -> Answer<Schedule> {
        if let Some(name) = rule.order.clone().withhold(&Secrets::default()).first() {
            return Err(Refusal::bad(format!(
                "the parameter `{name}` is a secret, and a schedule is stored; give it a default \
                such as `${{env.NAME}}` in the definition"
            )));
        }
        self.runner.load(&rule.order).await?;
        let mut all = self.all.lock().await;
        let schedule = Schedule::new(all.1 + 1, rule).map_err(Refusal::bad)?;
        if schedule.next_at.is_none() {
            return Err(Refusal::bad("`cron` matches no time to come"));
        }
        if all.0.len() >= MOST_SCHEDULES {
            return Err(Refusal::too_many(format!(
                "there can be at most {MOST_SCHEDULES} schedules"
            )));
        }
        self.store(all.0.values().chain([&schedule]).collect(), schedule.id).await?;
        all.0.insert(schedule.id, schedule.clone());
        all.1 = schedule.id;
        self.changed.notify_one();
        Ok(schedule)
    }

    pub async fn remove(&self, id: u64) -> Answer<Schedule> {
        let mut all = self.all.lock().await;
        let schedule = all.0.get(&id).cloned().ok_or_else(|| Refusal::missing("schedule"))?;
        self.store(all.0.values().filter(|it| it.id != id).collect(), all.1).await?;
        all.0.remove(&id);
        Ok(schedule)
    }

    async fn store(&self, schedules: Vec<&Schedule>, last_id: u64) -> Answer<()> {
        if self.runner.closing.is_cancelled() {
            return Err(Refusal::closing());
        }
        let rules = schedules.iter().map(|it| (it.id, it.rule.clone())).collect();
        Ok(history::write(self.runner.history.schedules(), &Stored { last_id, rules }).await?)
    }

    async fn keep(self: Arc<Self>) {
        loop {
            let mut all = self.all.lock().await;
            for schedule in all.0.values_mut() {
                if schedule.next_at.is_some_and(|time| time <= Utc::now()) {
                    schedule.next_at = schedule.rule.next();
                    schedule.skipped = self.start(schedule).await.err().map(|it| it.error);
                    if let Some(why) = &schedule.skipped {
                        tracing::warn!("schedule {} has started no run: {why}", schedule.id);
                    }
                }
            }
            let next = all.0.values().filter_map(|it| it.next_at).min();
            drop(all);
            let left =
                next.map_or(LONGEST_SLEEP, |it| (it - Utc::now()).to_std().unwrap_or_default());
            _ = tokio::time::timeout(left.min(LONGEST_SLEEP), self.changed.notified()).await;
        }
    }

    async fn start(&self, schedule: &Schedule) -> Answer<()> {
        let live = self.runner.runs.live();
        if let Some(run) = live.iter().find(|it| it.record.borrow().schedule == Some(schedule.id)) {
            return Err(Refusal::conflict(format!("its run {} has not ended", run.id())));
        }
        self.runner.start(schedule.rule.order.clone(), Cause::Schedule(schedule.id)).await.map(drop)
    }
}
