//! Tests that need a real server. `tests/servers.sh start` runs the servers, and
//! `cargo test --test suite servers -- --ignored` the tests.

// Which helpers are used depends on the features.
#![allow(dead_code)]

mod java;
#[cfg(all(feature = "cli", feature = "http"))]
mod page;
#[cfg(feature = "s3")]
mod s3;
#[cfg(all(feature = "cli", feature = "parquet", feature = "sqlite", target_os = "linux"))]
mod spark;

#[cfg(all(feature = "http", feature = "s3"))]
mod uploads;

#[cfg(feature = "http")]
mod https;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(all(feature = "cli", feature = "mail"))]
mod mail;

use std::ops::Deref;

use tokio::process::Command;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub static CHROMEDRIVER: Server = Server::named("chromedriver");
pub static KAFKA: Server = Server::named("kafka");
pub static MARIADB: Server = Server::named("mariadb");
pub static POSTGRES: Server = Server::named("postgres");
pub static S3: Server = Server::named("s3");
pub static SMTP: Server = Server::named("smtp");
pub static SPARK: Server = Server::named("spark");

/// What every server lets in.
pub const LOGIN: &str = "samovar";
pub const PASSWORD: &str = "tea-for-two";

/// One of the servers of `tests/servers.sh`. A test holds on to it for as long as it uses it, so
/// that no other test stops it meanwhile.
pub struct Server {
    name: &'static str,
    users: RwLock<()>,
}

impl Server {
    const fn named(name: &'static str) -> Self {
        Self { name, users: RwLock::const_new(()) }
    }

    /// Uses it beside other tests.
    pub async fn shared(&'static self) -> Shared {
        self.lease(self.users.read().await).await
    }

    /// Waits until no other test uses it.
    pub async fn alone(&'static self) -> Alone {
        self.lease(self.users.write().await).await
    }

    async fn lease<Guard>(&self, guard: Guard) -> Lease<Guard> {
        Lease { name: self.name, url: script(&["url", self.name]).await, _guard: guard }
    }
}

pub type Shared = Lease<RwLockReadGuard<'static, ()>>;
pub type Alone = Lease<RwLockWriteGuard<'static, ()>>;

/// A test's hold on a server. It dereferences to the server's URL, whose host is `localhost`.
pub struct Lease<Guard> {
    name: &'static str,
    pub url: String,
    _guard: Guard,
}

impl<Guard> Deref for Lease<Guard> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.url
    }
}

impl Alone {
    /// Returns when the server answers again.
    pub async fn restart(&self) {
        script(&["restart", self.name]).await;
    }

    /// Stops the server for the time that `meanwhile` takes, and also starts it again if that panics.
    pub async fn while_stopped<T>(&self, meanwhile: impl Future<Output = T>) -> T {
        use futures::FutureExt;

        script(&["stop", self.name]).await;
        let outcome = std::panic::AssertUnwindSafe(meanwhile).catch_unwind().await;
        script(&["start", self.name]).await;
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// The path of the certificate that signed the servers' own. Theirs is for `localhost` alone, so
/// 127.0.0.1 is a name that does not match.
pub async fn authority() -> String {
    script(&["authority"]).await
}

async fn script(arguments: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers.sh");
    let output = Command::new(script).args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}
