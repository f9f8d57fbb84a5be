//! Steps that keep a dimension, and give each row its technical key.

use serde_json::{Map, Value as Json, json};

use super::looking_up::Columns;
use super::target::{Target, column, listed};
use crate::error::Result;
use crate::kettle::connections::System;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{flag, merged};
use crate::kettle::steps::StepType;
use crate::kettle::steps::system::{NOW, STARTED};
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

const AUTOMATIC: &str = "Except in PostgreSQL, an automatic key is the largest so far plus one.";

pub const DIMENSION_LOOKUP: StepType = step_type!(["DimensionLookup"], dimension_lookup)
    .harmless("cache_size preload_cache use_autoinc useBatch use_batch tkSourceField ignore_zero_length_validity")
    .notes(&[
        "A row from before its member's current version fails the run if it would make a new one. Kettle lets versions overlap.",
        "When it updates, null keys are equal. Kettle adds a member for each such row.",
        "A version ends exactly when the next one starts. The start of the transformation's date range as that time is refused.",
        AUTOMATIC,
    ]);

pub const COMBINATION_LOOKUP: StepType = step_type!(["CombinationLookup"], combination_lookup)
    .harmless("cache_size preloadCache use_autoinc")
    .notes(&[AUTOMATIC]);

#[derive(Clone, Copy, PartialEq)]
enum Creation {
    Largest,
    Automatic,
    Sequence,
}

#[derive(Clone, Copy, PartialEq)]
enum Update {
    Insert,
    InPlace,
    PunchThrough,
    InsertedOrUpdated,
    Inserted,
    Updated,
    LastVersion,
}

/// When a new version starts.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Usual,
    AtItsTime,
    Null,
    Field,
}

impl Creation {
    fn read(xml: Xml) -> Self {
        let words = [
            ("tablemax|TABLE_MAXIMUM", Self::Largest),
            ("autoinc|AUTO_INCREMENT", Self::Automatic),
            ("sequence", Self::Sequence),
        ];
        xml.choice("fields/return/creation_method", &words)
    }

    /// The native options that both steps have.
    fn options(self, xml: Xml, target: &Target, key: &Field) -> Json {
        let (surrogate, sequence) =
            (column(xml.text("fields/return/name")), xml.template("sequence|fields/sequence"));
        let has_sequence = self == Self::Sequence && target.connection.system != System::Sqlite;
        json!({
            "table": target.table(""),
            "surrogate": surrogate,
            "field": (key.name != surrogate).then_some(&key.name),
            "sequence": has_sequence.then(|| target.connection.table(xml, &xml.template("schema"), &sequence)),
            "automatic": flag(self == Self::Automatic),
            "commit_every": target.commit_size(1),
        })
    }
}

fn keys<'a>(xml: Xml<'a>) -> Vec<(&'a str, &'a str)> {
    xml.all("fields/key").iter().map(|it| (it.text("name"), it.text("lookup"))).collect()
}

fn technical_key(step: &Lowering, name: &str, length: u32) -> Field {
    Field::new(step.fields().free_name(name), Value::new("", Kind::Integer).sized(length))
}

async fn dimension_lookup(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (mut target, creation) = (Target::read(xml), Creation::read(xml));
    let key = technical_key(step, xml.text("fields/return/rename|fields/return/name"), 9);
    let options = creation.options(xml, &target, &key);
    // There, an automatic key that is given as 0 counts up.
    let unknown = i64::from(
        creation == Creation::Automatic
            && matches!(target.connection.system, System::MySql | System::Sqlite),
    );
    let at = match xml.given("fields/date/name") {
        Some(name) => step.field(name)?.to(Kind::Date)?,
        // A column that rounded it up would make the run's later rows late.
        None => Value::new(format!("date_trunc('second', {STARTED})"), Kind::Date),
    };
    let at = step.temporary(at).await?.name;
    let [from, to, version] = ["date/from", "date/to", "return/version"]
        .map(|it| column(xml.text(&format!("fields/{it}"))));
    let starts = [
        ("none", Start::Usual),
        ("sysdate|SYSTEM_DATE", Start::AtItsTime),
        ("null", Start::Null),
        ("column_value", Start::Field),
    ];
    let start = match xml.flag("use_start_date_alternative") {
        true => xml.choice("start_date_alternative", &starts),
        false => Start::Usual,
    };
    let (start_field, has_unknown) =
        (xml.text("start_date_field_name"), !xml.flag("unknown_row_check_disabled"));
    let [first_year, last_year] =
        [("min_year", 1900), ("max_year", 2199)].map(|(path, year)| xml.number_or(path, year));
    xml.ignore("start_date_alternative");
    let keys = listed(target.pairs(step, &keys(xml)).await?);

    if !xml.flag("update") {
        let may_be_null = matches!(start, Start::Null | Start::Field);
        let conditions = json!([
            { "column": from, "is": "at_most", "field": at, "or_null": may_be_null },
            { "column": to, "is": "above", "field": at },
        ]);
        let options =
            json!({ "table": options["table"], "keys": keys, "where": conditions, "first_by": "" });
        return look_up(step, xml, &target, options, key, unknown).await;
    }
    let starts = match start {
        Start::Null => Some(step.temporary(Value::null(Kind::Date)).await?.name),
        Start::Field => Some(step.field(start_field)?.name),
        Start::Usual | Start::AtItsTime => None,
    };
    let more = json!({
        "keys": keys,
        "at": at,
        "valid_from": from,
        "valid_to": to,
        "version": version,
        "first_from": (start == Start::Usual).then(|| format!("{first_year:04}-01-01T00:00:00")),
        "current_to": format!("{last_year:04}-12-31T23:59:59.999"),
        "starts": starts,
        "unknown": has_unknown.then_some(unknown),
    });
    let options = merged(merged(options, more), attributes(step, xml, &mut target).await?);
    target.add_with(step, "dimension", options, [key]).await
}

