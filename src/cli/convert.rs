//! `samovar convert`

use std::path::PathBuf;

use clap::Args;

use super::file::Values;
use super::print;
use crate::error::Result;
use crate::kettle;

#[derive(Args)]
pub(super) struct Options {
    /// A .ktr or .hpl file
    file: PathBuf,
    #[command(flatten)]
    values: Values,
}

pub(super) async fn convert(options: Options) -> Result<()> {
    let file = options.values.project().open(&options.file)?;
    let declared = options.values.give(file.clone().transformation());
    print(kettle::to_yaml(&file, &declared).await?).map(drop)
}
