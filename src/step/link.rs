//! How the steps of a transformation reach the job that runs it, and run children of their own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Frame, Purpose, ResultFiles, ResultRows, Results, Values};
use crate::error::{Error, Result};
use crate::state::{Budget, Store};

/// One for each run of a transformation. Without a job it is given nothing, and nothing takes what
/// it has made.
#[derive(Default)]
pub(crate) struct Link {
    pub frame: Arc<Frame>,
    /// Its log is the run's.
    pub given: Results,
    pub made: Mutex<Made>,
    pub launcher: OnceLock<Launcher>,
}

#[derive(Default)]
pub(crate) struct Made {
    /// By step and copy, so that a step that is restarted replaces its own.
    pub rows: BTreeMap<(String, usize), ResultRows>,
    pub files: ResultFiles,
    /// Paths and patterns of files that count if they exist when the run has ended.
    pub patterns: Vec<String>,
}

/// The default reads children with the built-in steps and entries.
#[derive(Clone)]
pub(crate) struct Launcher(pub Arc<dyn Launch>);

/// Runs the transformation or the job in a file.
#[async_trait]
pub(crate) trait Launch: Send + Sync {
    /// It has cleaned up when this returns, also after a cancellation.
    async fn launch(self: Arc<Self>, file: &Path, call: Call) -> Results;

    /// Fails with what would stop it. Otherwise returns what it needs of its surroundings.
    async fn check(self: Arc<Self>, file: &Path, call: Call) -> Result<Vec<Error>>;

    /// Where a path in one of Kettle's files is on this machine.
    fn local_path(&self, path: &str) -> Result<PathBuf>;
}

/// What a child is run with.
#[derive(Clone)]
pub(crate) struct Call {
    pub caller: Arc<Frame>,
    /// The child must declare each.
    pub params: Values,
    /// Each is a parameter if the child declares it.
    pub vars: Values,
    pub inherit: Inherit,
    /// Its log is the child's.
    pub given: Results,
    pub cancel: CancellationToken,
    pub purpose: Purpose,
    /// Its limit and its folder are the child's too.
    pub store: Store,
    pub commons: Commons,
}

/// What the runs of an engine share, with their children. Without an engine it is empty.
#[derive(Clone, Default)]
pub(crate) struct Commons {
    pub budget: Option<Arc<Budget>>,
    #[cfg(feature = "database")]
    pub pool: Option<crate::database::Pool>,
}

/// What a child's parameter is set to if it is given no value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Inherit {
    /// The caller's variable or parameter of that name, if there is one.
    #[default]
    Variables,
    /// The value that the caller was given for its parameter of that name, if any.
    Params,
    /// Its default.
    Nothing,
}

impl Link {
    pub fn launcher(&self) -> Arc<dyn Launch> {
        Arc::clone(&self.launcher.get_or_init(Launcher::default).0)
    }
}

impl Call {
    /// With no values of its own.
    pub fn new(caller: &Arc<Frame>, store: &Store, purpose: Purpose) -> Self {
        Self {
            caller: Arc::clone(caller),
            params: Values::new(),
            vars: Values::new(),
            inherit: Inherit::default(),
            given: Results::default(),
            cancel: CancellationToken::new(),
            purpose,
            store: store.clone(),
            commons: Commons::default(),
        }
    }
}
