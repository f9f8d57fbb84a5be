//! Advice that follows from the fault alone: a name that is near, or a limit that was reached.

use std::io;

use super::Error;

impl Error {
    /// "There is no `what` `name`", with the nearest of the known names as advice.
    pub(crate) fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const MOST_LISTED: usize = 20;
        let error = Self::invalid(format!("there is no {what} `{name}`")).about(name);
        let known: Vec<&str> = known.into_iter().collect();
        let typed = name.to_lowercase();
        let near_enough = typed.chars().count().div_ceil(3).min(4);
        let nearest = (known.iter())
            .filter(|other| other.len().abs_diff(name.len()) <= 16 && other.len() <= 256)
            .map(|other| (strsim::osa_distance(&typed, &other.to_lowercase()), other))
            .min_by_key(|(distance, _)| *distance);
        match nearest {
            Some((distance, other)) if distance <= near_enough => {
                error.help(format!("did you mean `{other}`?"))
            }
            _ if (1..=MOST_LISTED).contains(&known.len()) => {
                error.help(format!("choose from `{}`", known.join("`, `")))
            }
            _ => error,
        }
    }
}

/// What the operating system said, if that is among an error's causes.
pub(super) fn system_error<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a io::Error> {
    let causes = std::iter::successors(Some(error), |it| it.source());
    causes.filter_map(|it| it.downcast_ref::<io::Error>()).find(|it| it.raw_os_error().is_some())
}

/// What to do when something has run out, whichever file it was for.
pub(super) fn remedy(why: &io::Error) -> Option<&'static str> {
    const EMFILE: i32 = 24;
    Some(match why.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "free some space on that disk, or write to another"
        }
        io::ErrorKind::FileTooLarge => "raise the limit on the size of files, as with `ulimit -f`",
        _ if cfg!(unix) && why.raw_os_error() == Some(EMFILE) => {
            "raise the limit on open files, as with `ulimit -n`"
        }
        _ => return None,
    })
}
