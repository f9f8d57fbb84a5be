//! On a standalone Spark with two executor processes.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Alone, SPARK, script};
use crate::files::binary::Ended;
use crate::files::{Folder, assert_says};
use crate::scale::{ORDERS, orders, orders_and};

const SECRET: &str = "not-for-the-log";

struct Spark {
    server: Alone,
    python: String,
}

impl Spark {
    /// A run takes both of its cores.
    async fn alone() -> Self {
        let python = script(&["programs"]).await + "/spark/bin/python";
        Self { server: SPARK.alone().await, python }
    }

    /// Each process of its executors has the folder's path in its environment.
    fn run(&self, folder: &Folder, arguments: &str) -> Command {
        let mut command = folder.command(&format!("run {arguments} --spark {}", self.server.url));
        let quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";
        for setting in [
            format!("spark.executorEnv.TESTED_IN={}", folder.path("").display()),
            format!("spark.driver.extraJavaOptions={quick}"),
            format!("spark.executor.extraJavaOptions={quick}"),
            "spark.ui.enabled=false".into(),
            "spark.some.password=${env.PASSWORD}".into(),
        ] {
            command.args(["--spark-conf", &setting]);
        }
        command.args(["--spark-task-size", "400K"]).env("PASSWORD", SECRET);
        command.env("PYSPARK_PYTHON", &self.python).env("SPARK_LOCAL_IP", "127.0.0.1");
        command
    }
}

/// The processes of a run's executors that have `word` in their command line.
fn processes(folder: &Folder, word: &str) -> Vec<String> {
    let mark = format!("TESTED_IN={}", folder.path("").display());
    let has = |id: &str, file, text: &str| {
        let bytes = std::fs::read(format!("/proc/{id}/{file}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains(text)
    };
    let ids = std::fs::read_dir("/proc").unwrap().flatten();
    let ids = ids.map(|it| it.file_name().to_string_lossy().into_owned());
    ids.filter(|id| has(id, "cmdline", word) && has(id, "environ", &mark)).collect()
}

fn signal(name: &str, process: &str) {
    assert!(Command::new("kill").args(["-s", name, process]).status().unwrap().success());
}

/// Runs it, and calls `act` with the process's id at the first line of its log that has `cue`.
fn interrupted(command: &mut Command, cue: &str, act: impl FnOnce(&str)) -> Ended {
    let mut child = command.args(["--log-level", "debug"]).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut act) = (String::new(), Some(act));
    for line in BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap) {
        act.take_if(|_| line.contains(cue)).into_iter().for_each(|it| it(&child.id().to_string()));
        stderr += &(line + "\n");
    }
    let code = child.wait().unwrap().code().unwrap();
    assert!(act.is_none(), "{stderr}");
    Ended { code, stdout: String::new(), stderr }
}

/// An executor dies with the rows that a stage has made, so its tasks are run again.
fn losing_an_executor(command: &mut Command, folder: &Folder, cue: &str) {
    let kill = |_: &str| signal("KILL", &processes(folder, "CoarseGrainedExecutorBackend")[0]);
    assert_says(interrupted(command, cue, kill).with_code(0).stderr, &["Lost executor"]);
}

