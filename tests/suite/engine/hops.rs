//! Which rows reach which step, and which copy of it.

use std::collections::{BTreeMap, BTreeSet};

use samovar::step::{Ports, StepConfig};
use samovar::steps::{Compute, Filter, Generate, Log, Rows, Switch, custom};
use samovar::{Context, ErrorKind, Flow, Input, Output, Result, Step, Type};

use super::support::*;

/// Adds a field that says which copy each row went through.
fn stamp(field: &str) -> impl StepConfig + use<> {
    struct Stamp(i64);
    impl Step for Stamp {
        async fn init(&mut self, context: &mut Context) -> Result<()> {
            self.0 = context.copy() as i64;
            Ok(())
        }
        async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
            let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
            output.put_row(row.with(self.0))?;
            Ok(Flow::Continue)
        }
    }
    custom(|| Stamp(0)).adds(field, Type::Integer)
}

#[tokio::test]
async fn each_reader_gets_every_row() {
    let seen = Journal::<i64>::new();
    let both = numbers(5).step("a", seen.sink()).step("b", Log::new()).from(["numbers"]);

    assert_eq!(rows::<i64>(&both).await, [1, 2, 3, 4, 5]);
    assert_eq!(seen.entries(), [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn distribute_deals_single_rows_whatever_the_batch_size() {
    for batch_size in [1, 3, 100] {
        let seen = Journal::<i64>::new();
        let dealt = numbers(7).distribute().step("a", seen.sink());
        let dealt = dealt.step("b", Log::new()).from(["numbers"]).batch_size(batch_size);

        assert_eq!(rows::<i64>(&dealt).await, [2, 4, 6]);
        assert_eq!(seen.entries(), [1, 3, 5, 7]);
    }
}

#[tokio::test]
async fn a_filter_sends_false_and_null_to_its_other_port() {
    let kept = Journal::<i64>::new();
    let split = numbers(5).step("test", Filter::new("nullif(n, 5) > 2")).step("kept", kept.sink());

    assert_eq!(rows::<i64>(&split.step("rest", Log::new()).from(["test.false"])).await, [1, 2, 5]);
    assert_eq!(kept.entries(), [3, 4]);
}

#[tokio::test]
async fn a_switch_sends_each_row_to_the_first_case_that_fits() {
    let switch = Switch::new().case("even", "n % 2 = 0").case("triple", "n % 3 = 0");
    for (port, expected) in
        [("kind.even", vec![2, 4, 6, 8]), ("kind.triple", vec![3, 9]), ("kind", vec![1, 5, 7])]
    {
        let read = numbers(9).step("kind", switch.clone()).step("read", Log::new()).from([port]);
        assert_eq!(rows::<i64>(&read).await, expected);
    }
}

#[tokio::test]
async fn a_custom_step_has_named_ports_on_both_sides() {
    struct Cross;
    impl Step for Cross {
        async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
            for (from, to) in [(0, 1), (1, 0)] {
                while let Some(row) = input.port(from).get_row() {
                    output.put_row_on(to, row)?;
                }
            }
            Ok(Flow::NeedInput)
        }
    }
    let (main, ports) = (Journal::<i64>::new(), Ports::default().input("numbers").output("side"));
    let crossed = numbers(2)
        .step("more", Generate::new(3))
        .step("cross", custom(|| Cross).ports(ports))
        .step("main", main.sink())
        .step("side", Log::new())
        .from(["cross.side"]);

    assert_eq!(rows::<i64>(&crossed).await, [1, 2, 3]);
    assert_eq!(main.entries(), [1, 2]);
}

#[tokio::test]
async fn several_inputs_are_matched_by_field_name() {
    let mixed = samovar::Transformation::new("mixed")
        .step("a", Rows::new().row([("x", 1.into()), ("y", "one".into())]))
        .step("b", Rows::new().row([("y", "two".into()), ("x", 2.into())]))
        .step("both", Log::new())
        .from(["a", "b"]);

    assert_eq!(sorted(table(&mixed).await), ["1,one", "2,two", "x,y"]);
}

#[tokio::test]
async fn equal_copies_are_linked_in_pairs_and_others_all_to_all() {
    for (from, to) in [(1, 1), (1, 3), (3, 1), (3, 3), (2, 3), (3, 2)] {
        for chaining in [true, false] {
            let copied = numbers(60).step("a", stamp("a")).copies(from);
            let copied = copied.step("b", stamp("b")).copies(to).chaining(chaining).batch_size(7);
            let rows: Vec<(i64, u64, u64)> = rows(&copied).await;

            assert_eq!(sorted(rows.iter().map(|row| row.0).collect()), Vec::from_iter(1..=60));
            let links: BTreeSet<_> = rows.iter().map(|row| (row.1, row.2)).collect();
            let all = (0..from).flat_map(|a| (0..to).map(move |b| (a, b)));
            assert_eq!(links, all.filter(|(a, b)| from != to || a == b).collect(), "{from}:{to}");
        }
    }
}

#[tokio::test]
async fn partitioning_brings_equal_keys_to_one_copy() {
    for sources in [1, 3, 4] {
        let partitioned = numbers(1000)
            .copies(sources)
            .step("keyed", Compute::new().field("key", "nullif(n % 50, 7)"))
            .copies(sources)
            .step("stamp", stamp("copy"))
            .copies(4)
            .partition_by(["key"]);
        let rows: Vec<(i64, Option<i64>, u64)> = rows(&partitioned).await;

        let owners: BTreeMap<_, _> = rows.iter().map(|row| (row.1, row.2)).collect();
        assert_eq!(rows.len(), 1000);
        assert!(rows.iter().all(|row| owners[&row.1] == row.2));
        assert_eq!(BTreeSet::from_iter(owners.into_values()).len(), 4);
    }
}

#[tokio::test]
async fn wrong_hops_are_refused_before_the_run() {
    let read = |from| numbers(1).step("read", Log::new()).from([from]);
    for (wrong, words) in [
        (read("number"), "did you mean `numbers`?"),
        (read("numbers.false"), "there is no port `false`"),
        (read("read"), "reads its own rows"),
        (read("numbers").copies(0), "`copies` must be from 1"),
        (read("numbers").partition_by(["key"]), "there is no field `key`"),
    ] {
        let error = failure(&wrong).await;
        assert_eq!((error.kind(), error.step()), (ErrorKind::Invalid, Some("read")));
        assert_mentions(&error, words);
    }
}
