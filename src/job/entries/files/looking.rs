//! Entries that look at files, and change none.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{sleep, timeout};

use super::choice::{Choice, Progress, local_path, perform};
use crate::error::{Error, Result};
use crate::expr::{Expr, Sql};
use crate::formats::Listed;
use crate::formats::handling::failure;
use crate::job::entries::condition::{compiled, value_for};
use crate::job::{Context, Entry, FileKind, ResultFiles};
use crate::row::{Type, Value, types};

chooser! {
    /// Succeeds if a file or a folder exists, and with a pattern, if a file in it matches. Otherwise
    /// it takes the failure hop, without an error.
    ///
    /// ```
    /// use samovar::job::entries::TestFiles;
    ///
    /// let has_work = TestFiles::new("inbox").pattern(r".*\.csv").test("files > 0 and size < 1e9");
    /// ```
    TestFiles {
        /// An expression that decides instead, from the number of `files` and their `size` in bytes.
        test: String,
        /// More files, which must exist too, or which `test` counts too.
        also: Vec<MoreFiles>,
        /// Whether the answer is the opposite.
        not: bool,
        /// Whether a path that does not exist is an error.
        required: bool,
    }
}

chooser! {
    /// More files for [`TestFiles`].
    MoreFiles {}
}

impl TestFiles {
    fn choices(&self) -> Vec<Choice<'_>> {
        [self.choice()].into_iter().chain(self.also.iter().map(MoreFiles::choice)).collect()
    }

    fn holds(&self, totals: [i64; 2], context: &Context) -> Result<bool> {
        let schema = types::schema_of(["files", "size"].map(|name| Type::Integer.field(name)))?;
        let test = compiled(&Sql::from(self.test.as_str()), &schema, context, Expr::condition)?;
        Ok(value_for(&test, schema, totals.map(Value::from))? == Value::Boolean(true))
    }
}

#[async_trait]
impl Entry for TestFiles {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let mut picks = Vec::new();
        for choice in self.choices() {
            picks.extend(choice.picks(context).await?);
        }
        let (counts, is_required) = (!self.test.is_empty(), self.required);
        let (are_there, totals) = perform(context, false, move |progress| {
            let (mut are_there, mut totals) = (!picks.is_empty(), [0, 0]);
            for pick in &picks {
                progress.go_on()?;
                if !is_required && Listed::at(&pick.path)?.is_none() {
                    are_there = false;
                } else if counts || pick.has_pattern() {
                    let files = pick.files()?;
                    are_there &= !files.is_empty();
                    totals[0] += files.len() as i64;
                    totals[1] += files.iter().map(|it| it.metadata.len() as i64).sum::<i64>();
                } else {
                    pick.root()?;
                }
            }
            Ok((are_there, totals))
        })
        .await?;
        Ok(self.not != if counts { self.holds(totals, context)? } else { are_there })
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        self.choices().into_iter().try_for_each(|it| it.check(context))?;
        // Variables may have other values by the time that it runs.
        match self.test.is_empty() || self.test.contains("${") {
            true => context.expand(&self.test).map(drop),
            false => self.holds([1, 1], context).map(drop),
        }
    }
}

chooser! {
    /// Adds a file, or the files in a folder, to the result.
    ///
    /// ```
    /// let attachments = samovar::job::entries::AddFiles::new("out").pattern(r".*\.xlsx");
    /// ```
    AddFiles {
        /// Whether the files that the result has are forgotten first. It needs no `path` then.
        replace: bool,
    }
}

impl AddFiles {
    fn only_clears(&self) -> bool {
        self.replace && self.path.is_empty() && self.for_rows.is_none() && !self.for_files
    }
}

#[async_trait]
impl Entry for AddFiles {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let picks =
            if self.only_clears() { Vec::new() } else { self.choice().picks(context).await? };
        if self.replace {
            context.results.files = ResultFiles::default();
        }
        perform(context, true, move |progress| {
            for pick in &picks {
                progress.go_on()?;
                progress.files.extend(pick.files()?.into_iter().map(|it| it.path));
            }
            Ok(true)
        })
        .await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        if self.only_clears() { Ok(()) } else { self.choice().check(context) }
    }
}

options! {
    /// Succeeds if two files have the same bytes. Otherwise it takes the failure hop, without an
    /// error.
    ///
    /// ```
    /// let is_unchanged = samovar::job::entries::CompareFiles::new("new.csv").with("old.csv");
    /// ```
    CompareFiles {
        /// The other file.
        with: String,
        /// Whether both are added to the result.
        result: bool,
    }
}

#[async_trait]
impl Entry for CompareFiles {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (a, b) = (local_path(&self.path, context)?, local_path(&self.with, context)?);
        perform(context, self.result, move |progress| {
            let are_equal = are_equal(&a, &b, progress)?;
            progress.files.extend([a, b]);
            Ok(are_equal)
        })
        .await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        local_path(&self.path, context).and(local_path(&self.with, context)).map(drop)
    }
}

fn are_equal(a: &Path, b: &Path, progress: &Progress) -> Result<bool> {
    let open = |path: &Path| File::open(path).map(BufReader::new).map_err(failure("read", path));
    let (mut first, mut second) = (open(a)?, open(b)?);
    loop {
        progress.go_on()?;
        let one = first.fill_buf().map_err(failure("read", a))?;
        let other = second.fill_buf().map_err(failure("read", b))?;
        let length = one.len().min(other.len());
        if length == 0 || one[..length] != other[..length] {
            return Ok(one.is_empty() && other.is_empty());
        }
        first.consume(length);
        second.consume(length);
    }
}

options! {
    /// Waits until a file exists.
    ///
    /// ```
    /// let arrival = samovar::job::entries::WaitForFile::new("inbox/ready").at_most("2h");
    /// ```
    WaitForFile {
        /// The time between looks. By default, and in place of zero, a second.
        every: String,
        /// The time after which it takes the failure hop, without an error. By default, and with
        /// zero, there is none.
        at_most: String,
        /// Whether it succeeds after that time instead.
        optional: bool,
        /// Whether it then waits until the file has the same size at two looks.
        settle: bool,
        /// Whether the file is added to the result.
        result: bool,
    }
}

/// `None` if it is empty or zero.
fn time(text: &str, context: &Context) -> Result<Option<Duration>> {
    let time = (!text.is_empty()).then(|| context.duration(&text.into())).transpose()?;
    Ok(time.filter(|it| !it.is_zero()))
}

#[async_trait]
impl Entry for WaitForFile {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let path = local_path(&self.path, context)?;
        let every = time(&self.every, context)?.unwrap_or(Duration::from_secs(1));
        let limit = time(&self.at_most, context)?.unwrap_or(Duration::MAX);
        let shared = &*context;
        let size = || {
            let path = path.clone();
            shared.spawn_blocking(move || Ok(Listed::at(&path)?.map(|it| it.metadata.len())))
        };
        let arrival = async {
            while size().await?.is_none() {
                sleep(every).await;
            }
            Ok::<(), Error>(())
        };
        timeout(limit, arrival).await.ok().transpose()?;
        let (mut before, mut now) = (None, size().await?);
        while self.settle && before != now {
            sleep(every).await;
            (before, now) = (now, size().await?);
        }
        if self.result && now.is_some() {
            context.add_file(&path, FileKind::General);
        }
        Ok(now.is_some() || self.optional)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        time(&self.every, context)?;
        time(&self.at_most, context)?;
        local_path(&self.path, context).map(drop)
    }
}
