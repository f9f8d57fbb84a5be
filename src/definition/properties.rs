//! Variables in a file.

use std::io::BufReader;
use std::path::Path;

use crate::error::{Error, Result};
use crate::step::Values;

/// A file of Java properties. One that does not exist has none.
pub(crate) fn properties(path: &Path) -> Result<Values> {
    let mut values = Values::new();
    let file = match std::fs::File::open(path) {
        Err(why) if why.kind() == std::io::ErrorKind::NotFound => return Ok(values),
        file => file.map_err(|why| Error::io("read", path.display(), why))?,
    };
    let mut lines = java_properties::PropertiesIter::new(BufReader::new(file));
    let read = lines.read_into(|name, value| _ = values.insert(name, value));
    read.map_err(|why| Error::invalid(format!("{}: {why}", path.display())))?;
    Ok(values)
}
