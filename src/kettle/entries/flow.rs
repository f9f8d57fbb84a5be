//! Entries that start, end, hold up or comment on a job.

use serde_json::json;

use super::{EntryType, Natives};
use crate::error::Result;
use crate::kettle::xml::Xml;

pub const TYPES: &[EntryType] = &[
    entry_type!(["SPECIAL"], special)
        .harmless("start hour minutes weekDay dayOfMonth")
        .notes(&["A start at a time of day is refused: use cron or a timer. An interval works."]),
    entry_type!(["SUCCESS", "DUMMY", "JOIN"], succeed),
    entry_type!(["ABORT"], abort).harmless("loglevel always_log_rows"),
    entry_type!(["WRITE_TO_LOG"], write_to_log).keeps_errors(),
    entry_type!(["MSGBOX_INFO"], message_box).keeps_errors().notes(&["The message is logged."]),
    entry_type!(["DELAY"], delay)
        .keeps_errors()
        .notes(&["It waits for the whole time, where Kettle stops when the clock's minute or hour has changed that often. With 0 it does not wait, where Kettle waits for ever."]),
];

fn special(natives: &mut Natives, xml: Xml) -> Result<()> {
    let (repeats, schedule) = (xml.flag("repeat"), xml.number_or("schedulerType", 0));
    let minutes = xml.number::<u64>("intervalMinutes|interval").unwrap_or(0);
    let seconds = xml.number::<u64>("intervalSeconds").unwrap_or(0);
    let skips_first_wait = xml.flag("doNotWaitOnFirstExecution");
    if xml.flag("dummy") {
        natives.add("condition", json!("succeeded"));
        return Ok(());
    }
    if repeats && xml.flag("parallel") {
        xml.refuse("repeat", "repeating with parallel hops");
    }
    match schedule {
        // Hop waits only if it repeats.
        _ if schedule == 0 || xml.is_hop() && !repeats => succeed(natives, xml)?,
        1 if skips_first_wait => {
            xml.refuse("doNotWaitOnFirstExecution", "not waiting the first time")
        }
        1 => natives.add("wait", json!(format!("{minutes}m {seconds}s"))),
        _ => xml.refuse("schedulerType", "a start at a time of day"),
    }
    Ok(())
}

fn succeed(natives: &mut Natives, _: Xml) -> Result<()> {
    natives.add("condition", json!(true));
    Ok(())
}

fn abort(natives: &mut Natives, xml: Xml) -> Result<()> {
    natives.add("abort", json!({ "message": xml.given("message").map(|it| xml.template_of(it)) }));
    Ok(())
}

/// The native level for one of Kettle's. With `Nothing` there is none.
pub(super) fn level(xml: Xml, path: &str) -> Option<&'static str> {
    let levels = [
        ("Basic|Minimal", Some("info")),
        ("Nothing", None),
        ("Error", Some("error")),
        ("Detailed|Debug", Some("debug")),
        ("Rowlevel", Some("trace")),
    ];
    xml.choice(path, &levels)
}

fn write_to_log(natives: &mut Natives, xml: Xml) -> Result<()> {
    let subject = xml.given("logsubject").map(|it| xml.template_of(it));
    match (xml.template("logmessage"), level(xml, "loglevel")) {
        (message, Some(level)) if !message.is_empty() => {
            natives.add("log", json!({ "message": message, "subject": subject, "level": level }));
            Ok(())
        }
        _ => succeed(natives, xml),
    }
}

fn message_box(natives: &mut Natives, xml: Xml) -> Result<()> {
    let parts = [xml.template("titremessage"), xml.template("bodymessage")];
    let parts = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty()));
    natives.add("log", json!({ "message": parts.join(": ") }));
    Ok(())
}

fn delay(natives: &mut Natives, xml: Xml) -> Result<()> {
    let unit = xml.choice("scaletime", &[("0", "s"), ("1", "m"), ("2", "h")]);
    let time = xml.template("maximumTimeout");
    let time = if time.trim().is_empty() { "0" } else { time.trim() };
    natives.add("wait", json!(format!("{time}{unit}")));
    Ok(())
}
