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
    let declared = options.values.load(&options.file)?;
    print(kettle::to_yaml(&kettle::Project::new().open(&options.file)?, &declared).await?).map(drop)
}
