//! Each stateful step goes on from a checkpoint that finds it half done.

use samovar::step::StepConfig;
use samovar::steps::{
    Abort, Append, Compute, Delay, Duplicate, Duplicates, Filter, Generate, GroupBy, Hold, Iterate,
    Join, JoinMethod, JoinType, Limit, Lookup, MergeSorted, Neighbours, Repeat, Sample, Sequence,
    Sort, Throttle, Unique, Unpivot, flat_map, map, map_async,
};
use samovar::{CheckpointMode, Transformation};

use super::support::{Tripwire, assert_rescales, assert_resumes, crash, in_memory, on_demand};

const ROWS: u64 = 6000;
/// Small enough that every step spills.
const LITTLE: usize = 1;
const PLENTY: usize = 1 << 30;

/// `n`, a scrambled `key` that comes about twice, and a `text` too long to be held inline.
fn keyed(transformation: Transformation, name: &str, keys: u64) -> Transformation {
    let fields = Compute::new()
        .field("key", format!("n * 7919 % {keys}"))
        .field("text", "repeat('x', 20) || n");
    transformation.step(format!("{name} numbers"), Generate::new(ROWS)).step(name, fields)
}

fn start(memory: usize) -> Transformation {
    keyed(
        Transformation::new("test").batch_size(64).channel_capacity(1).memory_limit(memory),
        "rows",
        ROWS / 2,
    )
}

/// With the wire before the step, it is caught taking rows in; after it, putting them out.
fn around(
    rows: Transformation,
    step: impl StepConfig,
    copies: u64,
    wire: Tripwire,
    is_before: bool,
) -> Transformation {
    match is_before {
        true => rows.step("wire", wire).step("step", step).copies(copies),
        false => rows.step("step", step).copies(copies).step("wire", wire),
    }
}

fn situations() -> impl Iterator<Item = (usize, bool)> {
    [PLENTY, LITTLE].into_iter().flat_map(|memory| [(memory, true), (memory, false)])
}

