//! Kettle's and Hop's files.

pub mod cases;
mod commands;
mod coverage;
mod loading;
#[cfg(all(unix, feature = "mail"))]
mod outside;

/// A step's name, and its element.
pub fn step(name: &str, kind: &str, options: &str) -> (String, String) {
    (name.to_owned(), format!("<step><name>{name}</name><type>{kind}</type>{options}</step>\n"))
}

/// A file in which each step feeds the next. `head` is what comes before the hops.
pub fn transformation(head: &str, steps: &[(String, String)]) -> String {
    let hops = steps
        .windows(2)
        .map(|it| format!("<hop><from>{}</from><to>{}</to></hop>", it[0].0, it[1].0));
    let (hops, steps) = (String::from_iter(hops), String::from_iter(steps.iter().map(|it| &*it.1)));
    format!("<transformation>{head}\n<order>{hops}</order>\n{steps}</transformation>")
}

pub use cases::copy_of_cases;
