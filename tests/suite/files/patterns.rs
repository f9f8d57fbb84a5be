//! Which files a folder or a pattern stands for.

use super::{Folder, assert_says};

#[tokio::test]
async fn a_pattern_gives_the_visible_files_in_the_order_of_their_names() {
    let names = ["in/a.csv", "in/b/c/d.csv", "in/b/e.csv", "in/f.csv", "in/.g.csv", "in/.h/i.csv"];
    let files = names.iter().zip(1..);
    let folder = files.fold(Folder::new(), |it, (name, n)| it.with(name, format!("n\n{n}\n")));
    for (pattern, rows) in [
        ("in", "n 1 4 "),
        ("in/**/*.csv", "n 1 2 3 4 "),
        ("in/**/**/[de].csv", "n 2 3 "),
        ("./in/*/e.csv", "n 3 "),
        ("in/.h/?.csv", "n 6 "),
    ] {
        assert_eq!(folder.copy(pattern, "").await.unwrap().replace('\n', " "), rows, "{pattern}");
    }
    assert_says(folder.copy("in/a**", "").await.unwrap_err(), &["not a valid pattern"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_utf8_matters_only_if_it_matches() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let folder = Folder::new().with("in/a.csv", "n\n1\n");
    std::fs::write(folder.path("in").join(OsStr::from_bytes(b"caf\xe9.txt")), "n\n2\n").unwrap();
    for pattern in ["in/*.csv", "in/**/*.csv"] {
        assert_eq!(folder.copy(pattern, "").await.unwrap(), "n\n1\n");
    }
    for pattern in ["in", "in/*.txt"] {
        assert_says(folder.copy(pattern, "").await.unwrap_err(), &["caf\u{fffd}.txt", "not UTF-8"]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_that_leads_back_up_repeats_no_file() {
    let folder = Folder::new().with("in/a/a.csv", "n\n1\n").with("out/b.csv", "n\n2\n");
    for (link, to) in [("in/a/up", "../.."), ("in/link", "../out"), ("out/back", "../in")] {
        std::os::unix::fs::symlink(to, folder.path(link)).unwrap();
    }
    assert_eq!(folder.copy("in/**/*.csv", "").await.unwrap(), "n\n1\n2\n");
}
