//! A lookup by distance, by similarity or by sound.

use serde_json::{Map, json};

use super::{as_field, call};
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const FUZZY_MATCH: StepType = step_type!(["FuzzyMatch"], fuzzy_match).side_inputs().notes(&[
    "Of matches that are equally good the first counts, and a list has the best first. Kettle has no order.",
"The Soundex codes take a letter with an accent for the plain one, where Kettle fails.",
    "As in Hop, a field of the lookup that has the name of an input field only renames that one. In Kettle's files it gets a number.",
]);

/// Each with the name of a measure or of a function.
#[derive(Clone, Copy)]
enum Algorithm {
    Distance(&'static str),
    /// Levenshtein's distance, always in lower case.
    Alignment,
    Similarity(&'static str),
    Sound(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Closest,
    Rows,
    List,
}

async fn fuzzy_match(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut renames = Vec::new();
    look_up(step, xml, &mut renames).await?;
    step.rename(renames).await
}

/// `renames` gets the old and the new names of input fields.
async fn look_up<'a>(
    step: &mut Lowering<'_>,
    xml: Xml<'a>,
    renames: &mut Vec<(&'a str, &'a str)>,
) -> Result<()> {
    let algorithm = algorithm(xml);
    let sound = if let Algorithm::Sound(function) = algorithm { Some(function) } else { None };
    let modes = [("closest", Mode::Closest), ("all_rows", Mode::Rows), ("all_concat", Mode::List)];
    let is_closest = xml.flag("closervalue");
    let mode = match xml.given("matchMode") {
        Some(_) => xml.choice("matchMode", &modes),
        None if is_closest || sound.is_some() && !xml.is_hop() => Mode::Closest,
        None => Mode::List,
    };
    let name = xml.value("outputmatchfield");
    if name.is_empty() {
        return Err(Error::invalid("the match field has no name"));
    }
    let score = Some(xml.value("outputvaluefield"));
    let score = score.filter(|it| !it.is_empty() && (is_closest || xml.is_hop()));
    let compared = |text: &Value| sound.map_or(text.clone(), |it| call(it, &[&text.sql]));

    let table = step.take_input(xml.text("from")).await?;
    step.merge_inputs().await?;
    let text = compared(&step.field(&xml.value("mainstreamfield"))?.to(Kind::String)?);
    let text = as_field(step, text).await?;
    let rows = step.stream().await?;

    // The table's fields get their final names first, since one may be wanted twice.
    step.switch_to(table).await?;
    let mut taken = rows.fields.clone();
    let key = step.field(&xml.value("lookupfield"))?.to(Kind::String)?;
    let key = step.temporary(call("coalesce", &[&key.sql, "''"])).await?;
    let code = as_field(step, compared(&key)).await?;
    let mut added = vec![(key, taken.claim(&name))];
    let mut score = score.map(|name| taken.claim(&name));
    added.extend(score.take_if(|_| sound.is_some()).map(|name| (code.clone(), name)));
    let scored_at = added.len();
    for value in xml.all("lookup/value") {
        let (name, new_name) = (value.text("name"), value.text("rename|name"));
        if mode == Mode::List && sound.is_none() {
            continue;
        }
        match xml.is_hop() && rows.fields.position(name).is_some() {
            true => renames.push((name, new_name)),
            false => added.push((step.field(name)?, taken.claim(new_name))),
        }
    }
    let mut names = Vec::from_iter(added.iter().map(|(_, name)| name.clone()));
    let with = taken.claim("compared");
    step.select(added.into_iter().chain([(code, with.clone())]).collect()).await?;
    let table = step.stream().await?;
    step.switch_to(rows.clone()).await?;

    let mut options = search(xml, algorithm, mode);
    if sound.is_some() && mode == Mode::Closest {
        let keys = json!({ text.name: with });
        let options = json!({ "table": table.port(), "keys": keys, "fields": names });
        return step.add("lookup", options).await;
    }
    options.extend([
        ("table".into(), json!(table.port())),
        ("compare".into(), json!(text.name)),
        ("with".into(), json!(with)),
        ("fields".into(), json!(names)),
        ("score".into(), json!(score)),
    ]);
    step.add("fuzzy_match", options.into()).await?;
    if let Some(name) = score {
        let score = step.field(&name)?.value;
        step.describe((score.kind == Kind::Integer).then(|| Field::new(&name, score.sized(10))));
        names.insert(scored_at, name);
    }
    step.keep([rows.fields.names(), names].concat()).await
}

fn algorithm(xml: Xml) -> Algorithm {
    use Algorithm::{Alignment, Distance, Similarity, Sound};
    let algorithms = [
        ("levenshtein", Distance("levenshtein")),
        ("dameraulevenshtein", Distance(if xml.is_hop() { "damerau_levenshtein" } else { "osa" })),
        ("needlemanwunsch", Alignment),
        ("jaro", Similarity("kettle_jaro")),
        ("jarowinkler", Similarity("kettle_jaro_winkler")),
        ("pairsimilarity", Similarity("pair_similarity")),
        ("metaphone", Sound("metaphone")),
        ("doublemataphone", Sound("double_metaphone")),
        ("soundex", Sound("soundex")),
        ("refinedsoundex", Sound("refined_soundex")),
    ];
    xml.choice("algorithm", &algorithms)
}

/// The options of a `fuzzy_match` step that say what matches.
fn search(xml: Xml, algorithm: Algorithm, mode: Mode) -> Map<String, serde_json::Value> {
    let ignores_case = !xml.flag("caseSensitive");
    let (least, most) = (xml.value("minimalValue"), xml.value("maximalValue"));
    let whole = |text: &str, or: i32| json!(text.trim().parse().unwrap_or(or));
    let share = |text: &str, or: f64| text.trim().parse().unwrap_or(or);
    let (measure, ignores_case, min, max) = match algorithm {
        Algorithm::Distance(name) => (name, ignores_case, whole(&least, 0), whole(&most, 5)),
        Algorithm::Alignment => ("levenshtein", true, whole(&least, 0), whole(&most, 5)),
        Algorithm::Sound(_) => ("levenshtein", false, json!(0), json!(0)),
        Algorithm::Similarity(name) => {
            // Kettle's closest match must have something in common.
            let floor = if mode == Mode::Closest && !xml.is_hop() { 1e-9 } else { 0.0 };
            (name, false, json!(share(&least, 0.0).max(floor)), json!(share(&most, 1.0)))
        }
    };
    let limit = xml.value("maxMatches").trim().parse().unwrap_or(10).clamp(1, 100);
    let matches = (mode != Mode::Closest).then_some(if xml.is_hop() { limit } else { i32::MAX });
    let options = [
        ("measure", json!(measure)),
        ("ignore_case", json!(ignores_case.then_some(true))),
        ("min", min),
        ("max", max),
        ("matches", json!(matches)),
        ("separator", json!(Some(xml.template("separator")).filter(|_| mode == Mode::List))),
    ];
    options.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