/// The native lists of the fields that are written.
async fn attributes(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    target: &mut Target<'_>,
) -> Result<Json> {
    use Update::*;
    let words = [
        ("Insert|N", Insert),
        ("Update", InPlace),
        ("Punch through|PunchThrough|Y", PunchThrough),
        (
            "DateInsertedOrUpdated|Date of last insert or update (without stream field as source)",
            InsertedOrUpdated,
        ),
        ("DateInserted|Date of last insert (without stream field as source)", Inserted),
        ("DateUpdated|Date of last update (without stream field as source)", Updated),
        ("LastVersion|Last version (without stream field as source)", LastVersion),
    ];
    let fields = xml
        .all("fields/field")
        .into_iter()
        .map(|it| (it.text("name"), it.text("lookup"), it.choice("update", &words)));
    let (fields, mut options) = (Vec::from_iter(fields), Map::new());
    for (option, kind) in [("history", Insert), ("update", InPlace), ("overwrite", PunchThrough)] {
        let pairs = Vec::from_iter(fields.iter().filter(|it| it.2 == kind).map(|it| (it.0, it.1)));
        options.insert(option.into(), target.pairs(step, &pairs).await?.into());
    }
    let now = || Value::new(NOW, Kind::Date);
    let is_last = |sql| target.as_sent(&Value::new(sql, Kind::Boolean));
    for (_, name, kind) in fields {
        let stamps = match kind {
            InsertedOrUpdated => vec![("on_insert", now()), ("on_update", now())],
            Inserted => vec![("on_insert", now())],
            Updated => vec![("on_update", now())],
            LastVersion => vec![("on_insert", is_last("true")), ("on_close", is_last("false"))],
            Insert | InPlace | PunchThrough => Vec::new(),
        };
        for (option, value) in stamps {
            let field = step.temporary(value).await?.name;
            options.entry(option).or_insert(json!({}))[field] = column(name).into();
        }
    }
    Ok(options.into())
}

async fn look_up(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    target: &Target<'_>,
    options: Json,
    key: Field,
    unknown: i64,
) -> Result<()> {
    let (surrogate, fields) = (xml.text("fields/return/name"), xml.all("fields/field"));
    let fields = Vec::from_iter(
        fields
            .iter()
            .map(|it| (it.text("lookup"), it.text("name|lookup")))
            .filter(|it| !it.0.is_empty()),
    );
    let columns = Columns::new(step, [surrogate].into_iter().chain(fields.iter().map(|it| it.0)));
    target.add(step, "lookup_table", merged(options, json!({ "fields": columns.pairs() }))).await?;
    let found = columns.value(step, target, surrogate)?.to(Kind::Integer)?;
    step.append(
        &key.name,
        Value { sql: format!("coalesce({}, {unknown})", found.sql), ..key.value.clone() },
    )
    .await?;
    for (column, name) in fields {
        step.append(name, columns.value(step, target, column)?).await?;
    }
    Ok(())
}

async fn combination_lookup(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (mut target, keys) = (Target::read(xml), keys(xml));
    let (name, replaces) = (xml.text("fields/return/name"), xml.flag("replace"));
    let key = technical_key(step, name, 10);
    let options = Creation::read(xml).options(xml, &target, &key);
    let fields = keys.iter().map(|it| step.field(it.0)).collect::<Result<Vec<_>>>()?;
    let (mut pairs, hash_column) = (Map::new(), xml.text("crcfield"));
    if xml.flag("crc") {
        let hashes =
            Vec::from_iter(fields.iter().map(|it| format!("kettle_hash({})", it.nulled().sql)));
        let hash = step
            .temporary(Value::new(format!("({})", hashes.join(" xor ")), Kind::Integer))
            .await?;
        pairs.insert(hash.name, column(hash_column).into());
    }
    pairs.extend(target.pairs(step, &keys).await?);
    let mut stamps = Map::new();
    if let Some(name) = xml.given("last_update_field|fields/return/last_update_field") {
        stamps.insert(step.temporary(Value::new(NOW, Kind::Date)).await?.name, column(name).into());
    }
    let more = json!({ "keys": listed(pairs), "on_insert": stamps });
    target.add_with(step, "combination", merged(options, more), [key]).await?;
    if replaces {
        step.remove(&Vec::from_iter(fields.into_iter().map(|it| it.name))).await?;
    }
    Ok(())
}
