//! Gives libFuzzer the target that `FUZZ_TARGET` names. `run.sh` builds and starts it.

#![no_main]

#[path = "../../suite/fuzzing/targets/mod.rs"]
mod targets;

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, panic, process};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use regex::bytes::Regex;
use targets::Target;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    targets::ALL.iter().find(|it| it.name == name).expect("FUZZ_TARGET names a target")
});

fuzz_target!(init: start(), |input: &[u8]| {
    _ = panic::catch_unwind(|| (TARGET.run)(input));
});

fuzz_mutator!(|buffer: &mut [u8], len: usize, most: usize, seed: u32| {
    let changed = match (TARGET.name, seed % 4) {
        ("kettle", 1..) => with_other_value(&buffer[..len], seed as usize / 4),
        ("checkpoint", 1..) => with_other_byte(&buffer[..len], seed as usize / 4),
        ("formula" | "java" | "masks", 0) => with_extreme_number(&buffer[..len], seed as usize / 4),
        _ => None,
    };
    match changed.filter(|it| it.len() <= most) {
        Some(changed) => {
            buffer[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(buffer, len, most),
    }
});

fn start() {
    if let Some(folder) = env::var_os("FUZZ_SEEDS") {
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
        process::exit(0);
    }
    // The engine catches panics, so the hook must abort. It does so once for each place in the
    // source, or one shallow fault would take all the time.
    let Some(path) = env::var_os("FUZZ_PANICS") else { return };
    let (known, abort) = (fs::read_to_string(&path).unwrap_or_default(), panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(|it| format!("{it}: ")).unwrap_or_default();
        if !known.contains(&place) {
            let message = panic.payload_as_str().and_then(|it| it.lines().next());
            let file = fs::File::options().append(true).create(true).open(&path);
            _ = file.and_then(|mut it| writeln!(it, "{place}{:.200}", message.unwrap_or_default()));
            abort(panic);
        }
    }));
}

const EXTREMES: &str = "0 -1 1 39 255 400 65536 2147483647 -2147483648 4294967296 \
    9223372036854775807 -9223372036854775808 99999999999999999999999999999999999999 1E308 1E-320";

fn extreme(seed: usize) -> Vec<u8> {
    let extremes = Vec::from_iter(EXTREMES.split(' '));
    extremes[seed % extremes.len()].into()
}

fn with_extreme_number(text: &[u8], seed: usize) -> Option<Vec<u8>> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").unwrap());
    let numbers = Vec::from_iter(NUMBER.find_iter(text));
    let old = numbers.get(seed % numbers.len().max(1))?;
    Some([&text[..old.start()], &extreme(seed >> 12), &text[old.end()..]].concat())
}

/// Changes a byte that is neither in a name nor in padding, and moves none, so that offsets hold.
fn with_other_byte(bytes: &[u8], seed: usize) -> Option<Vec<u8>> {
    let matters = |at: &usize| {
        !bytes[*at].is_ascii_lowercase()
            && bytes[at.saturating_sub(7)..=*at].iter().any(|it| *it > 0)
    };
    let places = Vec::from_iter((0..bytes.len()).filter(matters));
    let (at, mut changed) = (*places.get(seed % places.len().max(1))?, bytes.to_vec());
    let [less, more] = [bytes[at].wrapping_sub(1), bytes[at].wrapping_add(1)];
    changed[at] = [less, more, 0, 1, 0x7f, 0x80, 0xc0, 0xff, (seed >> 22) as u8][(seed >> 14) % 9];
    Some(changed)
}

/// Changes the text of one element, since most changes to bytes only break the XML.
fn with_other_value(xml: &[u8], seed: usize) -> Option<Vec<u8>> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r">[^<>\n]*</").unwrap());
    let values = Vec::from_iter(VALUE.find_iter(xml).map(|it| it.start() + 1..it.end() - 2));
    let old = values.get(seed % values.len().max(1))?.clone();
    let mut new = xml[old.clone()].to_vec();
    match (seed >> 12) % 5 {
        0 => new.clear(),
        1 => new = extreme(seed >> 16),
        2 => new = xml[values[(seed >> 16) % values.len()].clone()].to_vec(),
        _ => {
            new.resize(old.len() + 16, 0);
            let len = fuzzer_mutate(&mut new, old.len(), old.len() + 16);
            new.truncate(len);
        }
    }
    Some([&xml[..old.start], &new, &xml[old.end..]].concat())
}
