//! Finding the mistakes in a job and its children without running them.

use std::sync::Arc;

use super::execution::Execution;
use super::hops::Hops;
use super::{Context, Job};
use crate::error::{Error, Result, catch_panic};
use crate::plan::Checked;
use crate::step::{Purpose, Results};

impl Job {
    /// Finds every mistake that can be found without running, in its children too, and writes
    /// nothing.
    ///
    /// It returns what the job needs and does not have now, such as a variable or a file that an
    /// earlier entry may yet make.
    pub async fn check(&self) -> Result<Vec<Error>> {
        Ok(self.check_for(Purpose::Check).await?.needs)
    }

    /// Like [`check`](Self::check), but opens no data, so less can be checked.
    pub async fn check_offline(&self) -> Result<Vec<Error>> {
        Ok(self.check_for(Purpose::OfflineCheck).await?.needs)
    }

    pub(crate) async fn check_for(&self, purpose: Purpose) -> Result<Checked> {
        self.root(self.library(), purpose)?.check().await
    }
}

impl Execution {
    pub async fn check(self: Arc<Self>) -> Result<Checked> {
        let (mut problems, mut needs) = (self.job.problems.clone(), Vec::<Error>::new());
        problems.extend(Hops::new(&self.job.entries).err());
        for problem in self.log_tables().err().iter().flat_map(Error::problems).map(Error::alone) {
            if problem.is_unknown() { needs.push(problem) } else { problems.push(problem) }
        }
        for (position, declared) in self.job.entries.iter().enumerate() {
            let Some(entry) = &declared.entry else { continue };
            let mut context = self.context(position, Results::default());
            let found = [settings(&context), catch_panic(entry.check(&mut context)).await];
            for error in found.into_iter().filter_map(Result::err) {
                let (unknown, mistakes): (Vec<_>, Vec<_>) =
                    error.problems().map(Error::alone).partition(Error::is_unknown);
                problems.extend(mistakes.into_iter().map(|it| declared.blame(it)));
                context.needs.extend(unknown);
            }
            for need in
                context.needs.into_iter().filter(|it| it.message() != super::entry::TAKES_ROWS)
            {
                if needs.iter().all(|known| known.message() != need.message()) {
                    needs.push(declared.blame(need));
                }
            }
        }
        Error::all(problems).map(|()| Checked { unchecked: Vec::new(), needs })
    }
}

fn settings(context: &Context) -> Result<()> {
    let declared = &context.execution.job.entries[context.position];
    declared.retries.iter().try_for_each(|it| context.setting(it).map(drop))?;
    declared
        .backoff
        .iter()
        .chain(&declared.timeout)
        .try_for_each(|it| context.setting(it).map(drop))
}
