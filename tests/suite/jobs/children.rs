//! What passes between a job and what it runs.

use samovar::job::Reach;
use samovar::job::entries::{Condition, Run, Variables};
use samovar::steps::{Compute, Generate, GetRows, GroupBy, PutRows, SetVariables};
use samovar::{ErrorKind, Job, Transformation};

use super::Trace;
use crate::files::{Folder, assert_says};

pub fn numbers(rows: u64) -> Run {
    let numbers = Transformation::new("numbers").step("numbers", Generate::new(rows));
    Run::transformation(numbers.step("keep", PutRows::new()).batch_size(2))
}

#[tokio::test]
async fn an_entry_runs_for_each_row_and_not_at_all_for_none() {
    let trace = Trace::default();
    let job = Job::new("job").entry("three", numbers(3)).entry("each", trace.note("${row.n}"));
    let job = job.for_each_row().entry("none", numbers(0)).entry("never", trace.note("never"));
    job.for_each_row().run().await.unwrap();
    assert_eq!(trace.text(), "1 2 3");
}

#[tokio::test]
async fn rows_past_the_memory_limit_reach_the_next_transformation() {
    let many = Transformation::new("many")
        .step("numbers", Generate::new(100_000))
        .step("keep", PutRows::new());
    let total = Transformation::new("total")
        .step("given", GetRows::new())
        .step("total", GroupBy::new([""; 0]).aggregate("total", "sum(n)"))
        .step("set", SetVariables::new().set("total", "total"));
    let job = Job::new("job").memory_limit(64 << 10).entry("many", Run::transformation(many));
    let job = job.entry("total", Run::transformation(total));
    let test = Condition::new("${total} = 5000050000 and rows = 100000 and read = 100000");
    job.entry("test", test).run().await.unwrap();
}

#[tokio::test]
async fn a_variable_reaches_as_far_as_it_says() {
    let (trace, set) =
        (Trace::default(), |name, reach| Variables::new().set(name, "new").reach(reach));
    let inner = Job::new("inner")
        .entry("a", set("a", Reach::Job))
        .entry("b", set("b", Reach::Parent))
        .entry("c", set("c", Reach::Root));
    let middle = Job::new("middle").entry("inner", Run::job(inner));
    let middle = middle.entry("show", trace.note("${a} ${b} ${c}"));
    let outer =
        ["a", "b", "c"].into_iter().fold(Job::new("outer"), |it, name| it.set_var(name, "old"));
    let outer = outer.entry("middle", Run::job(middle));
    outer.entry("show", trace.note("${a} ${b} ${c}")).run().await.unwrap();
    assert_eq!(trace.text(), "old new new old old new");
}

#[tokio::test]
async fn a_mistake_in_a_child_is_found_before_any_entry_runs() {
    let trace = Trace::default();
    let child = Transformation::new("child").step("numbers", Generate::new(1));
    let child = child.step("double", Compute::new().field("m", "2 * nn"));
    let job = Job::new("job").entry("first", trace.note("first"));
    let error = job.entry("child", Run::transformation(child)).run().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.step(), &*trace.text()),
        (ErrorKind::Invalid, Some("double"), "")
    );
}

#[tokio::test]
async fn endless_recursion_is_refused_with_its_chain() {
    let folder = Folder::new()
        .with("a.yaml", "entries: [run: sub/b.yaml]")
        .with("sub/b.yaml", "entries: [{ run: ../a.yaml, on_failure: log }, log: handled]")
        .with(
            "step.yaml",
            "steps: [generate: 2, run: { file: step.yaml, tolerate_failures: true }]",
        );
    let error = Job::load(folder.path("a.yaml")).unwrap().check_offline().await.unwrap_err();
    assert_says(error, &["a.yaml → b.yaml → a.yaml"]);
    let error = Transformation::load(folder.path("step.yaml")).unwrap().run().await.unwrap_err();
    assert_says(error, &["nested more than 50 deep: step.yaml → step.yaml"]);
}

#[tokio::test]
async fn a_missing_child_is_a_need_and_fails_only_its_entry() {
    let job =
        Job::parse("entries: [{ run: missing.yaml, on_failure: log }, log: handled]").unwrap();
    assert_says(&job.check_offline().await.unwrap()[0], &["there is no file missing.yaml"]);
    assert_eq!(job.run().await.unwrap().entry("run").unwrap().failures, 1);
}

const PARENT: &str = "
batch_size: 2
steps:
  - generate: 7
  - compute: { key: n / 4 }
  - run:
      file: child.yaml
      by: key
      rows: 3
      params: { first: n }
      fields: { first: integer, total: integer }
  - { from: run.rows, select: [first, total] }
";
const CHILD: &str = "
params: { first: ~ }
steps:
  - get_rows
  - abort: { when: n = 8 }
  - group_by: { aggregates: { total: sum(n) } }
  - compute: { first: '${first}' }
  - put_rows
";

#[tokio::test]
async fn rows_whose_key_is_not_a_number_are_one_group() {
    let parent = PARENT.replace("n / 4", "acos(n / 2.0)");
    let folder = Folder::new().with("parent.yaml", parent).with("child.yaml", CHILD);
    let parent = Transformation::load(folder.path("parent.yaml")).unwrap();
    let groups = crate::engine::support::rows::<(i64, i64)>(&parent).await;
    assert_eq!(groups, [(1, 1), (2, 2), (3, 12), (6, 13)]);
}

#[tokio::test]
async fn a_step_runs_a_child_for_each_group_and_fails_with_it() {
    let folder = Folder::new().with("parent.yaml", PARENT).with("child.yaml", CHILD);
    let load = |folder: &Folder| Transformation::load(folder.path("parent.yaml")).unwrap();
    assert_eq!(load(&folder).collect::<(i64, i64)>().await.unwrap(), [(1, 6), (4, 15), (7, 7)]);
    let folder = folder.with("parent.yaml", PARENT.replace("generate: 7", "generate: 8"));
    assert_says(
        load(&folder).run().await.unwrap_err(),
        &["step `run`: in child.yaml: step `abort`"],
    );
}

#[tokio::test]
async fn files_and_a_childs_log_are_results() {
    let child = "
result_files: ['${here}/*.csv']
steps: [rows: [path: /in/a.txt], put_files: path, log: seen, write_csv: '${here}/out.csv']";
    let job = "entries: [run: { file: child.yaml, log: { path: '${here}/logs/child.log' } }]";
    let folder = Folder::new().with("child.yaml", child).with("job.yaml", job);
    let job =
        Job::load(folder.path("job.yaml")).unwrap().set_var("here", folder.path("").display());
    let files = job.run().await.unwrap().results.files.list();
    let names = Vec::from_iter(files.iter().map(|it| it.path.file_name().unwrap()));
    assert_eq!(names, ["child.log", "a.txt", "out.csv"]);
    assert_says(folder.read("logs/child.log"), &["log - seen: path = ", "Finished processing"]);
}
