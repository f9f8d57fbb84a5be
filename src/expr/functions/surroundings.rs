//! The clock, the machine, and Java's random numbers.

use chrono::{Local, SubsecRound, TimeZone, Utc};

use super::{Function, Integer, Timestamp};
use crate::error::Error;
use crate::expr::JavaRandom;

const SEEDED: (Integer, Integer) = (Integer("seed"), Integer("draws"));

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("clock_time", &[], |call| {
        call.map((), |()| Ok(Some(Utc::now().naive_utc().trunc_subsecs(6))))
    })
    .volatile(),
    Function::new("local_time", &["time"], |call| {
        call.map(Timestamp("time"), |time| Ok(Some(Local.from_utc_datetime(&time).naive_local())))
    }),
    Function::new("host_name", &[], |call| {
        let name = whoami::hostname().map_err(Error::caused_by)?;
        call.write((), move |(), text: &mut String| {
            text.push_str(&name);
            Ok(true)
        })
    }),
    Function::new("host_address", &[], |call| {
        let interfaces = if_addrs::get_if_addrs()?;
        let own = interfaces.iter().map(|it| it.ip()).find(|it| it.is_ipv4() && !it.is_loopback());
        let address = own.map_or("127.0.0.1".to_owned(), |it| it.to_string());
        call.write((), move |(), text: &mut String| {
            text.push_str(&address);
            Ok(true)
        })
    }),
    Function::new("process_id", &[], |call| {
        call.map((), |()| Ok(Some(i64::from(std::process::id()))))
    }),
    Function::new("processors", &[], |call| {
        let count = std::thread::available_parallelism()?.get() as i64;
        call.map((), move |()| Ok(Some(count)))
    }),
    Function::new("java_random_number", &["seed", "draws"], |call| {
        call.map(SEEDED, |it| Ok(Some(after(it).number())))
    }),
    Function::new("java_random_integer", &["seed", "draws"], |call| {
        call.map(SEEDED, |it| Ok(Some(i64::from(after(it).integer()))))
    }),
    Function::new("java_random_text", &["seed", "draws"], |call| {
        call.write(SEEDED, |it, text: &mut String| {
            let number = after(it).long().unsigned_abs();
            let places = (0..=number.max(1).ilog(32)).rev();
            text.extend(
                places.filter_map(|it| char::from_digit((number >> (5 * it) & 31) as u32, 32)),
            );
            Ok(true)
        })
    }),
];

fn after((seed, draws): (i64, i64)) -> JavaRandom {
    JavaRandom::new(seed, draws as u64)
}
