//! Going on where a job stopped.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use samovar::job::entries::{Abort, Run, Variables};
use samovar::job::{Context, Entry, FileKind, Reach, ResultFile};
use samovar::steps::{Generate, PutFiles, PutRows, Rows, SetVariables, custom};
use samovar::{Checkpoints, Error, Flow, Input, Job, Output, Report, Result, Step};
use samovar::{Transformation, TransformationListener, async_trait};

use super::Trace;
use super::children::numbers;
use crate::files::{Folder, assert_says};

fn saved(job: Job, folder: &Folder) -> Job {
    job.checkpoints(Checkpoints::new(folder.path("saved")))
}

#[tokio::test]
async fn a_job_resumes_at_the_row_that_failed_with_its_variables() {
    let (trace, folder) = (Trace::default(), Folder::new());
    let inner = Job::new("inner")
        .entry("set", Variables::new().set("stage", "b").reach(Reach::Parent))
        .entry("inner", trace.note("inner"))
        .entry("rows", numbers(3))
        .entry("each", trace.failing("${row.n}", 1))
        .for_each_row();
    let job = Job::new("job").entry("set", Variables::new().set("own", "a"));
    let job = job.entry("first", trace.note("first")).entry("inner", Run::job(inner));
    let job = saved(job.entry("last", trace.note("${own}${stage}")), &folder);
    for _ in 0..3 {
        assert_says(job.run().await.unwrap_err(), &["entry `inner` → `each`: not yet"]);
    }
    job.run().await.unwrap();
    assert_eq!(trace.text(), "first inner 1 1 2 2 3 3 ab");
    assert_says(job.run().await.unwrap_err(), &["has finished"]);
}

#[tokio::test]
async fn a_job_that_was_aborted_resumes_at_the_entry_that_failed() {
    let (trace, folder) = (Trace::default(), Folder::new());
    let job = Job::new("job")
        .entry("optional", trace.failing("optional", 9))
        .always(["load"])
        .entry("load", trace.failing("load", 1))
        .on_failure(["mail"])
        .ends()
        .entry("mail", trace.note("mail"))
        .entry("abort", Abort::new("it failed"));
    let job = saved(job, &folder);
    assert!(job.run().await.is_err());
    job.run().await.unwrap();
    assert_eq!(trace.text(), "optional load mail load");
}

#[tokio::test]
async fn only_the_branch_that_failed_runs_again() {
    let (trace, folder) = (Trace::default(), Folder::new());
    let job = Job::new("job")
        .entry("start", trace.note("start"))
        .on_success(["left", "right"])
        .entry("left", trace.failing("left", 1))
        .on_success(["both"])
        .entry("right", trace.note("right"))
        .entry("both", trace.note("both"))
        .join();
    let job = saved(job, &folder);
    assert!(job.run().await.is_err());
    job.run().await.unwrap();
    assert_eq!(trace.text(), "start left right left both");
}

/// Fails the first run, when that has committed.
struct FailsOnce(Arc<AtomicBool>);

#[async_trait]
impl TransformationListener for FailsOnce {
    async fn finished(&self, _: &Report) -> Result<()> {
        if self.0.swap(true, SeqCst) { Ok(()) } else { Err(Error::new("too late")) }
    }
}

#[tokio::test]
async fn a_transformation_that_had_committed_gives_its_results_without_running_again() {
    let (trace, folder) = (Trace::default(), Folder::new());
    let child = Transformation::new("child")
        .step("one", Rows::new().row([("path", "/in/a.txt".into())]))
        .step("variable", SetVariables::new().set("path", "path"))
        .step("file", PutFiles::new("path"))
        .step("rows", PutRows::new())
        .listener(FailsOnce(Arc::default()));
    let job = Job::new("job").entry("child", Run::transformation(child));
    let job = saved(job.entry("show", trace.note("${path} ${row.path}")), &folder);
    assert!(job.run().await.is_err());
    let report = job.run().await.unwrap();
    assert_eq!((report.entry("child").unwrap().counters.read, report.results.files.len()), (0, 1));
    assert_eq!(trace.text(), "/in/a.txt /in/a.txt");
}

/// Names ten files for each row, and notes the size of the job's manifest.
struct Names {
    saved: PathBuf,
    sizes: Arc<Mutex<Vec<u64>>>,
}

#[async_trait]
impl Entry for Names {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let first = context.results.files.len();
        let file = |n| ResultFile::new(format!("/in/{n}"), FileKind::General, "names");
        context.results.files.extend((first..first + 10).map(file));
        let entries = std::fs::read_dir(&self.saved)?.flatten();
        let manifests = entries.filter(|it| it.file_name().to_string_lossy().starts_with("check"));
        self.sizes.lock().unwrap().extend(manifests.map(|it| it.metadata().unwrap().len()));
        Ok(true)
    }
}

#[tokio::test]
async fn many_result_files_are_resumed_and_not_saved_again_at_each_row() {
    let (trace, folder, sizes) = (Trace::default(), Folder::new(), Arc::default());
    let names = Names { saved: folder.path("saved"), sizes: Arc::clone(&sizes) };
    let job = Job::new("job").entry("rows", numbers(50)).entry("names", names).for_each_row();
    let job = saved(job.entry("last", trace.failing("last", 1)), &folder);
    assert!(job.run().await.is_err());
    let files = job.run().await.unwrap().results.files.list();
    assert!(
        files
            .iter()
            .map(|it| it.path.display().to_string())
            .eq((0..500).map(|n| format!("/in/{n}")))
    );
    let sizes = sizes.lock().unwrap();
    let [early, late] = [&sizes[..10], &sizes[40..]].map(|it| *it.iter().max().unwrap());
    assert!(late < early * 2, "{sizes:?}");
}

struct Unresumable;

impl Step for Unresumable {
    async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> {
        Ok(Flow::Done)
    }
}

#[tokio::test]
async fn a_transformation_that_cannot_resume_runs_without_checkpoints() {
    let child = Transformation::new("child").step("numbers", Generate::new(1));
    let child = Run::transformation(child.step("own", custom(|| Unresumable)));
    let folder = Folder::new();
    saved(Job::new("job").entry("child", child), &folder).run().await.unwrap();
    let other = saved(Job::new("other").entry("rows", numbers(1)), &folder);
    assert!(other.run().await.is_err());
}
