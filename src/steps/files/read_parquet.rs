use async_trait::async_trait;

use super::settings::reader;
use crate::error::Result;
use crate::formats::columnar::parquet::ParquetFile;
use crate::step::{Binder, Bound, Ports, StepConfig};

reader! {
    /// Reads Parquet files, and of them only the columns in use.
    ///
    /// Each column gets the type that holds its values unchanged. Times with a zone are in UTC, and
    /// lists, structs and maps are JSON text. A row goes to `errors`, or else fails the run, if it
    /// has a value that does not fit.
    ///
    /// ```
    /// use samovar::{Type, steps::ReadParquet};
    ///
    /// let orders = ReadParquet::new("orders/*.parquet").field("ordered_on", Type::Date);
    /// ```
    pub struct ReadParquet {}
}

#[async_trait]
impl StepConfig for ReadParquet {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.settings().bind_tables::<ParquetFile>(binder).await
    }
}
