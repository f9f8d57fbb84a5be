//! Distances, similarities and phonetic codes.

use super::{Call, Function, Kernel, Text};
use crate::error::Result;
use crate::text::{Likeness, Scorer, phonetic};

const TWO: &[&str] = &["first", "second"];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("damerau_levenshtein", TWO, |call| compare(call, Likeness::DamerauLevenshtein)),
    Function::new("osa_distance", TWO, |call| compare(call, Likeness::Osa)),
    Function::new("jaro", TWO, |call| compare(call, Likeness::Jaro)),
    Function::new("jaro_winkler", TWO, |call| compare(call, Likeness::JaroWinkler)),
    Function::new("pair_similarity", TWO, |call| compare(call, Likeness::PairSimilarity)),
    Function::new("kettle_jaro", TWO, |call| compare(call, Likeness::KettleJaro)),
    Function::new("kettle_jaro_winkler", TWO, |call| compare(call, Likeness::KettleJaroWinkler)),
    Function::new("soundex", &["text"], |call| encode(call, phonetic::soundex)),
    Function::new("refined_soundex", &["text"], |call| encode(call, phonetic::refined_soundex)),
    Function::new("metaphone", &["text"], |call| encode(call, phonetic::metaphone)),
    Function::new("double_metaphone", &["text"], |call| encode(call, phonetic::double_metaphone)),
];

fn compare(call: &Call, measure: Likeness) -> Result<Kernel> {
    let texts = (Text("first"), Text("second"));
    let score = move |(a, b): (&str, &str), scorer: &mut Scorer| {
        scorer.score(measure, &measure.prepare(a), &measure.prepare(b), f64::INFINITY)
    };
    match measure.is_distance() {
        true => call.map_with(texts, move |texts, scorer| Ok(Some(score(texts, scorer) as i64))),
        false => call.map_with(texts, move |texts, scorer| Ok(Some(score(texts, scorer)))),
    }
}

fn encode(call: &Call, code: fn(&str) -> String) -> Result<Kernel> {
    call.write(Text("text"), move |text, out: &mut String| {
        *out = code(text);
        Ok(true)
    })
}
