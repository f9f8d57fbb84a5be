//! Between times and counts, and between text and bytes.

use chrono::DateTime;

use super::dates::valid;
use super::{Bytes, Function, Integer, Text, Timestamp};
use crate::error::Error;
use crate::formats::{Charset, encoding};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("to_unix_millis", &["time"], |call| {
        call.map(Timestamp("time"), |time| Ok(Some(time.and_utc().timestamp_millis())))
    }),
    Function::new("to_unix_nanos", &["time"], |call| {
        call.map(Timestamp("time"), |time| {
            let too_far = || Error::new(format!("the nanoseconds to {time} overflow an integer"));
            time.and_utc().timestamp_nanos_opt().map(Some).ok_or_else(too_far)
        })
    }),
    Function::new("from_unix_millis", &["count"], |call| {
        call.map(Integer("count"), |count| {
            valid(DateTime::from_timestamp_millis(count).map(|it| it.naive_utc()))
        })
    }),
    Function::new("from_unix_nanos", &["count"], |call| {
        call.map(Integer("count"), |it| Ok(Some(DateTime::from_timestamp_nanos(it).naive_utc())))
    }),
    Function::new("encode_text", &["text", "encoding"], |call| {
        let charset = Charset::new(call.option(Text("encoding"))?, Some(false))?;
        call.write(Text("text"), move |text, out: &mut Vec<u8>| {
            out.extend_from_slice(text.as_bytes());
            charset.encode_text(out).map(|()| true)
        })
    }),
    Function::new("decode_text", &["bytes", "encoding"], |call| {
        let name = call.option(Text("encoding"))?.unwrap_or("utf-8");
        let encoding = encoding(name)?.unwrap_or(encoding_rs::UTF_8);
        call.write(Bytes("bytes"), move |bytes, out: &mut String| {
            out.push_str(&encoding.decode_without_bom_handling(bytes).0);
            Ok(true)
        })
    }),
    Function::new("text_encoding", &["bytes"], |call| {
        call.write(Bytes("bytes"), |bytes, out: &mut String| {
            let marked = encoding_rs::Encoding::for_bom(bytes);
            let unmarked = if bytes.is_ascii() { "US-ASCII" } else { "UTF-8" };
            out.push_str(marked.map_or(unmarked, |(encoding, _)| encoding.name()));
            Ok(true)
        })
    }),
];
