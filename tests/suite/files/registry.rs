//! Types of step: those that a program registers, and the reference for the built-in ones.

use samovar::step::{Binder, Bound, Setting, StepConfig};
use samovar::{Flow, Input, Output, Registry, Result, Step, async_trait};

use super::assert_says;

/// Gives each row several times.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Repeat {
    /// How often.
    times: Setting<u64>,
}

#[async_trait]
impl StepConfig for Repeat {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let times = binder.setting(&self.times)?;
        Ok(Bound::new(binder.input()).stage(move || RepeatStep(times)))
    }
}

struct RepeatStep(u64);

impl Step for RepeatStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            (0..self.0).try_for_each(|_| output.put_batch(rows.clone()))?;
        }
        Ok(Flow::NeedInput)
    }
}

fn registry() -> Registry {
    Registry::default().register::<Repeat>("repeat")
}

#[tokio::test]
async fn a_registered_step_runs_from_a_file() {
    let yaml = "params: { times: 3 }\nsteps: [generate: 1, repeat: { times: '${times}' }]";
    assert_eq!(registry().parse(yaml).unwrap().collect::<i64>().await.unwrap(), [1, 1, 1]);
}

#[test]
fn a_registered_step_is_checked_and_documented_like_any_other() {
    let error = registry().parse("steps: [generate: 1, repeat: { time: 3 }]").unwrap_err();
    assert_says(error, &["YAML:1", "did you mean `times`?"]);
    assert_says(registry().reference("repeat").unwrap(), &["several times", "How often."]);
    assert!(
        registry().json_schema()["properties"]["steps"]["items"]["properties"]["repeat"]
            .is_object()
    );
}

#[test]
fn every_example_in_the_reference_loads() {
    let registry = Registry::default();
    for name in registry.names() {
        let page = registry.reference(name).unwrap();
        let example = page.split("```").find_map(|part| part.strip_prefix("yaml\n")).unwrap();
        let loaded = registry.parse(&format!("steps:\n{example}"));
        assert!(loaded.is_ok(), "{name}: {loaded:?}");
    }
}
