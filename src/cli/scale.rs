//! The options for running on more than one machine.

use clap::Args;

use super::file::{Loaded, assignment};
use super::secrets;
use crate::definition::parse_size;
use crate::error::{Error, Result};
use crate::spark::Cluster;
use crate::step::{Scale, Shard, expand};

const HEADING: &str = "More than one machine";

#[derive(Args)]
pub(super) struct SparkOptions {
    /// Run on Spark, with a master such as spark://host:7077, yarn or local[4]
    #[arg(long, value_name = "MASTER", help_heading = HEADING, conflicts_with_all = ["checkpoint_dir", "monitor", "shard"])]
    spark: Option<String>,
    /// Set one of Spark's properties; write a secret as ${env.NAME}
    #[arg(long = "spark-conf", value_name = "KEY=VALUE", value_parser = assignment, requires = "spark", help_heading = HEADING)]
    settings: Vec<(String, String)>,
    #[command(flatten)]
    task: TaskSize,
}

#[derive(Args)]
pub(super) struct TaskSize {
    /// About how much each of Spark's tasks gets
    #[arg(long = "spark-task-size", value_name = "SIZE", default_value = "128MiB", value_parser = parse_size, requires = "spark", help_heading = HEADING)]
    pub task_size: usize,
}

#[derive(Args)]
pub(super) struct ShardOption {
    /// Be one of N processes that share the partitions of Kafka's topics
    #[arg(long, value_name = "I/N", value_parser = shard, help_heading = HEADING)]
    pub shard: Option<Shard>,
}

impl SparkOptions {
    pub fn cluster(&self) -> Result<Option<Cluster>> {
        let Some(master) = self.spark.clone() else { return Ok(None) };
        let variable = |name: &str| {
            let variable = name.strip_prefix("env.").unwrap_or_default();
            secrets::add(&[variable.to_owned()]);
            let unset =
                |_| Error::invalid(format!("`{name}` is no environment variable that is set"));
            std::env::var(variable).map_err(unset)
        };
        let setting =
            |(key, value): &(String, String)| Ok((key.clone(), expand(value, &variable)?));
        let settings = self.settings.iter().map(setting).collect::<Result<_>>()?;
        Ok(Some(Cluster { master, settings, task_size: self.task.task_size as u64 }))
    }
}

impl ShardOption {
    pub fn apply(&self, mut loaded: Loaded) -> Result<Loaded> {
        let Some(shard) = self.shard else { return Ok(loaded) };
        if let Loaded::Job(_) = loaded {
            return Err(
                Error::invalid("a job cannot have shards").help("give `--shard` a transformation")
            );
        }
        let (parameters, settings) = loaded.parts();
        settings.scale = Scale::Shard(shard);
        if parameters.names().all(|(name, is_param)| name != "shard" || !is_param) {
            parameters.given_vars.insert("shard".into(), shard.index.to_string());
        }
        Ok(loaded)
    }
}

pub(super) fn job_on_spark() -> Error {
    Error::invalid("a job cannot run on Spark").help("give `--spark` one of its transformations")
}

/// People count from 0 and from 1, so N/N is 0/N.
fn shard(text: &str) -> Result<Shard, &'static str> {
    let numbers =
        text.split_once('/').and_then(|(i, n)| i.parse::<usize>().ok().zip(n.parse().ok()));
    match numbers {
        Some((index, count @ 1..)) if index <= count => Ok(Shard { index: index % count, count }),
        _ => Err("write it as 0/4, 1/4, 2/4 or 3/4"),
    }
}
