use std::cell::RefCell;
use std::io::Write;
use std::sync::Mutex;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::process::Command;

use super::LogFile;
use crate::error::{Error, Result};
use crate::job::{Context, Entry};
use crate::process;
use crate::step::{Level, expand};
use crate::sync::Lock;

/// What the environment variables that hold pasted values are named after.
const PASTED: &str = "SAMOVAR_PASTED_";

/// Runs a script or a program, and fails unless its exit status is 0.
///
/// The job's variables are in its environment, and what it prints is logged. A cancellation or a
/// timeout kills it, with the processes that it has started.
///
/// ```
/// use samovar::job::entries::Shell;
///
/// let packed = Shell::script(r#"gzip "$1""#).arg("${row.path}");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shell {
    /// Commands for `sh`, or for what a first line `#!…` names. A `${name}` in them is the shell's
    /// own, so no value becomes a command.
    script: Option<String>,
    /// In place of `script`, the program to run.
    program: Option<String>,
    /// Its arguments.
    args: Vec<String>,
    /// Whether every value of every result row follows as an argument.
    row_args: bool,
    /// More environment variables.
    env: IndexMap<String, String>,
    /// Its working folder.
    folder: Option<String>,
    /// Whether each `${name}` in `script` is a variable of the job, as in Kettle, even in single
    /// quotes. A value still cannot add a command.
    paste: bool,
    /// A file that also gets what it prints.
    log_file: Option<LogFile>,
}

impl Shell {
    /// Runs these commands with `sh`.
    pub fn script(commands: impl Into<String>) -> Self {
        Self { script: Some(commands.into()), ..Self::default() }
    }

    /// Runs this program.
    pub fn program(path: impl Into<String>) -> Self {
        Self { program: Some(path.into()), ..Self::default() }
    }

    /// Adds an argument.
    #[must_use]
    pub fn arg(mut self, value: impl Into<String>) -> Self {
        self.args.push(value.into());
        self
    }

    /// Sets an environment variable.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// The command, and the file that has its script.
    fn command(&self, context: &Context) -> Result<(Command, Option<tempfile::TempPath>)> {
        let script = match (&self.script, &self.program) {
            (Some(script), None) => script.replace("\r\n", "\n"),
            (None, Some(program)) => {
                // No row may choose the program.
                context.expand_code(program)?;
                return Ok((Command::new(context.path(program)?), None));
            }
            _ => return Err(Error::invalid("give either `script` or `program`")),
        };
        let first_line = script.strip_prefix("#!").and_then(|rest| rest.lines().next());
        let mut interpreter = first_line.unwrap_or("sh").split_whitespace();
        let mut command = Command::new(interpreter.next().unwrap_or("sh"));
        command.args(interpreter);
        let is_shell =
            first_line.is_none_or(|line| line.split_whitespace().any(|it| it.ends_with("sh")));
        let text = if self.paste {
            pasted(&script, is_shell, context, &mut command)?
        } else {
            script.clone()
        };
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(text.as_bytes())?;
        command.arg(file.path());
        Ok((command, Some(file.into_temp_path())))
    }
}

#[async_trait]
impl Entry for Shell {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (mut command, _script) = self.command(context)?;
        for argument in &self.args {
            command.arg(context.expand(argument)?);
        }
        if self.row_args {
            command.args(
                context
                    .results
                    .rows
                    .texts()
                    .await?
                    .into_iter()
                    .flatten()
                    .map(Option::unwrap_or_default),
            );
        }
        let variables = context.variables();
        let can_be_set = |(name, value): &(&String, &String)| {
            !name.is_empty()
                && !name.contains(['=', '\0'])
                && !value.contains('\0')
                && !name.starts_with(PASTED)
        };
        command.envs(variables.iter().filter(can_be_set));
        for (name, value) in &self.env {
            command.env(name, context.expand(value)?);
        }
        if let Some(folder) = &self.folder {
            command.current_dir(context.path(folder)?);
        }
        let file = match &self.log_file {
            Some(log) => Some(log.open(context).await?.0),
            None => None,
        };
        let (file, shared) = (Mutex::new(file), &*context);
        let say = |level, line: &str| {
            shared.log(level, line);
            Ok(file.locked().as_mut().map_or(Ok(()), |file| writeln!(file, "{line}"))?)
        };
        let status =
            process::run(command, |it| say(Level::Info, it), |it| say(Level::Warn, it)).await?;

        context.results.exit_status = status;
        if status == 0 {
            Ok(true)
        } else {
            Err(Error::new(format!("the process ended with the status {status}")))
        }
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        if self.script.is_some() == self.program.is_some() {
            return Err(Error::invalid("give either `script` or `program`"));
        }
        self.program.iter().try_for_each(|it| context.expand_code(it).map(drop))?;
        self.args.iter().chain(self.env.values()).try_for_each(|it| context.expand(it).map(drop))
    }
}

/// Puts the values of variables into a script. One that the shell would read as more than words
/// stays in the environment, and the script gets its name.
fn pasted(
    script: &str,
    is_shell: bool,
    context: &Context,
    command: &mut Command,
) -> Result<String> {
    let values = RefCell::new(Vec::new());
    let marked = expand(&script.replace('\0', ""), &|name| {
        let reference = format!("${{{name}}}");
        match context.expand_code(&reference)? {
            value if value == reference => Ok(value),
            value if value.chars().all(|it| it.is_alphanumeric() || "_-+.,:/@%=".contains(it)) => {
                Ok(value)
            }
            _ if !is_shell => {
                Err(Error::new(format!("the value of `{name}` could be read as code"))
                    .help("read it from the environment instead"))
            }
            value => {
                values.borrow_mut().push(value);
                Ok("\0".into())
            }
        }
    })?;
    let mut values = values.into_inner().into_iter().enumerate();
    let (mut text, mut quoting) = (String::new(), Quoting::default());
    for char in marked.chars() {
        match (char == '\0').then(|| values.next()).flatten() {
            Some((number, value)) => {
                let name = format!("{PASTED}{number}");
                let quotes = if quoting.open == Some('\'') { ["'\"", "\"'"] } else { ["", ""] };
                text += &format!("{}${{{name}}}{}", quotes[0], quotes[1]);
                command.env(name, value);
            }
            None => text.push(char),
        }
        quoting.read(char);
    }
    Ok(text)
}

/// Where a shell's script has got to.
#[derive(Default)]
struct Quoting {
    /// A quote, or `#` in a comment.
    open: Option<char>,
    is_escaped: bool,
    is_in_word: bool,
}

impl Quoting {
    fn read(&mut self, char: char) {
        match (self.open, char) {
            _ if std::mem::take(&mut self.is_escaped) => {}
            (None | Some('"'), '\\') => self.is_escaped = true,
            (None, '\'' | '"') => self.open = Some(char),
            (None, '#') if !self.is_in_word => self.open = Some(char),
            (Some('#'), '\n') | (Some('\''), '\'') | (Some('"'), '"') => self.open = None,
            _ => {}
        }
        self.is_in_word = !char.is_whitespace();
    }
}
