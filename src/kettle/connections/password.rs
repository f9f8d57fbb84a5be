//! Kettle's `Encrypted …` passwords, which are only obscured.

use bigdecimal::num_bigint::BigInt;

use crate::kettle::xml::Xml;

/// The password, as a number, is combined with this by exclusive or.
const KEY: &str = "0933910847463829827159347601486730416058";

/// The password that a text stands for. It may name variables, whose values may be encrypted too.
pub fn password(xml: Xml, text: &str) -> String {
    let text = match decrypted(text) {
        // What only looks like a variable here must not be named in a message.
        Some(text) => xml.scope().substitute(&text).map_or(text, |it| it.text),
        None => xml.substitute(text),
    };
    decrypted(&text).unwrap_or(text)
}

/// As in Kettle, one that is damaged is empty.
fn decrypted(text: &str) -> Option<String> {
    const LONGEST: usize = 1 << 16;
    let digits =
        text.strip_prefix("Encrypted").filter(|it| it.is_empty() || it.starts_with(' '))?;
    let digits = Some(digits.trim()).filter(|it| it.len() <= LONGEST).unwrap_or_default();
    let number = BigInt::parse_bytes(digits.as_bytes(), 16).zip(KEY.parse::<BigInt>().ok());
    let bytes = number.map(|(number, key)| (number ^ key).to_signed_bytes_be());
    Some(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
}
