//! Rewrites Java's syntax in Rust's. Flags are applied here, since few mean the same in both.

use super::classes::{self, Case};

const DEEPEST: usize = 50;
const LONGEST: usize = 1 << 20;
const BREAKS: &str = "\\n\\r\u{85}\u{2028}\u{2029}";

/// The rest of a sentence that starts with the pattern.
type Outcome<T> = Result<T, String>;

/// The texts that a translation must be right for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lines {
    Any,
    /// Those that are not empty and have no line break.
    One,
}

pub(super) struct Translation {
    pub regex: String,
    pub names: Vec<Option<String>>,
    pub backtracks: bool,
}

struct Reader<'a> {
    rest: &'a str,
    lines: Lines,
    /// The letters of those that are on.
    flags: String,
    depth: usize,
    names: Vec<Option<String>>,
    backtracks: bool,
}

enum Item {
    /// A code point, which may be a surrogate.
    Literal(u32),
    /// What stands between the brackets of a class.
    Class(String),
    /// It takes no characters, and Rust does not repeat it.
    Assertion(String),
    Other(String),
}

impl Translation {
    pub fn of(source: &str, lines: Lines) -> Outcome<Self> {
        if source.len() > LONGEST {
            return Err("is longer than 1 MiB".to_owned());
        }
        let (rest, flags) = (&*unquoted(source), String::new());
        let mut reader =
            Reader { rest, lines, flags, depth: 0, names: vec![None], backtracks: false };
        let regex = reader.alternatives()?;
        match reader.rest {
            "" => Ok(Self { regex, names: reader.names, backtracks: reader.backtracks }),
            _ => Err("has a `)` that closes nothing".to_owned()),
        }
    }
}

/// Spells what is between `\Q` and `\E` with escapes.
fn unquoted(mut source: &str) -> String {
    let mut out = String::new();
    while let Some((before, after)) = source.split_once('\\') {
        out += before;
        if let Some(after) = after.strip_prefix('Q') {
            let (quoted, after) = after.split_once(r"\E").unwrap_or((after, ""));
            out.extend(quoted.chars().map(|it| format!(r"\x{{{:x}}}", u32::from(it))));
            source = after;
        } else {
            let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
            out.extend(["\\", escaped]);
            source = after;
        }
    }
    out + source
}

/// The first digit and as many more as keep the number below `groups`, and the rest.
pub(super) fn group_number(text: &str, groups: usize) -> (Option<usize>, &str) {
    let (mut number, mut taken) = (None, 0);
    for digit in text.chars().map_while(|it| it.to_digit(10)) {
        let longer = number.unwrap_or(0) * 10 + digit as usize;
        if number.is_some() && longer >= groups {
            break;
        }
        (number, taken) = (Some(longer), taken + 1);
    }
    (number, &text[taken..])
}

impl<'a> Reader<'a> {
    fn alternatives(&mut self) -> Outcome<String> {
        let mut out = String::new();
        while let Some(next) = self.peek().filter(|it| *it != ')') {
            if next == '|' {
                out.extend(self.take());
            } else if let Some(item) = self.item()? {
                out += &self.repeated(item)?;
            }
        }
        Ok(out)
    }

    /// `None` for a group that only sets flags.
    fn item(&mut self) -> Outcome<Option<Item>> {
        // Java lets a count repeat nothing.
        if self.rest.starts_with('{') {
            return Ok(Some(Item::Assertion(String::new())));
        }
        Ok(Some(match self.take().unwrap_or_default() {
            '(' => return self.nested(Self::group),
            '[' => Item::Class(self.nested(Self::class)?),
            '\\' => self.escape()?,
            '.' if self.has('s') => Item::Other("(?s:.)".to_owned()),
            '.' => Item::Other(format!("[^{}]", self.breaks())),
            '^' if self.has('m') => {
                self.at_break(r"\A", format!(r"(?:\A|(?<=[{}]))(?!\z)", self.breaks()))
            }
            '^' => Item::Assertion(r"\A".to_owned()),
            '$' if self.has('m') => self.at_break(r"\z", format!(r"(?=[{}]|\z)", self.breaks())),
            '$' => self.at_last_break(),
            sign @ ('*' | '+' | '?') => return Err(format!("has a `{sign}` that repeats nothing")),
            other => Item::Literal(other.into()),
        }))
    }

