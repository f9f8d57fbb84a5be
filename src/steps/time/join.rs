//! Joins of two streams, by key and by nearness in event time.

use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::field::{LatePort, TimeField, unmarked};
use super::join_state::Reach;
use super::join_step::{JoinStep, Plan};
use super::waiting::Shape;
use super::{TimeSpan, TimeUnit};
use crate::error::{Error, Result};
use crate::row::types;
use crate::step::{Binder, Bound, Ports, Reads, Setting, Share, StepConfig};
use crate::steps::join::{Join, JoinType, LEFT, Matching, Pairs, RIGHT, key_and_field_builders};

/// For each side.
const LATE_PORTS: [&str; 2] = [LatePort::NAME, "late_table"];

/// Declares a join that has these options besides the common ones. serde cannot both flatten a
/// struct and refuse unknown options.
macro_rules! join_in_time {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $option:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The step or port that gives the other stream, the table.
            table: String,
            /// The fields that must be equal: a list, or a map of `input field: table field`.
            keys: Pairs,
            $($(#[$doc])* $option: Setting<TimeSpan>,)*
            /// Which rows without a match are kept. It cannot be `cross`.
            #[serde(default, rename = "type")]
            kind: JoinType,
            /// The table's fields to add: a list, or a map of `table field: new name`. By default,
            /// all but its keys.
            fields: Option<Pairs>,
            /// The input's event time. By default, the field that its `watermark` step names.
            time: Option<String>,
            /// What `time` counts, if it is an integer that no `watermark` step names.
            unit: Option<TimeUnit>,
            /// Like `time`, for the table.
            table_time: Option<String>,
            /// Like `unit`, for the table.
            table_unit: Option<TimeUnit>,
        }

        impl $name {
            /// An inner join with the rows of the step or port `table`.
            pub fn new(table: impl Into<String>, $($option: impl Into<Setting<TimeSpan>>),*) -> Self {
                let (keys, kind, fields, time, unit, table_time, table_unit) = Default::default();
                let (table, $($option),*) = (table.into(), $($option.into()),*);
                Self { table, keys, $($option,)* kind, fields, time, unit, table_time, table_unit }
            }

            key_and_field_builders!();

            /// Sets which rows without a match are kept.
            #[must_use]
            pub fn kind(self, kind: JoinType) -> Self {
                Self { kind, ..self }
            }

            /// Names the input's event time, and its unit if it is an integer.
            #[must_use]
            pub fn time(self, field: impl Into<String>, unit: Option<TimeUnit>) -> Self {
                Self { time: Some(field.into()), unit, ..self }
            }

            /// Names the table's event time, and its unit if it is an integer.
            #[must_use]
            pub fn table_time(self, field: impl Into<String>, unit: Option<TimeUnit>) -> Self {
                Self { table_time: Some(field.into()), table_unit: unit, ..self }
            }
        }

        #[async_trait]
        impl StepConfig for $name {
            fn ports(&self) -> Ports {
                LATE_PORTS.into_iter().fold(Ports::default().input(&self.table), Ports::output)
            }

            async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
                let times = [
                    TimeField::bind(binder, LEFT, self.time.as_deref(), self.unit)?,
                    TimeField::bind(binder, RIGHT, self.table_time.as_deref(), self.table_unit)
                        .map_err(|error| error.prefixed("in the table, by `table_time`"))?,
                ];
                let join = Join::of(&self.table, &self.keys, self.fields.as_ref(), self.kind);
                bind(&join, self.reach(binder)?, times, binder)
            }
        }
    };
}

join_in_time! {
    /// Joins each row with the rows of another stream that have its keys and are near it in event
    /// time.
    ///
    /// Fields are as in `join`. A row goes on, with all its matches, when the watermark has passed
    /// its interval. Rows behind their watermark go to the ports `late` and `late_table`.
    ///
    /// ```
    /// use samovar::steps::{IntervalJoin, JoinType};
    ///
    /// let paid = IntervalJoin::new("payments", "0s", "15m").key("order_id").kind(JoinType::Left);
    /// ```
    IntervalJoin {
        /// The least that a table row's time may be ahead of the input row's; negative for behind.
        from,
        /// The most that it may be ahead. Both ends are included.
        to,
    }
}

join_in_time! {
    /// Joins each row with the rows of another stream that have its keys and are in the same
    /// window of event time.
    ///
    /// Fields are as in `join`. A window's rows go on when the watermark reaches its end. Rows that
    /// come after that go to the ports `late` and `late_table`.
    ///
    /// ```
    /// use samovar::steps::WindowJoin;
    ///
    /// let clicked = WindowJoin::new("clicks", "1m").key("ad_id");
    /// ```
    WindowJoin {
        /// The length of a window. Windows follow each other from the start of 1970.
        tumbling,
    }
}

impl IntervalJoin {
    fn reach(&self, binder: &Binder) -> Result<Reach> {
        let (from, to) = (self.from.signed(binder)?, self.to.signed(binder)?);
        if from > to {
            let error = Error::invalid("`from` is after `to`, so nothing could match");
            return Err(error.about("from").help("write times before the row's as in `-5s`"));
        }
        Ok(Reach::Interval { from, to })
    }
}

impl WindowJoin {
    fn reach(&self, binder: &Binder) -> Result<Reach> {
        self.tumbling.positive(binder, "tumbling").map(Reach::Window)
    }
}

fn bind(join: &Join, reach: Reach, times: [TimeField; 2], binder: &mut Binder) -> Result<Bound> {
    if join.kind == JoinType::Cross {
        let error = Error::invalid("a join in event time cannot be `cross`").about("type");
        return Err(error.help("use `inner`, `left`, `right` or `full`"));
    }
    join.check_keys()?;
    let (mut matching, keys) = Matching::bind(join, None, binder)?;
    // The input's event time is that of the output.
    let (left, right) = matching.output.fields().split_at(matching.width(LEFT));
    let fields = left.iter().cloned().chain(right.iter().map(|field| unmarked(field)));
    matching.output = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

    let sides = matching.sides.each_ref().map(|side| types::describe(side.schema.fields()));
    let [left, right] = sides;
    let shape = format!("{} {reach} of ({}) and ({})", join.kind.name(), left?, right?);
    let bound = Bound::new(Arc::clone(&matching.output))
        .resumable_as(format!("{shape} on {}", types::describe(&keys[RIGHT])?))
        .reads(Reads::NamedAndPassesTheRest)
        .diverts(LEFT, LEFT + 1)
        .diverts(RIGHT, RIGHT + 1)
        .outside_loops()
        .shares(keys.map(Share::packed));
    let late = [LEFT, RIGHT].map(|side| LatePort::new(binder, side + 1, LATE_PORTS[side]));
    let waiting = Shape::new(&matching.sides[LEFT].schema)?;
    let (plan, store) = (Arc::new(Plan { matching, reach, times, late, waiting }), binder.store());
    Ok(bound.stage(move || JoinStep::new(&plan, &store)))
}
