//! Variables in a file.

use std::io::BufReader;
use std::path::Path;

use encoding_rs::Encoding;

use crate::error::{Error, Result};
use crate::step::Values;

/// A file of Java properties. One that does not exist has none.
pub(crate) fn properties(path: &Path, encoding: &'static Encoding) -> Result<Values> {
    let mut values = Values::new();
    let file = match std::fs::File::open(path) {
        Err(why) if why.kind() == std::io::ErrorKind::NotFound => return Ok(values),
        file => file.map_err(|why| Error::io("read", path.display(), why))?,
    };
    let mut lines =
        java_properties::PropertiesIter::new_with_encoding(BufReader::new(file), encoding);
    let read = lines.read_into(|name, value| _ = values.insert(name, value));
    read.map_err(|why| Error::invalid(format!("{}: {why}", path.display())))?;
    // A comment may be in any encoding.
    let is_garbled = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
    match values.iter().find(|(name, value)| is_garbled(name) || is_garbled(value)) {
        Some((name, _)) => {
            let what = format!("`{name}` in {} is not {}", path.display(), encoding.name());
            Err(Error::invalid(what).help("save the file in that encoding"))
        }
        None => Ok(values),
    }
}
