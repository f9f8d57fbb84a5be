//! The checksums that DataFusion lacks.

use sha1::{Digest, Sha1};

use super::{Bytes, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("sha1", &["value"], |call| {
        call.write(Bytes("value"), |bytes, out: &mut Vec<u8>| {
            out.extend(Sha1::digest(bytes));
            Ok(true)
        })
    }),
    Function::new("crc32", &["value"], |call| {
        call.map(Bytes("value"), |bytes| Ok(Some(i64::from(crc32fast::hash(bytes)))))
    }),
    Function::new("adler32", &["value"], |call| {
        call.map(Bytes("value"), |bytes| Ok(Some(i64::from(adler2::adler32_slice(bytes)))))
    }),
];
