//! What the steps that read Parquet and Arrow share.

use std::sync::Arc;

use super::settings::Settings;
use crate::error::Result;
use crate::formats::columnar::{Converter, Table, Tables};
use crate::step::{Binder, Bound};

impl Settings<'_> {
    pub async fn bind_tables<T: Table>(&self, binder: &mut Binder) -> Result<Bound> {
        let tables = Tables::<T>::new(self.fields);
        let mut opened = self.open(binder, tables, |_, sample| Tables::observe(sample)).await?;
        opened.format.plan(Arc::make_mut(&mut opened.plans), binder.has_error_hop);
        opened.format.narrow(&binder.wanted.intervals);
        let converter =
            Converter { plans: Arc::clone(&opened.plans), schema: Arc::clone(&opened.schema) };
        Ok(Bound { heeds_wants: true, ..opened.bind(move || converter.clone())? })
    }
}
