//! Java's sets of characters, each as what Rust writes between brackets.

const NOTHING: &str = "[a&&b]";
const CASED: &str = r"\p{Lowercase}\p{Uppercase}\p{Lt}";
const WORD: &str = "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\u{200c}\u{200d}";
const IGNORABLE: &str = "\\x00-\\x08\\x0e-\\x1b\\x7f-\u{9f}\\p{Cf}";

/// A name, and its set in ASCII and in Unicode.
const POSIX: &[(&str, &str, &str)] = &[
    ("Alnum", "0-9A-Za-z", r"\p{Alphabetic}\p{Nd}"),
    ("Alpha", "A-Za-z", r"\p{Alphabetic}"),
    ("Blank", r"\x20\t", r"\p{Zs}\t"),
    ("Cntrl", r"\x00-\x1f\x7f", r"\p{Cc}"),
    ("Digit", "0-9", r"\p{Nd}"),
    ("Graph", r"\x21-\x7e", r"[^\p{Z}\p{Cc}\p{Cn}]"),
    ("Lower", "a-z", r"\p{Lowercase}"),
    ("Print", r"\x20-\x7e", r"[^\p{Zl}\p{Zp}\p{Cc}\p{Cn}]"),
    ("Punct", r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e", r"\p{P}"),
    ("Space", r"\x20\t-\r", r"\p{White_Space}"),
    ("Upper", "A-Z", r"\p{Uppercase}"),
    ("XDigit", "0-9A-Fa-f", r"\p{Nd}\p{Hex_Digit}"),
];

/// Rust knows no blocks. These are the ones in common use.
const BLOCKS: &[(&str, u32, u32)] = &[
    ("basiclatin", 0, 0x7f),
    ("latin1supplement", 0x80, 0xff),
    ("latinextendeda", 0x100, 0x17f),
    ("latinextendedb", 0x180, 0x24f),
    ("combiningdiacriticalmarks", 0x300, 0x36f),
    ("greek", 0x370, 0x3ff),
    ("cyrillic", 0x400, 0x4ff),
    ("hebrew", 0x590, 0x5ff),
    ("arabic", 0x600, 0x6ff),
    ("devanagari", 0x900, 0x97f),
    ("thai", 0xe00, 0xe7f),
    ("latinextendedadditional", 0x1e00, 0x1eff),
    ("generalpunctuation", 0x2000, 0x206f),
    ("currencysymbols", 0x20a0, 0x20cf),
    ("cjksymbolsandpunctuation", 0x3000, 0x303f),
    ("hiragana", 0x3040, 0x309f),
    ("katakana", 0x30a0, 0x30ff),
    ("cjkunifiedideographs", 0x4e00, 0x9fff),
    ("hangulsyllables", 0xac00, 0xd7af),
    ("halfwidthandfullwidthforms", 0xff00, 0xffef),
    ("emoticons", 0x1f600, 0x1f64f),
];

/// Which letters match in either case.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Exact,
    Ascii,
    Unicode,
}

/// One character outside a class.
pub(super) fn literal(code: u32, case: Case) -> String {
    match char::from_u32(code) {
        None => NOTHING.to_owned(),
        Some(it) if case == Case::Unicode => format!("(?i:{})", escaped(it)),
        Some(it) if case == Case::Ascii && it.is_ascii_alphabetic() => {
            format!("[{}{}]", it.to_ascii_lowercase(), it.to_ascii_uppercase())
        }
        Some(it) => escaped(it),
    }
}

pub(super) fn range(first: u32, last: u32, case: Case) -> String {
    // No text holds a surrogate.
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    if first > last {
        return NOTHING.to_owned();
    }
    let mut range = format!("{}-{}", escaped(first), escaped(last));
    if case == Case::Ascii {
        let letters = (first..=last.min('z')).filter(char::is_ascii_alphabetic);
        range.extend(letters.map(|it| char::from(it as u8 ^ 0x20)));
    }
    range
}

/// That of `\d` and its like.
pub(super) fn short(letter: char, is_unicode: bool) -> &'static str {
    match (letter, is_unicode) {
        ('d', false) => "0-9",
        ('d', true) => r"\p{Nd}",
        ('s', false) => r"\x20\t-\r",
        ('s', true) => r"\p{White_Space}",
        ('w', false) => "0-9A-Za-z_",
        ('w', true) => WORD,
        ('h', _) => "\\t\\p{Zs}\u{180e}",
        _ => "\\n-\\r\u{85}\u{2028}\u{2029}",
    }
}

