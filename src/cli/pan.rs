//! `samovar pan` and `samovar kitchen`: Kettle's flags, turned into those of `samovar run`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::print;
use super::table::printable;
use crate::error::{Error, ErrorKind, Result};
use crate::kettle::{self, Project};

const VERSION_PRINTED: u8 = 6;
const NOT_LOADED: u8 = 7;
const USAGE: u8 = 9;

const WITH_VALUE: &str = "file rep dir trans job level logfile log param";
const WITHOUT_VALUE: &str = "listparam norep version";
/// These tune Kettle's own engine, or log in to a repository, which a folder does not need.
const MOOT: [(&str, bool); 7] = [
    ("safemode", false),
    ("metrics", false),
    ("maxloglines", true),
    ("maxlogtimeout", true),
    ("initialDir", true),
    ("user", true),
    ("pass", true),
];

const HELP: &str = "Flags, each written as -name=value, -name:value, /name:value or -name value:
  -file FILE                   the file to run
  -rep NAME -dir FOLDER -trans NAME or -job NAME
                               the same from a file repository in repositories.xml
  -param NAME=VALUE            a parameter's value
  -level LEVEL                 Nothing, Error, Minimal, Basic, Detailed, Debug or Rowlevel
  -logfile FILE                where the log goes
  -listparam                   print the parameters, and run nothing
  -version
The options of `samovar run` can follow, written as --name=value.";

/// A command line in Kettle's style.
pub(super) struct Call {
    is_for_jobs: bool,
    words: Vec<String>,
}

/// What ends a call before anything runs.
pub(super) struct Exit {
    pub code: u8,
    pub error: Option<Error>,
}

#[derive(Default)]
struct Flags {
    values: HashMap<&'static str, String>,
    params: Vec<String>,
    /// Our own options, and Kettle's command line arguments.
    options: Vec<String>,
    arguments: Vec<String>,
}

impl Call {
    /// If the command, or the name of a link to the binary, is `pan` or `kitchen`.
    pub fn of(words: &[OsString]) -> Option<Self> {
        let name = |at: usize| Path::new(words.get(at)?).file_stem()?.to_str();
        let at = (0..2).find(|at| matches!(name(*at), Some("pan" | "kitchen")))?;
        let rest = words[at + 1..].iter().map(|word| word.to_string_lossy().into_owned());
        Some(Self { is_for_jobs: name(at) == Some("kitchen"), words: rest.collect() })
    }

    /// The same as a command line of ours.
    pub fn translated(&self) -> Result<Vec<OsString>, Exit> {
        let usage = |error: Error| Exit {
            code: USAGE,
            error: Some(error.or_help("give no flag for a list of them")),
        };
        let not_loaded = |error| Exit { code: NOT_LOADED, error: Some(error) };
        let flags = Flags::read(&self.words).map_err(usage)?;
        if flags.values.contains_key("version") {
            _ = print(concat!("samovar ", env!("CARGO_PKG_VERSION"), "\n"));
            if self.words.len() == 1 {
                return Err(Exit { code: VERSION_PRINTED, error: None });
            }
        }
        if flags.values.is_empty() {
            _ = print(format!("{HELP}\n"));
            return Err(Exit { code: USAGE, error: None });
        }
        let (file, repository) = flags.file(self.is_for_jobs).map_err(not_loaded)?;
        if flags.is_on("listparam") {
            _ = print(flags.parameters(&file).map_err(not_loaded)?);
            // Kettle ends so after each of its lists.
            return Err(Exit { code: NOT_LOADED, error: None });
        }

        let mut words = vec!["samovar".to_owned(), "run".to_owned()];
        words.extend(repository.map(|root| format!("--repository={}", root.display())));
        words.extend(flags.params.iter().map(|it| format!("--param={it}")));
        let arguments = flags.arguments.iter().zip(1..);
        words.extend(
            arguments.map(|(it, number)| format!("--var={}={it}", kettle::argument(number))),
        );
        words.extend(flags.logging().map_err(usage)?);
        words.extend(flags.options.iter().cloned().chain(["--".to_owned()]));
        Ok(words.into_iter().map(Into::into).chain([file.into()]).collect())
    }

