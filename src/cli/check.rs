//! `samovar check`

use std::path::PathBuf;

use clap::Args;

use super::file::{Values, files_in};
use super::logging::Console;
use super::print;
use super::scale::ShardOption;
use super::survey::{self, Survey};

use crate::error::{Error, ErrorKind, Result};
use crate::kettle::Project;
use crate::plan::Checked;
use crate::step::Purpose;

#[derive(Args)]
pub(super) struct Options {
    /// YAML, Kettle or Hop files, or folders to search for them
    #[arg(id = "checked", required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Open no data; steps whose fields depend on it are checked only in part
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    values: Values,
    #[command(flatten)]
    shard: ShardOption,
}

pub(super) async fn check(options: Options, console: &Console) -> Result<()> {
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    for path in &options.paths {
        let found = files_in(path, "YAML, Kettle or Hop file", Project::is_definition);
        problems.extend(found.map(|found| files.extend(found)).err());
    }
    let purpose = if options.offline { Purpose::OfflineCheck } else { Purpose::Check };
    let is_survey = options.paths.len() > 1 || options.paths.iter().any(|path| path.is_dir());
    let mut survey = None::<Survey>;
    for file in files {
        let checked =
            async { options.shard.apply(options.values.load(&file)?)?.check(purpose).await }.await;
        if is_survey && Project::reads(&file) {
            print(survey.get_or_insert_default().add(&file, &checked))?;
            continue;
        }
        let file = file.display();
        match checked {
            Ok(Checked { unchecked, needs }) => {
                console.note(match &unchecked[..] {
                    [] => format!("{file}: ok"),
                    _ => format!(
                        "{file}: ok; checked only in part, for want of a parameter or of data: {}",
                        unchecked.join(", ")
                    ),
                });
                needs.iter().for_each(|need| {
                    console.note(format_args!("  needs: {}", survey::line(need, None)))
                });
            }
            Err(error) => problems.push(error.map_problems(|problem| match problem.location() {
                None if !problem.message().contains(&file.to_string()) => problem.prefixed(&file),
                _ => problem,
            })),
        }
    }
    if let Some(survey) = survey {
        print(survey.summary())?;
        problems.extend(survey.verdict());
    }
    Error::all(problems).map_err(|error| error.with_kind(ErrorKind::Invalid))
}