    fn repeated(&mut self, item: Item) -> Outcome<String> {
        let is_assertion = matches!(item, Item::Assertion(_));
        let item = match item {
            Item::Literal(code) => classes::literal(code, self.case()),
            Item::Class(inside) if self.case() == Case::Unicode => format!("(?i:[{inside}])"),
            Item::Class(inside) => format!("[{inside}]"),
            Item::Assertion(regex) | Item::Other(regex) => regex,
        };
        let Some(sign) = ['*', '+', '?', '{'].into_iter().find(|it| self.eat(*it)) else {
            return Ok(item);
        };
        let (least, count) = match sign {
            '{' => self.count().ok_or("has a `{` that starts no count, such as `{2,5}`")?,
            _ => (u32::from(sign == '+'), sign.to_string()),
        };
        let manner = ['?', '+'].into_iter().find(|it| self.eat(*it));
        Ok(match manner {
            _ if is_assertion && least == 0 => format!("(?:{item}|)"),
            _ if is_assertion => item,
            Some('+') => self.backtracking(format!("(?>{item}{count})")),
            Some(_) => format!("{item}{count}?"),
            None => format!("{item}{count}"),
        })
    }

    fn count(&mut self) -> Option<(u32, String)> {
        let inside = self.until('}')?;
        let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
        let number = |it: &str| it.parse::<u32>().ok().filter(|_| !it.starts_with('+'));
        let least = number(least)?;
        (most.is_empty() || number(most)? >= least).then(|| (least, format!("{{{inside}}}")))
    }

