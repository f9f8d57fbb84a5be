//! The checksums that DataFusion lacks, and Kettle's ways of writing a digest.

use std::fmt::Write;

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
    Function::new("kettle_digest_text", &["digest"], |call| {
        call.write(Bytes("digest"), |bytes, out: &mut String| {
            bytes.iter().for_each(|byte| _ = write!(out, "{byte}-"));
            out.pop();
            Ok(true)
        })
    }),
    // Its compatibility mode reads the digest as text, and writes each character's low byte.
    Function::new("kettle_digest_hex", &["digest"], |call| {
        call.write_with(Bytes("digest"), |digest, out: &mut String, bytes: &mut Vec<u8>| {
            digest.clone_into(bytes);
            replace_surrogates(bytes);
            let text = String::from_utf8_lossy(bytes);
            text.encode_utf16().for_each(|unit| _ = write!(out, "{:02X}", unit & 0xff));
            Ok(true)
        })
    }),
];

/// Java reads the bytes of a surrogate as one U+FFFD, where Rust reads one for each byte.
fn replace_surrogates(bytes: &mut [u8]) {
    for at in 0..bytes.len() {
        match &mut bytes[at..] {
            [a @ 0xed, b @ 0xa0..=0xbf, c @ 0x80..=0xbf, ..] => (*a, *b, *c) = (0xef, 0xbf, 0xbd),
            [a @ 0xed, 0xa0..=0xbf, ..] => *a = 0xef,
            _ => {}
        }
    }
}
