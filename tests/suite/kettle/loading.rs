//! Kettle's files through the library.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use samovar::kettle::Project;
use samovar::steps::Filter;
use samovar::{Result, Transformation};

use super::{step, transformation};
use crate::files::{Folder, assert_says};
use crate::recovery::support::assert_resumes;

fn load(content: impl AsRef<[u8]>) -> Result<Transformation> {
    let folder = Folder::new().with("file.ktr", content);
    Project::new().kettle_home(folder.path("")).load(folder.path("file.ktr"))
}

/// Numbers from 1 in `n`, each twice, from two Kettle steps of several native ones each.
fn numbers(count: u64) -> String {
    transformation(
        "",
        &[
            step("rows", "RowGenerator", &format!("<limit>{count}</limit>")),
            step("n", "Sequence", "<valuename>n</valuename>"),
            step(
                "twice",
                "CloneRow",
                "<nrclones>1</nrclones><addcloneflag>Y</addcloneflag><cloneflagfield>c</cloneflagfield>",
            ),
        ],
    )
}

fn constant(text: &str) -> String {
    let field =
        format!("<fields><field><name>v</name><variable>{text}</variable></field></fields>");
    transformation("", &[step("v", "GetVariable", &field)])
}

#[tokio::test]
async fn steps_of_ones_own_can_follow_a_files() {
    let clones = load(numbers(2)).unwrap().step("clones", Filter::new("c"));
    assert_eq!(clones.collect::<(i64, bool)>().await.unwrap(), [(1, true), (2, true)]);
}

#[tokio::test]
async fn a_formula_may_nest_up_to_its_limit() {
    let formula = format!(
        "<formula><field_name>x</field_name><value_type>Integer</value_type>
         <formula_string>1{}</formula_string></formula>",
        " + 1".repeat(127)
    );
    let steps = [step("one", "RowGenerator", "<limit>1</limit>"), step("sum", "Formula", &formula)];
    assert_eq!(load(transformation("", &steps)).unwrap().collect::<i64>().await.unwrap(), [128]);
}

#[tokio::test]
async fn a_step_counts_as_one_however_it_is_lowered() {
    let finished = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&finished);
    let counted = load(numbers(10))
        .unwrap()
        .on_step_finished(move |_| _ = count.fetch_add(1, Ordering::Relaxed));
    let report = counted.run().await.unwrap();
    let steps = report.steps.iter().map(|it| (&*it.name, it.counters.read, it.counters.written));
    assert_eq!(Vec::from_iter(steps), [("rows", 0, 10), ("n", 10, 10), ("twice", 10, 20)]);
    assert_eq!(finished.load(Ordering::Relaxed), 3);
}

#[tokio::test(start_paused = true)]
async fn a_file_goes_on_from_a_checkpoint() {
    assert_resumes(1001, |wire| load(numbers(3000)).unwrap().batch_size(63).step("wire", wire))
        .await;
}

#[tokio::test]
async fn a_file_is_read_in_the_encoding_that_it_names() {
    let file = constant("Zoë &amp; <![CDATA[<Ada>]]>&#x21;");
    let latin1 = format!("<?xml version='1.0' encoding='ISO-8859-1'?>\r\n{file}");
    let utf16 = format!("\u{feff}{file}");
    for bytes in [
        Vec::from_iter(latin1.chars().map(|it| it as u8)),
        Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)),
        utf16.into_bytes(),
    ] {
        assert_eq!(load(bytes).unwrap().collect::<String>().await.unwrap(), ["Zoë & <Ada>!"]);
    }
}

