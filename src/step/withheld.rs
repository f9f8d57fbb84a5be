//! Which variables are not written down, and how a run that resumes gets them back.

use super::Values;
use crate::error::{Error, Result};
use crate::text::secrets::{Secrets, is_secret};

/// Tells which variables a checkpoint must leave out.
pub(crate) struct Withheld(Secrets);

impl Withheld {
    /// For a run that has these variables.
    pub fn among(values: &Values) -> Self {
        let secrets = Secrets::default();
        values.iter().for_each(|(name, value)| secrets.add_variable(name, value));
        Self(secrets)
    }

    /// Whether a variable would give away a secret, its own or another's.
    pub fn has(&self, name: &str, value: &str) -> bool {
        let is_obfuscated = value.starts_with("Encrypted ");
        !value.is_empty()
            && (is_secret(name) || is_obfuscated || self.0.hidden_in_message(value) != value)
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
