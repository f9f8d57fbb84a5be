//! What `tests/fuzz/run.sh` fuzzes, on its seeds, and what it has found.

mod targets;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_target_passes_on_its_seeds() {
    for target in targets::ALL {
        let seeds = (target.seeds)();
        assert!(seeds.len() > 5, "{}", target.name);
        seeds.iter().for_each(|seed| (target.run)(seed));
    }
}

#[test]
fn a_saved_sequence_far_out_of_range_does_not_overflow() {
    let target = targets::ALL.iter().find(|it| it.name == "checkpoint").unwrap();
    let mut saved = (target.seeds)().swap_remove(0);
    // The next number is the only value of 16 bytes.
    let at = memchr::memmem::find(&saved, b"\xc4\x12\xc4\x10").unwrap() + 4;
    saved[at..at + 16].copy_from_slice(&i128::MIN.to_be_bytes());
    (target.run)(&saved);
}
