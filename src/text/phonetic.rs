//! Codes that are equal for words that sound alike, as Apache Commons Codec gives them.
//!
//! `rphonetic` indexes its input by bytes and panics outside ASCII, so it is given nothing else.

use rphonetic::{DoubleMetaphone, Encoder, Metaphone, RefinedSoundex, Soundex};
use unicode_normalization::UnicodeNormalization;

pub fn soundex(text: &str) -> String {
    Soundex::default().encode(&plain_letters(text))
}

pub fn refined_soundex(text: &str) -> String {
    RefinedSoundex::default().encode(&plain_letters(text))
}

pub fn metaphone(text: &str) -> String {
    match text.chars().nth(1) {
        None => text.to_uppercase(),
        Some(_) => Metaphone::default().encode(&String::from_iter(capitals(text).map(or_silent))),
    }
}

pub fn double_metaphone(text: &str) -> String {
    let sounded = capitals(text).map(|it| match it {
        'Ç' => 'S',
        'Ñ' => 'N',
        other => or_silent(other),
    });
    DoubleMetaphone::default().encode(&String::from_iter(sounded))
}

fn capitals(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase)
}

fn plain_letters(text: &str) -> String {
    capitals(text).nfd().filter(char::is_ascii_alphabetic).collect()
}

fn or_silent(character: char) -> char {
    if character.is_ascii() { character } else { '?' }
}