#[tokio::test(start_paused = true)]
async fn counting_steps_go_on_counting() {
    assert_resumes(1000, |wire| {
        start(PLENTY)
            .step("wire", wire)
            .step("numbered", Sequence::new("line").start(5).increment(3).cycle(777))
            .step("guard", Abort::new("too many").after(ROWS))
            .step("slow", Throttle::new(5000.0))
            .step("some", Limit::new(4000).skip(1500))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn rows_that_are_repeated_picked_or_held_come_once() {
    for is_before in [true, false] {
        let duplicate = Duplicate::new("n % 3 * 7").field("copy");
        assert_resumes(1000, |wire| around(start(PLENTY), duplicate.clone(), 1, wire, is_before))
            .await;

        assert_resumes(1000, |wire| around(start(PLENTY), Delay::new("n % 2"), 1, wire, is_before))
            .await;
    }
    assert_resumes(1000, |wire| around(start(PLENTY), Sample::new(500).seed(1), 1, wire, true))
        .await;
    assert_resumes(1000, |wire| {
        around(start(LITTLE), Hold::until(["rows numbers"]), 1, wire, true)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn generate_rescales() {
    let build = |wire, copies| {
        Transformation::new("test")
            .batch_size(64)
            .step("numbers", Generate::new(ROWS))
            .copies(copies)
            .step("wire", wire)
    };
    assert_rescales(1000, build).await;
}

#[tokio::test(start_paused = true)]
async fn sort_resumes() {
    for (memory, is_before) in situations() {
        assert_resumes(2500, |wire| around(start(memory), Sort::new(["key"]), 1, wire, is_before))
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn unique_resumes_and_rescales() {
    for (memory, is_before) in situations() {
        let build =
            |wire, copies| around(start(memory), Unique::new(["key"]), copies, wire, is_before);
        assert_resumes(1500, |wire| build(wire, 1)).await;
        assert_rescales(1500, build).await;
    }
}

#[tokio::test(start_paused = true)]
async fn steps_over_consecutive_rows_resume_inside_a_group() {
    for (memory, is_before) in situations() {
        let rows = || start(memory).step("runs", Compute::new().field("key", "n / 700"));
        let totals = || {
            GroupBy::new(["key"])
                .aggregate("total", "sum(n)")
                .aggregate("latest", "last_value(text)")
                .aggregate("high", "percentile_exc(n, 0.9)")
        };
        let near = || {
            Neighbours::new(["key"])
                .field("before", "lag(text, 100)")
                .field("after", "lead(n, 100)")
                .field("total", "running_sum(n)")
                .field("mean", "moving_avg(n, 3)")
        };
        assert_resumes(2500, |wire| around(rows(), near(), 1, wire, is_before)).await;
        assert_resumes(2500, |wire| around(rows(), totals().keep_rows(), 1, wire, is_before)).await;
        let unpivot = || Unpivot::new("label").value("value", ["n", "key"]);
        assert_resumes(2500, |wire| around(rows(), unpivot(), 1, wire, is_before)).await;
        if is_before {
            assert_resumes(2500, |wire| around(rows(), totals().consecutive(), 1, wire, true))
                .await;
            assert_resumes(2500, |wire| {
                around(rows(), Unique::new(["key"]).consecutive(), 1, wire, true)
            })
            .await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_sorted_merge_resumes() {
    assert_resumes(2500, |wire| {
        start(PLENTY)
            .step("some", Filter::new("key % 3 = 1"))
            .step("merged", MergeSorted::new(["some", "some.false"], ["n"]))
            .step("wire", wire)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_fuzzy_match_resumes_and_rescales() {
    let build = |wire, copies| {
        let rows = start(PLENTY)
            .step("table", Filter::new("n % 1000 = 1"))
            .step("left", Compute::new().field("text", "cast(n as string)"))
            .from(["rows"]);
        let step =
            samovar::steps::FuzzyMatch::new("table", "text", "text").field_as("n", "nearest");
        around(rows, step, copies, wire, false)
    };
    assert_resumes(2500, |wire| build(wire, 1)).await;
    assert_rescales(2500, build).await;
}

/// Some keys of each side are not in the other.
fn with_table(memory: usize) -> Transformation {
    keyed(start(memory), "all", ROWS / 3)
        .step("table", Compute::new().field("key", "key * 2"))
        .step("left", Filter::new("true"))
        .from(["rows"])
}

#[tokio::test(start_paused = true)]
async fn joins_resume_and_rescale() {
    for ((memory, is_before), kind) in
        situations().flat_map(|it| [(it, JoinType::Inner), (it, JoinType::Full)])
    {
        let join = || Join::new("table").key("key").kind(kind);
        let build = |wire, copies| around(with_table(memory), join(), copies, wire, is_before);
        assert_resumes(2500, |wire| build(wire, 1)).await;
        assert_rescales(2500, build).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_join_refuses_matched_keys_of_another_type() {
    let joining = |key: &str, wire| {
        start(PLENTY)
            .step("left", Compute::new().field("key", key))
            .step("numbers", Generate::new(10))
            .step("table", Compute::new().field("key", "n"))
            .step("join", Join::new("table").key("key").kind(JoinType::Full))
            .from(["left"])
            .step("wire", wire)
    };
    let (wire, checkpoints) =
        (Tripwire::after(100), on_demand(&in_memory(), CheckpointMode::Aligned));
    crash(joining("n", wire.clone()), &wire, checkpoints.clone()).await;
    let resumed = joining("n / 1.0", Tripwire::none()).checkpoints(checkpoints);
    let error = resumed.run().await.unwrap_err();
    assert!(error.step() == Some("join") && !error.message().contains("panicked"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_lookup_resumes_and_rescales() {
    for (memory, is_before) in situations() {
        let lookup = || Lookup::new("table").key("key").duplicates(Duplicates::Last);
        let build = |wire, copies| around(with_table(memory), lookup(), copies, wire, is_before);
        assert_resumes(2500, |wire| build(wire, 1)).await;
        assert_rescales(2500, build).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_lookup_resumes_while_it_reads_its_table() {
    for memory in [PLENTY, LITTLE] {
        let build = |wire, copies| {
            let table = keyed(start(memory), "all", ROWS / 3).step("table", wire);
            table.step("step", Lookup::new("table").key("key")).from(["rows"]).copies(copies)
        };
        assert_resumes(2500, |wire| build(wire, 1)).await;
        assert_rescales(2500, build).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_merge_join_resumes_inside_a_group() {
    for (keys, trip_after) in [(ROWS / 3, 1000), (60, 3000), (60, 3100)] {
        assert_resumes(trip_after, |wire| {
            keyed(start(PLENTY), "all", keys)
                .step("table", Sort::new(["key"]))
                .step("left", Sort::new(["key"]))
                .from(["rows"])
                .step(
                    "step",
                    Join::new("table").key("key").kind(JoinType::Full).method(JoinMethod::Merge),
                )
                .step("wire", wire)
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_split_and_appended_resumes_with_its_backlog() {
    for trip_after in [1000, 4000] {
        assert_resumes(trip_after, |wire| {
            start(LITTLE)
                .step("odd", Filter::new("n % 2 = 1"))
                .step("both", Append::new(["odd", "odd.false"]))
                .step("wire", wire)
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn distributed_rows_keep_their_turns() {
    assert_resumes(1000, |wire| {
        let dealt = Transformation::new("test")
            .batch_size(61)
            .step("numbers", Generate::new(ROWS))
            .distribute();
        dealt.step("others", Filter::new("true")).step("wire", wire).from(["numbers"])
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn closures_resume() {
    assert_resumes(2500, |wire| {
        Transformation::new("test")
            .batch_size(64)
            .step("numbers", Generate::new(ROWS))
            .step("twice", flat_map(|n: i64| [n, -n]))
            .step("awaited", map_async(8, async |n: i64| n * 2))
            .step("text", map(|n: i64| format!("#{n}")))
            .step("wire", wire)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_rows_in_a_loop_are_saved() {
    for trip_after in [500, 6000] {
        assert_rescales(trip_after, |wire, copies| {
            Transformation::new("test")
                .batch_size(16)
                .step("numbers", Generate::new(300))
                .step("start", Compute::new().field("left", "n % 70").field("rounds", "0"))
                .step("loop", Iterate::new())
                .step("wire", wire)
                .step(
                    "round",
                    Compute::new().field("left", "\"left\" - 1").field("rounds", "rounds + 1"),
                )
                .copies(copies)
                .step("more", Filter::new("\"left\" > 0"))
                .step("again", Repeat::new("loop"))
                .step("done", Filter::new("true"))
                .from(["more.false"])
        })
        .await;
    }
}
