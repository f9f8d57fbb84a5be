//! Walks each category up to the top of its tree, however deep that is, in a loop.
//!
//! ```sh
//! cargo run --example iteration
//! ```

use samovar::steps::{Compute, Filter, Iterate, Lookup, Repeat, Select, Sort, from_iter};
use samovar::{Result, Transformation};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Category {
    name: String,
    parent: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let tree = [
        ("drinks", None),
        ("tea", Some("drinks")),
        ("green", Some("tea")),
        ("sencha", Some("green")),
        ("coffee", Some("drinks")),
    ];
    let categories =
        tree.map(|(name, parent)| Category { name: name.into(), parent: parent.map(Into::into) });

    let paths: Vec<String> = Transformation::new("paths")
        .step("categories", from_iter(categories))
        .step("start", Select::all().rename("name", "path").rename("parent", "next"))
        .step("climb", Iterate::new())
        .step("below the top", Filter::new("next is not null"))
        .step("found", Lookup::new("categories").key_pair("next", "name").field("parent"))
        .step(
            "one up",
            Compute::new().field("path", "next || ' > ' || path").field("next", "parent"),
        )
        .step("again", Repeat::new("climb"))
        .step("done", Select::keep(["path"]))
        .from(["below the top.false"])
        .step("sorted", Sort::new(["path"]))
        .collect()
        .await?;
    paths.iter().for_each(|path| println!("{path}"));
    Ok(())
}
