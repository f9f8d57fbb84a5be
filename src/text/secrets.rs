//! Keeps passwords and their like out of what people read.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use crate::sync::Lock;

/// What is shown in place of a secret.
pub(crate) const MASK: &str = "********";
/// Hiding a shorter value would garble every message that happens to hold it.
const SHORTEST: usize = 4;

/// Values to hide.
#[derive(Default)]
pub(crate) struct Secrets {
    /// Each spelling of a secret with what stands for it, longest first.
    spellings: Mutex<Vec<(String, String)>>,
    /// Theirs are hidden too, for as long as they live.
    inner: Mutex<Vec<Weak<Self>>>,
}

impl Secrets {
    #[cfg(feature = "server")]
    pub fn include(&self, other: &Arc<Self>) {
        let mut inner = self.inner.locked();
        inner.retain(|it| it.strong_count() > 0);
        inner.push(Arc::downgrade(other));
    }

    /// Hides the values of these environment variables, each as `${env.NAME}`.
    pub fn add_environment(&self, names: &[String]) {
        for name in names {
            if let Ok(value) = std::env::var(name) {
                self.add(&value, &format!("${{env.{name}}}"));
            }
        }
    }

    /// Hides a variable's value if its name says that it is a secret, or else the passwords in it.
    pub fn add_variable(&self, name: &str, value: &str) {
        match is_secret(name) {
            true => self.add(value, MASK),
            false => passwords(value).into_iter().for_each(|it| self.add(&value[it], MASK)),
        }
    }

    fn add(&self, value: &str, shown: &str) {
        let escaped = format!("{value:?}");
        let mut spellings = self.spellings.locked();
        for spelling in [value, value.trim(), &escaped[1..escaped.len() - 1]] {
            if spelling.len() >= SHORTEST && !spellings.iter().any(|(it, _)| it == spelling) {
                let place = spellings.partition_point(|(it, _)| it.len() >= spelling.len());
                spellings.insert(place, (spelling.to_owned(), shown.to_owned()));
            }
        }
    }

    #[cfg(feature = "cli")]
    pub fn is_empty(&self) -> bool {
        self.spellings.locked().is_empty() && self.inner.locked().is_empty()
    }

    /// The text with a stand-in for each secret.
    pub fn hidden(&self, text: &str) -> String {
        let spellings = self.spellings.locked();
        let (mut shown, mut rest) = (String::new(), text);
        while let Some(char) = rest.chars().next().filter(|_| !spellings.is_empty()) {
            let found = spellings.iter().find_map(|(it, name)| Some((leading(rest, it)?, name)));
            match found {
                Some((_, name)) => shown += name,
                None => shown.push(char),
            }
            rest = &rest[found.map_or(char.len_utf8(), |(len, _)| len)..];
        }
        let inner: Vec<Arc<Self>> = self.inner.locked().iter().filter_map(Weak::upgrade).collect();
        inner.iter().fold(shown + rest, |text, inner| inner.hidden(&text))
    }

    /// Like [`hidden`](Self::hidden), for a message, which may quote a URL with a password.
    pub fn hidden_in_message(&self, text: &str) -> String {
        self.hidden(text).split_inclusive('\n').map(without_passwords).collect()
    }
}

/// The length of `secret` at the start of `text`, where it may have been cut short.
fn leading(text: &str, secret: &str) -> Option<usize> {
    let same = text.chars().zip(secret.chars()).take_while(|(a, b)| a == b);
    let len = same.map(|(char, _)| char.len_utf8()).sum();
    let is_cut = len >= SHORTEST && text[len..].trim_start_matches('"').starts_with('…');
    (len == secret.len() || is_cut).then_some(len)
}

/// Whether a variable's name says that its value must not be written down.
pub(crate) fn is_secret(name: &str) -> bool {
    let words =
        ["pass", "pwd", "secret", "token", "credential", "apikey", "accesskey", "privatekey"];
    let name = name.to_lowercase().replace(['_', '-', '.'], "");
    words.iter().any(|it| name.contains(it))
}

/// A line with a star for each character of what may be a password in a URL.
pub(crate) fn without_passwords(line: &str) -> String {
    let secret = passwords(line);
    let shown = |(at, char)| if secret.iter().any(|it| it.contains(&at)) { '*' } else { char };
    line.char_indices().map(shown).collect()
}

fn passwords(line: &str) -> Vec<Range<usize>> {
    let lower = line.to_ascii_lowercase();
    // A password that is not escaped as it should be can hold anything.
    let in_authority = line.find("://").and_then(|scheme| {
        let start = scheme + 3 + line[scheme + 3..].find(':')? + 1;
        Some(start..line.rfind('@')?)
    });
    let in_options = ["password=", "pwd="].into_iter().flat_map(|name| {
        lower.match_indices(name).map(|(at, name)| {
            let start = at + name.len();
            start..line[start..].find([' ', '\'', '"']).map_or(line.len(), |len| start + len)
        })
    });
    let is_variable = |text: &str| text.starts_with("${") && text.find('}') == Some(text.len() - 1);
    let secret = in_authority.into_iter().chain(in_options);
    secret.filter(|it| !it.is_empty() && !is_variable(&line[it.clone()])).collect()
}
