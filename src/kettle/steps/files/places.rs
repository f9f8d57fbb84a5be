//! The files and folders that a step lists, with their patterns.

use serde_json::{Value as Json, json};

use crate::error::Result;
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

/// One of the list under `<file>`.
pub struct Place {
    pub path: String,
    include: Option<String>,
    exclude: Option<String>,
    pub is_required: bool,
    pub is_recursive: bool,
}

impl Place {
    /// Kettle has one `<file>` with each tag repeated, and Hop has that or one for each.
    pub fn all(xml: Xml) -> Vec<Self> {
        let mut places = Vec::new();
        for file in xml.all("file|files/file") {
            let [names, includes, excludes, required, recursive] =
                ["name", "filemask", "exclude_filemask", "file_required", "include_subfolders"]
                    .map(|tag| file.all(tag));
            for (at, name) in names.iter().enumerate().filter(|(_, it)| it.given("").is_some()) {
                let pattern = |list: &[Xml]| {
                    list.get(at).filter(|it| it.given("").is_some()).map(|it| it.template(""))
                };
                let flag = |list: &[Xml]| list.get(at).is_some_and(|it| it.flag(""));
                places.push(Self {
                    path: name.path(""),
                    include: pattern(&includes),
                    exclude: pattern(&excludes),
                    is_required: flag(&required),
                    is_recursive: flag(&recursive),
                });
            }
        }
        places
    }

    pub fn has_pattern(&self) -> bool {
        self.include.is_some() || self.exclude.is_some()
    }
}

/// Starts with a row for each file of the `places`. `options` are more of those of `list_files`, and
/// must give the field `path`.
pub async fn list(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    places: &[Place],
    options: &Json,
    path: &str,
) -> Result<()> {
    let none = Place {
        path: String::new(),
        include: None,
        exclude: None,
        is_required: false,
        is_recursive: false,
    };
    let mut earlier = None;
    for place in if places.is_empty() { std::slice::from_ref(&none) } else { places } {
        let own = json!({
            "path": place.path,
            "include": place.include,
            "exclude": place.exclude,
            "recursive": place.is_recursive.then_some(true),
            "if_none": if place.is_required { "fail" } else { "skip" },
        });
        step.switch_to(Default::default()).await?;
        step.add("list_files", merged(merged(own, listing(xml)), options.clone())).await?;
        if let Some(earlier) = earlier {
            let latest = step.stream().await?.port().to_owned();
            step.add("append", json!({ "inputs": [earlier, latest] })).await?;
            // Kettle sorts all that it has found, after each folder.
            if place.has_pattern() {
                step.add("sort", json!({ "keys": [Value::identifier(path)] })).await?;
            }
        }
        earlier = Some(step.stream().await?.port().to_owned());
    }
    Ok(())
}

/// The options of `list_files` that make it look as Kettle does. Only Hop looks into a folder that
/// has no pattern.
pub fn listing(xml: Xml) -> Json {
    json!({ "hidden": true, "itself": (!xml.is_hop()).then_some(true) })
}
