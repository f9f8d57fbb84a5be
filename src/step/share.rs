//! How a port's rows are divided between the copies of a step.

use std::sync::Arc;

use arrow::datatypes::FieldRef;

use super::Packet;
use crate::error::{Error, Result};
use crate::state::key_groups;

/// Which of a port's rows each copy of a step must see.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Share {
    /// Any of them: rows are dealt to the copies in turn.
    Any,
    /// All rows that are equal in these fields, when converted to these fields' types.
    Keys(Vec<FieldRef>),
    /// All rows for which a closure gives the same key, as in [`process`](crate::steps::process).
    #[doc(hidden)]
    Hashed(KeyHasher),
    /// All of them.
    All,
}

/// What [`Share::Hashed`] calls. Only built-in steps can make one.
#[derive(Clone)]
pub struct KeyHasher {
    pub(crate) hash: Arc<HashKeys>,
    /// Unless a closure gives the key.
    pub(crate) keys: Option<Vec<FieldRef>>,
}

/// Gives each row's hash, which must never change.
type HashKeys = dyn Fn(&Packet) -> Result<Vec<u64>> + Send + Sync;

impl Share {
    /// The fields by which rows are divided, if they are known.
    pub(crate) fn keys(&self) -> Option<&[FieldRef]> {
        match self {
            Self::Keys(keys) => Some(keys),
            Self::Hashed(hasher) => hasher.keys.as_deref(),
            Self::Any | Self::All => None,
        }
    }

    /// The rows for each copy.
    pub(crate) fn split_by_key(&self, packet: Packet, copies: usize) -> Result<Vec<Packet>> {
        let hashes = match self {
            Self::Keys(keys) => key_groups::hashes(&packet.to_batch()?, keys)?,
            Self::Hashed(hasher) => (hasher.hash)(&packet)?,
            Self::Any | Self::All => return Err(Error::new("the rows have no key")),
        };
        let owners: Vec<u32> =
            hashes.into_iter().map(|hash| key_groups::owner(hash, copies)).collect();
        packet.split(&owners, copies)
    }
}

impl PartialEq for KeyHasher {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.hash, &other.hash)
    }
}

impl std::fmt::Debug for KeyHasher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("KeyHasher")
    }
}
