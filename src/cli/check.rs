//! `samovar check`

use std::path::{Path, PathBuf};

use clap::Args;

use super::file::Values;
use super::logging::Console;
use crate::error::{Error, ErrorKind, Result};

#[derive(Args)]
pub(super) struct Options {
    /// YAML files, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Open no data; steps whose fields depend on it are checked only in part
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    values: Values,
}

pub(super) async fn check(options: Options, console: &Console) -> Result<()> {
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    for path in &options.paths {
        problems.extend(find(path).map(|found| files.extend(found)).err());
    }
    for file in files {
        let checked = async {
            let transformation = options.values.load(&file)?;
            if options.offline {
                transformation.check_offline().await
            } else {
                transformation.check().await
            }
        };
        let file = file.display();
        match checked.await.as_deref() {
            Ok([]) => console.note(format_args!("{file}: ok")),
            Ok(unchecked) => console.note(format_args!(
                "{file}: ok; checked only in part, for want of a parameter or of data: {}",
                unchecked.join(", ")
            )),
            Err(error) => {
                problems.push(error.clone().map_problems(|problem| match problem.location() {
                    None if !problem.message().contains(&file.to_string()) => {
                        problem.prefixed(&file)
                    }
                    _ => problem,
                }))
            }
        }
    }
    Error::all(problems).map_err(|error| error.with_kind(ErrorKind::Invalid))
}

/// A file itself, or the YAML files under a folder, without those that are hidden.
fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries =
        walkdir::WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown);
    let mut files: Vec<PathBuf> = entries
        .map(|entry| entry.map(|it| it.into_path()))
        .collect::<Result<_, _>>()
        .map_err(Error::caused_by)?;
    files.retain(|file| {
        file.is_file()
            && file
                .extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"))
    });
    match files.is_empty() {
        true => Err(Error::invalid(format!("{} has no .yaml or .yml file", path.display()))),
        false => Ok(files),
    }
}
