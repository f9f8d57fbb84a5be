//! Tells the code of a script from its comments, strings and regular expressions.

/// The words after which a `/` starts a regular expression.
const OPERATORS: [&str; 9] =
    ["case", "delete", "do", "else", "in", "of", "return", "throw", "typeof"];

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    /// A string has its quotes.
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn is_word(&self) -> bool {
        self.text.starts_with(|it: char| is_in_word(it) && !it.is_ascii_digit())
    }

    #[cfg(feature = "kettle")]
    pub fn is_string(&self) -> bool {
        self.text.starts_with(['"', '\''])
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

pub(super) fn tokens(script: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut rest) = (Vec::<Token>::new(), script.trim_start());
    while let Some(first) = rest.chars().next() {
        let follows_value = tokens.last().is_some_and(|it| match it.is_word() {
            true => !OPERATORS.contains(&it.text),
            false => {
                it.text.len() > 1 || it.text.starts_with(|it| matches!(it, ')' | ']' | '0'..='9'))
            }
        });
        let is_comment = rest.starts_with("//") || rest.starts_with("/*");
        let len = match first {
            _ if rest.starts_with("//") => rest.find(['\n', '\r']),
            _ if is_comment => rest[2..].find("*/").map(|at| at + 4),
            '"' | '\'' | '`' => quoted(rest, first),
            '/' if !follows_value && !ends_with_increment(&tokens) => quoted(rest, first),
            _ if is_in_word(first) => rest.find(|it| !is_in_word(it)),
            _ => Some(first.len_utf8()),
        };
        let (text, after) = rest.split_at(len.unwrap_or(rest.len()));
        if !is_comment {
            tokens.push(Token { text, start: script.len() - rest.len() });
        }
        rest = after.trim_start();
    }
    tokens
}

/// Whether the last tokens are `++` or `--`.
fn ends_with_increment(tokens: &[Token]) -> bool {
    matches!(tokens, [.., a, b] if a.text == b.text && matches!(a.text, "+" | "-"))
}

/// The length of a string or a regular expression. One that is not closed ends with its line.
fn quoted(text: &str, quote: char) -> Option<usize> {
    let (mut rest, mut is_in_class) = (text.char_indices().skip(1), false);
    loop {
        match rest.next()? {
            (_, '\\') => _ = rest.next(),
            (at, '\n') if quote != '`' => return Some(at),
            (_, it @ ('[' | ']')) if quote == '/' => is_in_class = it == '[',
            (at, it) if it == quote && !is_in_class => return Some(at + 1),
            _ => {}
        }
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// Whether `name` is anywhere in a script as a whole word, also in a string: `this["unit price"]`.
pub(crate) fn mentions(script: &str, name: &str) -> bool {
    script.match_indices(name).any(|(at, _)| {
        !script[..at].ends_with(is_in_word) && !script[at + name.len()..].starts_with(is_in_word)
    })
}
