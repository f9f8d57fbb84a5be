//! The binary. Data goes to standard output, and everything else to standard error.

mod check;
mod checkpoints;
mod convert;
mod diagnostics;
mod difference;
mod file;
mod graph;
mod logging;
mod memory;
mod pan;
mod preview;
mod run;
mod scale;
mod secrets;
mod serve;
mod signals;
mod survey;
mod table;
mod test;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use self::logging::{Console, LogOptions};
use crate::definition::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::job;

/// Runs ETL and streaming pipelines.
#[derive(Parser)]
#[command(name = "samovar", version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogOptions,
}

const EXIT_CODES: &str = "Exit codes: 0 success, 1 failed while running, 2 wrong usage, \
    3 a step could not initialise, 7 the file is invalid, 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Run a transformation or a job
    Run(Box<run::Options>),
    /// Find every mistake in files, without running them
    Check(check::Options),
    /// Show the rows of a file of data, or those that leave a step; writes nothing
    Preview(preview::Options),
    /// Give rows to some steps, and compare what leaves others with the rows expected
    Test(test::Options),
    /// Print a Kettle or Hop file as YAML
    Convert(convert::Options),
    /// Draw the steps or entries, and the hops
    Graph(graph::Options),
    /// Serve an API and a page that start, schedule and watch the runs of the files in a folder
    Serve(Box<serve::Options>),
    /// List the checkpoints and savepoints in a folder, and check every byte of them
    Checkpoints(checkpoints::ListOptions),
    /// List the types of step, or describe one
    Steps {
        /// Such as `read_csv`
        name: Option<String>,
        /// Describe every type
        #[arg(long, conflicts_with = "name")]
        all: bool,
        /// List Kettle's types, with what each lacks
        #[arg(long, conflicts_with_all = ["name", "all"])]
        kettle: bool,
        /// List or describe the types of entry that a job can have
        #[arg(long, conflicts_with = "kettle")]
        entries: bool,
    },
    /// Print the JSON Schema of a YAML file, for editors
    Schema {
        /// That of a job's file
        #[arg(long)]
        job: bool,
    },
    /// Print a script that has a shell complete commands and options
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Run a transformation with the flags of Kettle's `pan`
    Pan,
    /// Run a job with the flags of Kettle's `kitchen`
    Kitchen,
    /// Run one of Spark's tasks
    #[command(hide = true)]
    Worker,
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let words = Vec::from_iter(std::env::args_os());
    ExitCode::from(match pan::Call::of(&words) {
        None => execute(words, false),
        Some(call) => match call.translated() {
            Ok(words) => call.exit_code(execute(words, true)),
            Err(pan::Exit { code, error }) => {
                error.iter().for_each(diagnostics::print);
                code
            }
        },
    })
}

/// Returns the exit code. `as_kettle`, a job whose last entry only answers no has not failed.
fn execute(words: Vec<OsString>, as_kettle: bool) -> u8 {
    let Arguments { command, log } = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let console = match Console::new(&log) {
        Ok(console) => console,
        Err(error) => {
            diagnostics::print(&error);
            return 2;
        }
    };
    let result = tokio::runtime::Runtime::new().map_err(Error::from).and_then(|runtime| {
        let result = runtime.block_on(command.execute(&console));
        // A thread may still be waiting for standard input.
        runtime.shutdown_background();
        result
    });
    match result {
        Err(error) if !(as_kettle && error.code() == Some(job::ANSWERED_NO)) => {
            console.error(&error);
            exit_code(&error)
        }
        _ => 0,
    }
}

impl Command {
    async fn execute(self, console: &Console) -> Result<()> {
        match self {
            Self::Run(options) => run::run(*options, console).await,
            Self::Check(options) => check::check(options, console).await,
            Self::Preview(options) => preview::preview(options, console).await,
            Self::Test(options) => test::test(options).await,
            Self::Convert(options) => convert::convert(options).await,
            Self::Graph(options) => print(graph::draw(&options).await?).map(drop),
            Self::Serve(options) => serve::serve(*options, console).await,
            Self::Checkpoints(options) => checkpoints::list(options).await,
            Self::Steps { kettle: true, .. } => print(crate::kettle::reference()).map(drop),
            Self::Completions { shell } => print(completions(shell)).map(drop),
            Self::Worker => crate::spark::work(memory::memory_of_a_task()).await,
            Self::Pan | Self::Kitchen => {
                Err(Error::invalid("`pan` or `kitchen` must be the first word"))
            }
            Self::Steps { name, all, entries, .. } => print(steps(name, all, entries)?).map(drop),
            Self::Schema { job: true } => {
                print(format!("{:#}\n", job::Registry::default().json_schema())).map(drop)
            }
            Self::Schema { .. } => {
                print(format!("{:#}\n", Registry::default().json_schema())).map(drop)
            }
        }
    }
}

fn steps(name: Option<String>, all: bool, of_jobs: bool) -> Result<String> {
    let (steps, entries) = (Registry::default(), job::Registry::default());
    let names: Vec<&str> =
        if of_jobs { entries.names().collect() } else { steps.names().collect() };
    let reference = |name: &str| match of_jobs {
        true => entries.reference(name),
        false => steps.reference(name).or_else(|error| entries.reference(name).or(Err(error))),
    };
    let summary = |name: &str| {
        Ok(format!("{name:<18}{}\n", reference(name)?.lines().nth(2).unwrap_or_default()))
    };
    match name {
        Some(name) => reference(&name),
        None if all => Ok(names.into_iter().map(reference).collect::<Result<Vec<_>>>()?.join("\n")),
        None => names.into_iter().map(summary).collect(),
    }
}

/// Made in memory, since the generator panics if its reader has gone.
fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "samovar", &mut script);
    script
}

/// Writes to standard output. Returns false if its reader has had enough, as `head` does.
fn print(bytes: impl AsRef<[u8]>) -> Result<bool> {
    let mut output = std::io::stdout().lock();
    match output.write_all(bytes.as_ref()).and_then(|()| output.flush()) {
        Ok(()) => Ok(true),
        Err(why) if why.kind() == std::io::ErrorKind::BrokenPipe => Ok(false),
        Err(why) => Err(Error::io("write", "standard output", why)),
    }
}

/// Those of Kettle's `pan`, where it has one.
fn exit_code(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Cancelled => signals::INTERRUPTED,
        ErrorKind::Failed => 1,
        ErrorKind::Init if error.problems().all(|it| it.kind() == ErrorKind::Init) => 3,
        ErrorKind::Init | ErrorKind::Invalid => 7,
    }
}
