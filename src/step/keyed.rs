//! What ties [keyed state](crate::state::keyed) to checkpoints and copies.

use std::sync::Arc;

use arrow::datatypes::FieldRef;

use super::{Context, KeyHasher, Packet, Share, Snapshot};
use crate::error::Result;
use crate::row::{convert, types};
use crate::state::keyed::{Key, KeyedState, Packer, State, group_hash};

const NAME: &str = "keys";

impl Context {
    /// Gives `keys` those of the checkpoint that belong to this copy.
    pub(crate) async fn restore_keys<K: Key, S: State>(
        &mut self,
        keys: &mut KeyedState<K, S>,
    ) -> Result<()> {
        let (blocks, restored) = (self.restored.keyed_blocks(NAME), &self.restored);
        keys.restore(self.is_checkpointed(), blocks, |hash| restored.owns(hash)).await
    }
}

impl Snapshot {
    pub(crate) async fn put_keys<K: Key, S: State>(
        &mut self,
        keys: &mut KeyedState<K, S>,
    ) -> Result<()> {
        self.put_blocks(NAME, keys.snapshot().await?);
        Ok(())
    }
}

impl Share {
    /// Like [`Share::Keys`], for a step whose keyed state is by these fields,
    /// [packed](Packer::keys).
    pub(crate) fn packed(keys: Vec<FieldRef>) -> Self {
        let named = Some(keys.clone());
        let hash = Arc::new(move |packet: &Packet| {
            let rows = packet.to_batch()?;
            let column = |key: &FieldRef| {
                let position = types::position(rows.schema_ref(), key.name())?;
                convert::cast(rows.column(position), key.data_type())
            };
            let columns = keys.iter().map(column).collect::<Result<Vec<_>>>()?;
            let (mut packer, mut scratch) = (Packer::keys(&keys, &columns)?, Vec::new());
            (0..rows.num_rows()).map(|row| group_hash(&packer.pack(row), &mut scratch)).collect()
        });
        Self::Hashed(KeyHasher { hash, keys: named })
    }
}
