//! Connections to servers that the runs of an engine hand on to each other.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Connection;
use crate::sync::Lock;

const MOST_IDLE: usize = 32;
/// After longer, a firewall may have dropped it without a word.
const LONGEST_IDLE: Duration = Duration::from_secs(60);
/// How long a connection that is handed on may take to answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// The connections that no run is using, oldest first. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<VecDeque<Idle>>>);

/// A database, a login and its password. It must not be shown.
pub(super) type Login = (String, Option<String>);

struct Idle {
    login: Login,
    connection: Box<dyn Connection>,
    since: Instant,
}

/// A connection in use.
pub(crate) struct Lease {
    pub(super) connection: Box<dyn Connection>,
    pub(super) home: Option<(Pool, Login)>,
}

impl Pool {
    pub(super) fn take(&self, login: &Login) -> Option<Box<dyn Connection>> {
        let mut idle = self.0.locked();
        idle.retain(|it| it.since.elapsed() < LONGEST_IDLE);
        let latest = idle.iter().rposition(|it| it.login == *login)?;
        idle.remove(latest).map(|it| it.connection)
    }

    async fn put(&self, login: Login, connection: Box<dyn Connection>) {
        let surplus = {
            let mut idle = self.0.locked();
            idle.push_back(Idle { login, connection, since: Instant::now() });
            (idle.len() > MOST_IDLE).then(|| idle.pop_front()).flatten()
        };
        if let Some(surplus) = surplus {
            surplus.connection.close().await;
        }
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.0.locked());
        futures::future::join_all(idle.into_iter().map(|it| it.connection.close())).await;
    }
}

impl Lease {
    /// Stops what is running and rolls back. Then it is handed on, or else disconnected.
    pub async fn close(self) {
        let Self { mut connection, home } = self;
        match home {
            Some((pool, login)) if timeout(PATIENCE, connection.reset()).await == Ok(true) => {
                pool.put(login, connection).await;
            }
            _ => connection.close().await,
        }
    }
}

impl Deref for Lease {
    type Target = dyn Connection;

    fn deref(&self) -> &Self::Target {
        &*self.connection
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.connection
    }
}