#[test]
fn a_damaged_file_is_refused_with_its_line() {
    let entities =
        "<!DOCTYPE t [<!ENTITY a SYSTEM 'secret.txt'>]>\n<transformation>&a;</transformation>";
    for (content, message) in [
        ("<transformation>\n<step>\n</transformation>".to_owned(), "file.ktr:3"),
        ("<transformation>\n<step>".to_owned(), "it ends inside <step>"),
        (String::new(), "one root element"),
        ("<html/>".to_owned(), "<html> is not a transformation"),
        (entities.to_owned(), "file.ktr:2"),
        ("<a>".repeat(100_000), "nested more than 200 deep"),
        (" ".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        assert_says(load(content).unwrap_err(), &[message]);
    }
}

#[tokio::test]
async fn variables_expand_as_in_kettle_and_not_without_end() {
    let value = async |text: &str| {
        let file = load(constant(text))?.set_var("a", "${b}!").set_var("b", "x");
        file.set_var("own", "${own}${own}").collect::<String>().await
    };
    assert_eq!(
        value("${a} %%a%% $[41,42] ${c} 100%% $[x] ${").await.unwrap(),
        ["x! x! AB ${c} 100%% $[x] ${"]
    );
    assert_says(value("${own}").await.unwrap_err(), &["`own` names itself"]);
}

#[tokio::test]
async fn copies_count_towards_the_limit_on_native_steps() {
    let chain = |copies: &[usize]| {
        let dummy = |(at, it)| step(&format!("s{at}"), "Dummy", &format!("<copies>{it}</copies>"));
        let first = step("rows", "RowGenerator", "<limit>1</limit>");
        let steps = [first].into_iter().chain(copies.iter().enumerate().map(dummy));
        load(transformation("", &Vec::from_iter(steps))).unwrap()
    };
    assert_says(chain(&[1025]).check().await.unwrap_err(), &["at most 1024 copies"]);
    // Each copy deals its rows to every copy of the next step.
    for copies in [[1024, 1023].repeat(4), [1024].repeat(100)] {
        assert_says(chain(&copies).check().await.unwrap_err(), &["more than 10000 native steps"]);
    }
}

#[tokio::test]
async fn a_split_into_its_own_name_is_checked_where_the_fields_are_unknown() {
    let options = "<splitfield>line</splitfield><delimiter>;</delimiter>
        <fields><field><name>line</name></field></fields>";
    let steps = [step("in", "SomePlugin", ""), step("split", "FieldSplitter", options)];
    let error = load(transformation("", &steps)).unwrap().check_offline().await.unwrap_err();
    assert_says(error, &["`SomePlugin` is not supported"]);
}

#[tokio::test]
async fn hops_that_form_a_loop_are_refused() {
    let looped = numbers(1).replace("</order>", "<hop><from>twice</from><to>n</to></hop></order>");
    assert_says(load(looped).unwrap().check().await.unwrap_err(), &["form a loop"]);
}

#[tokio::test]
async fn a_reader_counts_rows_as_its_input_and_not_files() {
    let folder = Folder::new().with("a.xml", "<a><b/><b/></a>").with("b.xml", "<a><b/></a>");
    let options = format!(
        "<loopxpath>/a/b</loopxpath><file><name>{}</name><filemask>.*xml</filemask></file>",
        folder.path("").display()
    );
    let reader = load(transformation("", &[step("in", "getXMLData", &options)])).unwrap();
    assert_eq!(reader.run().await.unwrap().counters("in").input, 3);
}

#[tokio::test]
async fn a_bad_row_fails_the_run_if_its_error_hop_leads_nowhere() {
    let whole =
        std::fs::read_to_string(format!("{}/hops/errors.ktr", super::cases::CASES)).unwrap();
    load(&whole).unwrap().run().await.unwrap();
    let edits = [
        ("<target_step>bad<", "<target_step>gone<"),
        ("<to>bad</to>", "<to>bad</to><enabled>N</enabled>"),
        ("<hop><from>typed</from><to>bad</to></hop>", ""),
    ];
    for (old, new) in edits {
        let error = load(whole.replace(old, new)).unwrap().run().await.unwrap_err();
        assert_says(error, &["step `typed`", "\"x\" is not an integer"]);
    }
}
