use async_trait::async_trait;

use super::settings::reader;
use crate::error::Result;
use crate::formats::columnar::ipc::ArrowFile;
use crate::step::{Binder, Bound, Ports, StepConfig};

reader! {
    /// Reads Arrow IPC files (Feather 2) and streams, and of them only the columns in use.
    ///
    /// Rows from a pipe go on batch by batch. Types and errors are as in `read_parquet`.
    ///
    /// ```
    /// use samovar::steps::ReadArrow;
    ///
    /// let piped = ReadArrow::new("-");
    /// ```
    pub struct ReadArrow {}
}

#[async_trait]
impl StepConfig for ReadArrow {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.settings().bind_tables::<ArrowFile>(binder).await
    }
}
