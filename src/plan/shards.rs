//! Whether each shard can work on its own rows, and all together give what one process would.

use std::collections::HashSet;

use arrow::datatypes::FieldRef;

use super::bind::{BoundStep, Plan};
use crate::error::{Error, Result};
use crate::row::types::{self, ShardKey};
use crate::step::{Shard, Share, Spread};

impl Plan<'_> {
    pub(super) fn check_shards(&self) -> Result<()> {
        if !self.steps.iter().any(|step| step.bound.is_sharded) {
            let error =
                Error::invalid("there is no `read_kafka` step, so shards have nothing to share");
            return Err(error.help("leave out `--shard`; for files, there is `--spark`"));
        }
        // Whether a step has only this shard's rows. The others have the same in every shard.
        let mut is_sharded = vec![false; self.steps.len()];
        let mut problems = Vec::new();
        for &position in &self.graph.order {
            let (step, inputs) = (&self.steps[position], &self.graph.steps[position].inputs);
            let ports =
                Vec::from_iter(inputs.iter().map(|it| it.iter().any(|it| is_sharded[it.from])));
            let is_mixed = (inputs.iter().zip(&ports))
                .any(|(hops, port)| hops.iter().any(|hop| is_sharded[hop.from] != *port));
            is_sharded[position] = step.bound.is_sharded || ports.contains(&true);
            let checked = match is_sharded[position] {
                false if step.bound.writes => Err(Shard::refusal("each would write the same rows")),
                _ if is_mixed => Err(Shard::refusal("some of its rows would come in each")),
                true if ports.contains(&true) => check(step, &ports),
                _ => Ok(()),
            };
            problems.extend(checked.err().map(|it| self.transformation.steps[position].blame(it)));
        }
        Error::all(problems)
    }
}

/// `is_sharded` is for each input port.
fn check(step: &BoundStep, is_sharded: &[bool]) -> Result<()> {
    let (bound, spread) = (&step.bound, step.bound.spread());
    let has_whole_table =
        matches!(spread, Spread::Joined { may_broadcast: true, .. }) && is_sharded == [true, false];
    if has_whole_table || matches!(spread, Spread::Anywhere) && !bound.is_partitioned() {
        return Ok(());
    }
    let needs_others = || Shard::refusal("it needs rows that are in other shards");
    if bound.single.is_some() && !bound.writes || is_sharded.contains(&false) {
        return Err(needs_others().help("write the rows to a topic, and go on in one process"));
    }
    let mut marks = Vec::new();
    for (share, input) in bound.shares.iter().zip(step.inputs()) {
        let mark =
            |key: &FieldRef| Ok(ShardKey::of(input.field(types::position(input, key.name())?)));
        match share.keys() {
            Some(keys) => marks.push(keys.iter().map(mark).collect::<Result<Vec<_>>>()?),
            None if *share == Share::Any => {}
            None => return Err(needs_others()),
        }
    }
    let Some(first) = marks.first() else { return Ok(()) };
    // Only a key that is the same on every side brings their rows together.
    let common =
        first.iter().enumerate().filter(|(at, it)| marks.iter().all(|all| all[*at] == **it));
    let common: HashSet<&ShardKey> = common.filter_map(|(_, mark)| mark.as_ref()).collect();
    let is_whole =
        |key: &&ShardKey| common.iter().filter(|it| it.set == key.set).count() == key.size;
    if common.iter().any(is_whole) {
        return Ok(());
    }
    Err(Shard::refusal("rows with equal keys may be in other shards").help(
        "have its keys include the topic's `key_field`, its `partition_field`, or all that it is \
         `partitioned_by`",
    ))
}
