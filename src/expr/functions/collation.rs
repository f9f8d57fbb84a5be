//! The order of Java's collator for English.

use unicode_normalization::char::decompose_canonical;

use super::{Function, Integer, Text};

pub(super) const FUNCTIONS: &[Function] =
    &[Function::new("java_collation_key", &["text", "strength"], |call| {
        let strength = call.constant(Integer("strength"))?.clamp(0, 3) as usize;
        call.write(Text("text"), move |text, out: &mut String| {
            for level in 0..=strength.min(2) {
                write_level(text, level, out);
                out.push('\0');
            }
            out.push_str(if strength == 3 { text } else { "" });
            Ok(true)
        })
    })];

/// In order. Any other letter follows them all.
const LETTERS: &str = "_¯,;:!¡?¿/.´`^¨~·¸'\"«»()[]{}§¶©®@¤¢$£¥*\\&#%+±÷×<=>¬|¦°µ0123456789¼½¾\
    abcdðefghijklmnopqrstuvwxyz";

/// In order. They count only between texts whose letters are equal.
const ACCENTS: &str = " \u{a0}\r\t\n\u{c}\u{b}\u{301}\u{300}\u{306}\u{302}\u{30c}\u{30a}\u{30d}\
    \u{308}\u{30b}\u{303}\u{307}\u{304}\u{327}\u{328}\u{323}-\u{ad}";

/// The weights of the letters, of the accents, or of the letters' case.
fn write_level(text: &str, level: usize, out: &mut String) {
    let mut put = |weights: [u32; 3]| {
        if level > 0 || weights[0] > 0 {
            out.push(char::from_u32(weights[level] + 1).unwrap_or(char::MAX));
        }
    };
    let place = |among: &str, character| among.find(character).map(|at| at as u32 + 1);
    for character in text.chars() {
        decompose_canonical(character, |character| {
            let lower = character.to_lowercase().next().unwrap_or(character);
            let case = u32::from(lower != character);
            let ligatures = [('æ', "ae"), ('œ', "oe"), ('ß', "ss"), ('þ', "th")];
            if let Some((_, letters)) = ligatures.iter().find(|it| it.0 == lower) {
                for (letter, case) in letters.chars().zip([2 + case, 1]) {
                    put([place(LETTERS, letter).unwrap_or_default(), 0, case]);
                }
            } else if let Some(letter) = place(LETTERS, lower) {
                put([letter, 0, case]);
            } else if let Some(accent) = place(ACCENTS, character) {
                put([0, accent, 0]);
            } else if !character.is_control() {
                put([u32::from(character).max(LETTERS.len() as u32 + 1), 0, 0]);
            }
        });
    }
}