    /// Kettle's code for what ours is `code` for.
    pub fn exit_code(&self, code: u8) -> u8 {
        let chosen =
            || Project::new().property("KETTLE_TRANS_PAN_JVM_EXIT_CODE")?.trim().parse().ok();
        match code {
            2 => USAGE,
            3 if self.is_for_jobs => 1,
            1 if !self.is_for_jobs => chosen().unwrap_or(code),
            _ => code,
        }
    }
}

impl Flags {
    fn read(words: &[String]) -> Result<Self> {
        let known = WITH_VALUE.split(' ').map(|name| (name, true));
        let known = known.chain(WITHOUT_VALUE.split(' ').map(|name| (name, false))).chain(MOOT);
        let known = HashMap::<_, _>::from_iter(known);
        let (mut flags, mut words) = (Self::default(), words.iter().filter(|it| !it.is_empty()));
        while let Some(word) = words.next() {
            let flag = word.trim_start().strip_prefix(['-', '/']).unwrap_or_default();
            let (name, value) =
                flag.split_once(['=', ':']).map_or((flag, None), |(a, b)| (a, Some(b)));
            let Some((&name, &has_value)) = known.get_key_value(name) else {
                match word.strip_prefix('-') {
                    Some(rest) if rest.starts_with('-') => flags.options.push(word.clone()),
                    Some(rest) if rest.starts_with(char::is_alphabetic) => {
                        return Err(Error::invalid(format!("the flag -{name} is not supported")));
                    }
                    _ => flags.arguments.push(word.clone()),
                }
                continue;
            };
            let value = value
                .or_else(|| if has_value { words.next().map(String::as_str) } else { Some("Y") });
            let value = value.ok_or_else(|| Error::invalid(format!("-{name} needs a value")))?;
            match name {
                "param" => flags.params.push(value.trim_start().to_owned()),
                _ => _ = flags.values.insert(name, value.to_owned()),
            }
        }
        Ok(flags)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("Y"))
    }

    /// The file to run, and its repository.
    fn file(&self, is_job: bool) -> Result<(PathBuf, Option<PathBuf>)> {
        let (flag, extension) = if is_job { ("job", "kjb") } else { ("trans", "ktr") };
        let repository = self.get("rep").filter(|_| !self.is_on("norep"));
        let root = repository.map(|name| Project::new().repository_named(name)).transpose()?;
        let file = match (&root, self.get(flag), self.get("file")) {
            (Some(root), Some(name), _) => {
                let folder = self.get("dir").unwrap_or_default().trim_start_matches('/');
                root.join(folder).join(format!("{name}.{extension}"))
            }
            (.., Some(file)) => Project::new().local_path(file)?.into(),
            _ => return Err(Error::invalid(format!("give -file, or -rep and -{flag}"))),
        };
        Ok((file, root))
    }

    fn parameters(&self, file: &Path) -> Result<String> {
        let line = |[name, default, description]: [String; 3]| {
            let given =
                self.params.iter().rev().find_map(|it| it.strip_prefix(&name)?.strip_prefix('='));
            let default = if default.is_empty() { default } else { format!(", default={default}") };
            let line =
                format!("Parameter: {name}={}{default} : {description}", given.unwrap_or_default());
            printable(&line) + "\n"
        };
        Ok(kettle::parameters(file)?.into_iter().map(line).collect())
    }

    fn logging(&self) -> Result<Vec<String>> {
        let level = self.get("level").unwrap_or("basic").to_lowercase();
        let words = match &*level {
            "nothing" => "--quiet --log-level=off",
            "error" => "--quiet --log-level=error",
            "minimal" => "--log-level=warn",
            "basic" => "",
            "detailed" => "--log-level=info",
            "debug" => "--log-level=debug",
            "rowlevel" => "--log-level=trace",
            _ => {
                let levels =
                    ["Nothing", "Error", "Minimal", "Basic", "Detailed", "Debug", "Rowlevel"];
                return Err(Error::unknown("level", &level, levels).with_kind(ErrorKind::Invalid));
            }
        };
        let mut words = Vec::from_iter(words.split_whitespace().map(str::to_owned));
        if let Some(file) = self.get("logfile").or(self.get("log")) {
            words.extend([format!("--log-file={file}"), "--log-rotation=never".to_owned()]);
        }
        Ok(words)
    }
}
