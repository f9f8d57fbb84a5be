//! Which variables are not written down, and how a run that resumes gets them back.

use std::sync::LazyLock;

use regex::Regex;

use super::Values;
use crate::error::{Error, Result};

/// A shorter value would be found in many others by chance.
const SHORTEST: usize = 4;

/// One of Kettle's obfuscated passwords, or a password in a URL or a connection string.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^Encrypted |://[^/:]*:.+@|(?i-u:password|pwd)=[^;&]").expect("it is a pattern")
});

/// Whether a variable's name says that its value must not be written down.
pub(crate) fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["pass", "pwd", "secret", "token"].iter().any(|it| name.contains(it))
}

/// The values of those of some variables that are secret by their names.
pub(crate) struct Secrets<'a>(Vec<&'a str>);

impl<'a> Secrets<'a> {
    pub fn among(values: &'a Values) -> Self {
        let secrets = values.iter().filter(|(name, it)| it.len() >= SHORTEST && is_secret(name));
        Self(secrets.map(|(_, value)| &**value).collect())
    }

    /// Whether a variable would give away a secret, its own or another's.
    pub fn are_in(&self, name: &str, value: &str) -> bool {
        !value.is_empty()
            && (is_secret(name)
                || PASSWORD.is_match(value)
                || self.0.iter().any(|it| value.contains(it)))
    }
}

/// The value of a variable that a checkpoint has left out. It does not come from a variable of the
/// run, which could be a default that had been replaced.
pub(crate) fn given_again(name: &str) -> Result<String> {
    let variable = format!("SAMOVAR_SECRET_{}", environment_spelling(name));
    std::env::var(&variable).map_err(|_| {
        Error::new(format!("the variable `{name}` may hold a secret, so its value was not saved"))
            .help(format!(
                "give it in the environment variable {variable}, or start over with `--fresh`"
            ))
    })
}

/// With only the characters that a shell allows in a variable's name.
pub(crate) fn environment_spelling(name: &str) -> String {
    let plain = |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_uppercase() } else { '_' };
    name.chars().map(plain).collect()
}
