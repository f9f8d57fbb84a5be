//! `samovar convert`

use std::path::PathBuf;

use clap::Args;

use super::file::Values;
use super::print;
use crate::error::{Error, Result};
use crate::kettle;

#[derive(Args)]
pub(super) struct Options {
    /// A .ktr, .kjb, .hpl or .hwf file
    file: PathBuf,
    #[command(flatten)]
    values: Values,
}

pub(super) async fn convert(options: Options) -> Result<()> {
    if options.file.is_dir() {
        let error = Error::invalid(format!("{} is a folder", options.file.display()));
        return Err(error.help("convert its files one at a time"));
    }
    let file = options.values.project().open(&options.file)?;
    let mut declared = file.clone().transformation();
    options.values.give(&mut declared.parameters);
    print(match file.is_job() {
        true => file.job_to_yaml(&declared.parameters)?,
        false => kettle::to_yaml(&file, &declared).await?,
    })
    .map(drop)
}