fn counters(report: Value) -> Vec<[Value; 7]> {
    let fields = ["name", "status", "input", "output", "read", "written", "rejected"];
    report["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| fields.map(|it| step[it].clone()))
        .collect()
}

async fn gives_the_same(job: &str, cue: &str) {
    let (spark, folder) = (Spark::alone().await, orders_and(&format!("benches/jobs/{job}")));
    let arguments = |out| format!("{job} -p data=data -p output={out}.csv --report {out}.json");
    folder.samovar(&format!("run {}", arguments("local"))).with_code(0);
    losing_an_executor(&mut spark.run(&folder, &arguments("spark")), &folder, cue);
    assert!(folder.read("spark.csv") == folder.read("local.csv"));
    assert_eq!(counters(folder.json("spark.json")), counters(folder.json("local.json")));
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn rollup_outlives_an_executor() {
    gives_the_same("rollup.yaml", "by range").await;
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn per_customer_outlives_an_executor() {
    gives_the_same("per_customer.yaml", "by range").await;
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn sort_outlives_an_executor() {
    gives_the_same("sort.yaml", "by range").await;
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn enrich_outlives_an_executor() {
    gives_the_same("enrich.yaml", "to every task").await;
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn a_kettle_file_outlives_an_executor() {
    gives_the_same("enrich.ktr", "to every task").await;
}

/// The files in a folder, hidden ones too, one after another.
fn joined(folder: &Path) -> Vec<u8> {
    let mut files = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    files.sort();
    files.iter().flat_map(|file| std::fs::read(file).unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn every_kind_of_exchange_keeps_the_rows_and_their_order() {
    let (spark, folder) =
        (Spark::alone().await, orders_and("tests/fixtures/spark/every_exchange.yaml"));
    let folder = folder.with("local/.keep", "").with("spark/.keep", "").with(
        "job.yaml",
        "
steps:
  - read_csv: data/orders.csv
  - write_parquet: { path: data/orders.parquet, compression: none, row_group_rows: 1000 }",
    );
    folder.samovar("run job.yaml").with_code(0);
    let arguments =
        |out| format!("every_exchange.yaml -p data=data -p out={out} --report {out}.json");
    folder.samovar(&format!("run {}", arguments("local"))).with_code(0);
    losing_an_executor(
        &mut spark.run(&folder, &arguments("spark")),
        &folder,
        "parts has sent rows",
    );

    let rows = |out: &str, step: &str| {
        let job = Folder::job(&format!(
            "steps:\n  - {}",
            step.replace("OUT", folder.path(out).to_str().unwrap())
        ));
        job.samovar("preview job.yaml --all --format csv").with_code(0).stdout
    };
    for step in [
        "read_csv: OUT/rejects.csv",
        "read_json: OUT/joined.jsonl",
        "read_csv: OUT/pages.csv.gz",
        "read_parquet: OUT/ranked.parquet",
        "read_table: { url: 'sqlite:OUT/total.db', query: SELECT * FROM total }",
    ] {
        assert!(rows("spark", step) == rows("local", step), "{step}");
    }
    assert!(std::fs::read_dir(folder.path("spark/parts")).unwrap().count() > 1);
    assert!(joined(&folder.path("spark/parts")) == joined(&folder.path("local/parts")));
    assert_eq!(counters(folder.json("spark.json")), counters(folder.json("local.json")));
}

/// The last task fails, or takes for ever, when the others have staged their parts.
fn staging(last_step: &str) -> Folder {
    orders().with("out.csv", "before").with(
        "job.yaml",
        format!(
            "
steps:
  - read_csv: {{ path: data/orders.csv, fields: {{ quantity: integer }} }}
  - write_csv: {{ path: parts, parts: true }}
  - {{ from: read_csv, compute: {{ token: \"'${{env.PASSWORD}}'\" }} }}
  - {last_step}
  - write_csv: out.csv"
        ),
    )
}

fn assert_left_nothing(folder: &Folder) {
    assert_eq!(folder.read("out.csv"), "before");
    assert_eq!(std::fs::read_dir(folder.path("parts")).unwrap().count(), 0);
    assert_eq!(folder.names(), ["data", "job.yaml", "out.csv", "parts"]);
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn a_bad_row_is_told_with_its_line_and_leaves_no_output() {
    let (spark, folder) = (Spark::alone().await, staging("filter: quantity > 0"));
    let text = folder.read("data/orders.csv") + &format!("{ORDERS},1,,,,,{SECRET},,,\n");
    let place = format!("data/orders.csv:{}", text.lines().count());
    let folder = folder.with("data/orders.csv", text);
    let ended = Ended::of(&mut spark.run(&folder, "job.yaml --log-level debug")).with_code(1);
    assert_says(&ended.stderr, &[&place, "step `read_csv`: field `quantity`", "${env.PASSWORD}"]);
    assert!(!ended.stderr.contains(SECRET));
    assert_left_nothing(&folder);

    // The server's folder has the logs of its executors.
    let servers = Path::new(&script(&["programs"]).await).with_file_name("spark");
    let found = Command::new("grep").args(["-rl", SECRET, "--include=std*"]).arg(servers).status();
    assert_eq!(found.unwrap().code(), Some(1));
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn ctrl_c_cancels_the_job() {
    let (spark, folder) = (Spark::alone().await, staging("throttle: 1"));
    let cancel = |id: &str| {
        assert_eq!(processes(&folder, SECRET), [""; 0]);
        signal("INT", id);
    };
    interrupted(&mut spark.run(&folder, "job.yaml"), "to one task", cancel).with_code(130);
    assert_left_nothing(&folder);
}