/// That of `\p{name}`.
pub(super) fn named(name: &str, is_unicode: bool, ignores_case: bool) -> Option<String> {
    let (key, value) = name.split_once('=').unwrap_or_default();
    let set = match (&*key.to_lowercase(), name.split_at_checked(2)) {
        ("sc" | "script", _) => script(value),
        ("blk" | "block", _) => block(value),
        ("gc" | "general_category", _) => category(value),
        (_, Some(("In", name))) => block(name),
        (_, Some(("Is", name))) => {
            property(name).or_else(|| category(name)).or_else(|| script(name))
        }
        _ => unicode_posix(name).filter(|_| is_unicode).or_else(|| category(name)),
    }?;
    Some(match &*set {
        "a-z" | "A-Z" if ignores_case => "A-Za-z".to_owned(),
        r"\p{Lu}" | r"\p{Ll}" | r"\p{Lt}" if ignores_case => r"\p{LC}".to_owned(),
        r"\p{Lowercase}" | r"\p{Uppercase}" if ignores_case => CASED.to_owned(),
        _ => set,
    })
}

fn category(name: &str) -> Option<String> {
    let is_general = name.len() <= 2 && name.starts_with(['C', 'L', 'M', 'N', 'P', 'S', 'Z']);
    let set = match name {
        "ASCII" => r"\x00-\x7f",
        "L1" => "\\x00-\u{ff}",
        "all" => "\\x00-\u{10ffff}",
        "Cs" => NOTHING,
        "LD" | "javaLetterOrDigit" => r"\p{L}\p{Nd}",
        "javaLetter" => r"\p{L}",
        "javaDigit" => r"\p{Nd}",
        "javaLowerCase" => r"\p{Lowercase}",
        "javaUpperCase" => r"\p{Uppercase}",
        "javaTitleCase" => r"\p{Lt}",
        "javaAlphabetic" => r"\p{Alphabetic}",
        "javaIdeographic" => r"\p{Ideographic}",
        "javaDefined" => r"[^\p{Cn}]",
        "javaSpaceChar" => r"\p{Z}",
        "javaWhitespace" => "\\t-\\r\\x1c-\\x1f[\\p{Z}&&[^\u{a0}\u{2007}\u{202f}]]",
        "javaISOControl" => r"\p{Cc}",
        "javaMirrored" => r"\p{Bidi_Mirrored}",
        "javaIdentifierIgnorable" => IGNORABLE,
        "javaJavaIdentifierStart" => r"\p{L}\p{Nl}\p{Sc}\p{Pc}",
        "javaJavaIdentifierPart" => {
            &format!(r"\p{{L}}\p{{Nl}}\p{{Sc}}\p{{Pc}}\p{{Nd}}\p{{Mn}}\p{{Mc}}{IGNORABLE}")
        }
        _ if is_general => return known("gc", name),
        _ => POSIX.iter().find(|it| it.0 == name)?.1,
    };
    Some(set.to_owned())
}

fn property(name: &str) -> Option<String> {
    let set = match &*name.to_lowercase().replace('_', "") {
        "word" => WORD,
        "titlecase" => r"\p{Lt}",
        "hexdigit" => return unicode_posix("XDigit"),
        same @ ("alphabetic"
        | "assigned"
        | "control"
        | "ideographic"
        | "joincontrol"
        | "letter"
        | "lowercase"
        | "noncharactercodepoint"
        | "punctuation"
        | "uppercase"
        | "whitespace"
        | "emoji"
        | "emojipresentation"
        | "extendedpictographic") => &format!(r"\p{{{}{}}}", same[..1].to_uppercase(), &same[1..]),
        _ => return unicode_posix(name),
    };
    Some(set.to_owned())
}

fn unicode_posix(name: &str) -> Option<String> {
    Some(POSIX.iter().find(|it| it.0.eq_ignore_ascii_case(name))?.2.to_owned())
}

fn script(name: &str) -> Option<String> {
    known("sc", name)
}

fn block(name: &str) -> Option<String> {
    let name = name.to_lowercase().replace([' ', '_', '-'], "");
    let (_, first, last) = BLOCKS.iter().find(|it| it.0 == name)?;
    Some(range(*first, *last, Case::Exact))
}

/// The characters whose `property` is `name`, if Rust knows that value.
fn known(property: &str, name: &str) -> Option<String> {
    let is_word = name.chars().all(|it| it.is_ascii_alphabetic() || it == '_');
    let set = format!(r"\p{{{property}={name}}}");
    regex::Regex::new(&set).ok().filter(|_| is_word)?;
    Some(set.replace("gc=", ""))
}

fn escaped(character: char) -> String {
    match character.is_ascii() && !character.is_ascii_alphanumeric() {
        true => format!(r"\x{:02x}", u32::from(character)),
        false => character.to_string(),
    }
}