    fn group(&mut self) -> Outcome<Option<Item>> {
        let outer = self.flags.clone();
        let special = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|it| self.eat_text(it));
        let opening = if let Some(opening) = special {
            self.backtracking(opening)
        } else if self.eat_text("?<") {
            let name = self.name()?;
            if self.names.contains(&name) {
                return Err("gives two groups one name".to_owned());
            }
            self.names.push(name);
            ""
        } else if self.eat('?') {
            self.set_flags()?;
            if self.eat(')') {
                return Ok(None);
            }
            self.eat(':').then_some("?:").ok_or("has a `(?` that Java does not know")?
        } else {
            self.names.push(None);
            ""
        };
        let regex = format!("({opening}{})", self.alternatives()?);
        self.eat(')').then_some(()).ok_or("has a `(` that is never closed")?;
        self.flags = outer;
        let looks = special.is_some_and(|it| it != "?>");
        Ok(Some(if looks { Item::Assertion(regex) } else { Item::Other(regex) }))
    }

    fn name(&mut self) -> Outcome<Option<String>> {
        let is_name = |it: &&str| {
            it.starts_with(|it: char| it.is_ascii_alphabetic())
                && it.chars().all(|it| it.is_ascii_alphanumeric())
        };
        let name = self.until('>').filter(is_name);
        Ok(Some(name.ok_or("has a group whose name is not letters and digits")?.to_owned()))
    }

    fn set_flags(&mut self) -> Outcome<()> {
        let mut is_on = true;
        while let Some(flag) = self.peek().filter(|it| "idmsuxUc-".contains(*it)) {
            self.take();
            let flags = if flag == 'U' { ['U', 'u'] } else { [flag; 2] };
            self.flags.retain(|it| !flags.contains(&it));
            match flag {
                '-' => is_on = false,
                'c' if is_on => return Err(lacks("canonical equivalence")),
                _ if is_on => self.flags.extend(flags),
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads on from a `[`.
    fn class(&mut self) -> Outcome<String> {
        let negation = if self.eat_text("^") { "^" } else { "" };
        let (mut operands, mut members) = (Vec::new(), String::new());
        while members.is_empty() && operands.is_empty() || !self.eat(']') {
            if self.eat('[') {
                members += &format!("[{}]", self.nested(Self::class)?);
            } else if self.eat_text("&&") {
                operands.push(std::mem::take(&mut members));
            } else {
                members += &self.members()?;
            }
        }
        operands.push(members);
        operands.retain(|it| !it.is_empty());
        match operands.is_empty() {
            true => Err("has a class with nothing in it".to_owned()),
            false => Ok(format!("{negation}{}", operands.join("&&"))),
        }
    }

    /// One character, range or escape in a class.
    fn members(&mut self) -> Outcome<String> {
        let first = match self.member()? {
            Item::Literal(first) => first,
            Item::Class(inside) => return Ok(format!("[{inside}]")),
            _ => return Err("has an escape that cannot stand in a class".to_owned()),
        };
        let is_range = self.peek() == Some('-') && !self.rest[1..].starts_with(['[', ']']);
        match if is_range && self.eat('-') { self.member()? } else { Item::Literal(first) } {
            Item::Literal(last) if first <= last => Ok(classes::range(first, last, self.case())),
            _ => Err("has a range whose end is not a later character".to_owned()),
        }
    }

    fn member(&mut self) -> Outcome<Item> {
        self.peek();
        match self.take().ok_or("has a `[` that is never closed")? {
            '\\' => self.escape(),
            other => Ok(Item::Literal(other.into())),
        }
    }

    /// Reads on from a backslash.
    fn escape(&mut self) -> Outcome<Item> {
        if self.rest.starts_with(|it| matches!(it, '1'..='9')) {
            let (number, rest) = group_number(self.rest, self.names.len());
            self.rest = rest;
            return self.reference(number);
        }
        let letter = self.take().ok_or("ends in a backslash")?;
        let class = |inside: &str| match letter.is_ascii_uppercase() {
            true => Item::Class(format!("^{inside}")),
            false => Item::Class(inside.to_owned()),
        };
        Ok(match letter {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' | 'h' | 'H' | 'v' | 'V' => {
                class(classes::short(letter.to_ascii_lowercase(), self.has('U')))
            }
            'p' | 'P' => {
                let name = match self.eat_text("{") {
                    true => self.until('}').map(str::to_owned),
                    false => self.take().map(String::from),
                };
                let name = name.ok_or(r"has a `\p` without a name in braces")?;
                let inside = classes::named(&name, self.has('U'), self.has('i'));
                class(&inside.ok_or_else(|| lacks(&format!("the class `{name}`")))?)
            }
            'b' if self.rest.starts_with("{g}") => return Err(lacks(r"`\b{g}`")),
            'A' | 'z' | 'b' | 'B' => Item::Assertion(format!(r"\{letter}")),
            'Z' => self.at_last_break(),
            'R' => Item::Other(format!(r"(?:\r\n|[{}])", classes::short('v', false))),
            'k' if self.eat_text("<") => {
                let name = self.name()?;
                self.reference(self.names.iter().position(|it| *it == name))?
            }
            'G' | 'N' | 'X' => return Err(lacks(&format!(r"`\{letter}`"))),
            _ => Item::Literal(
                self.code(letter)
                    .ok_or_else(|| format!(r"has a `\{letter}` that Java does not know"))?,
            ),
        })
    }

    /// The character that an escape stands for.
    fn code(&mut self, letter: char) -> Option<u32> {
        match letter {
            'a' => Some(0x07),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'e' => Some(0x1b),
            'c' => Some(u32::from(self.take()?) ^ 0x40),
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                self.digits(self.rest.chars().take(most).take_while(|it| it.is_digit(8)).count(), 8)
            }
            'x' if self.eat_text("{") => {
                let code = self.digits(self.rest.find('}')?, 16)?;
                (self.eat_text("}") && code <= char::MAX.into()).then_some(code)
            }
            'x' => self.digits(2, 16),
            'u' => {
                let (high, before) = (self.digits(4, 16)?, self.rest);
                let low = self.eat_text(r"\u").then(|| self.digits(4, 16)).flatten();
                if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (high, low) {
                    return Some(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
                }
                self.rest = before;
                Some(high)
            }
            _ => (!letter.is_ascii_alphabetic()).then_some(letter.into()),
        }
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        let (digits, rest) = self.rest.split_at_checked(count)?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
    }

    fn reference(&mut self, group: Option<usize>) -> Outcome<Item> {
        let group = group.filter(|it| *it < self.names.len());
        let group = group.ok_or("refers to a group that has not begun")?;
        let flag = if self.has('i') { "i" } else { "" };
        Ok(Item::Other(self.backtracking(format!(r"(?{flag}:\k<{group}>)"))))
    }

    fn at_last_break(&mut self) -> Item {
        let pair = if self.has('d') { "" } else { r"\r\n|" };
        self.at_break(r"\z", format!(r"(?=(?:{pair}[{}])?\z)", self.breaks()))
    }

    /// The start or end of a line, which is never between a carriage return and its line feed.
    fn at_break(&mut self, in_one_line: &str, otherwise: String) -> Item {
        Item::Assertion(match self.lines {
            Lines::One => in_one_line.to_owned(),
            Lines::Any if self.has('d') => self.backtracking(otherwise),
            Lines::Any => self.backtracking(otherwise + r"(?!(?<=\r)\n)"),
        })
    }

    fn breaks(&self) -> &'static str {
        if self.has('d') { r"\n" } else { BREAKS }
    }

    fn case(&self) -> Case {
        match (self.has('i'), self.has('u')) {
            (false, _) => Case::Exact,
            (true, false) => Case::Ascii,
            (true, true) => Case::Unicode,
        }
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn backtracking<T>(&mut self, regex: T) -> T {
        self.backtracks = true;
        regex
    }

    fn nested<T>(&mut self, read: fn(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(format!("is nested more than {DEEPEST} deep"));
        }
        let inside = read(self);
        self.depth -= 1;
        inside
    }

    /// Skips what the flag `x` makes a comment.
    fn peek(&mut self) -> Option<char> {
        while self.has('x') {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
            let Some(comment) = self.rest.strip_prefix('#') else { break };
            self.rest = comment.trim_start_matches(|it| !matches!(it, '\n' | '\r'));
        }
        self.rest.chars().next()
    }

    fn take(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.take().is_some()
    }

    fn eat_text(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let (inside, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(inside)
    }
}

fn lacks(what: &str) -> String {
    format!("uses {what}, which is not supported")
}
