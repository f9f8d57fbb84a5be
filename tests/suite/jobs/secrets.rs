//! What a job's checkpoint leaves out.

use walkdir::WalkDir;

use crate::files::binary::Ended;
use crate::files::{Folder, assert_says};

const RUN: &str = "run job.yaml --checkpoint-dir saved";

/// A job that has set variables and then failed, and will not fail again.
fn failed(entry: &str, shown: &str, folder: impl Fn(Folder) -> Folder) -> Folder {
    let folder = folder(Folder::job(&format!(
        "entries: [{entry}, test_files: {{ path: go }}, write_file: {{ path: out, text: '{shown}' }}]"
    )));
    folder.samovar(RUN).with_code(1);
    assert_hidden(&folder);
    folder.with("go", "")
}

fn assert_hidden(folder: &Folder) {
    for entry in WalkDir::new(folder.path("saved")).into_iter().map(Result::unwrap) {
        let bytes = std::fs::read(entry.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("oolong"), "{entry:?}");
    }
}

#[test]
fn a_password_from_a_file_is_read_from_there_again() {
    let folder = failed("variables: { file: db.properties }", "${user} ${db.pass}", |it| {
        it.with("db.properties", "user=ada\ndb.pass=oolong")
    });
    let folder = folder.with("db.properties", "user=bob\ndb.pass=sencha");
    folder.samovar(RUN).with_code(0);
    assert_eq!(folder.read("out").trim(), "ada sencha");
    #[cfg(unix)]
    {
        let mode = std::os::unix::fs::MetadataExt::mode(&folder.path("saved").metadata().unwrap());
        assert_eq!(mode & 0o777, 0o700);
    }
}

#[test]
fn any_other_secret_must_be_given_again() {
    let set =
        "variables: { set: { token: oolong, head: 'Bearer ${token}', db: 'mysql://a:oolong2@b' } }";
    let folder = failed(set, "${token} ${head} ${db}", |it| it);
    let names = ["SAMOVAR_SECRET_TOKEN", "SAMOVAR_SECRET_HEAD", "SAMOVAR_SECRET_DB"];
    assert_says(folder.samovar(&format!("{RUN} --var token=stale")).with_code(3).stderr, &names);
    Ended::of(folder.command(RUN).envs(names.into_iter().zip(["a", "b", "c"]))).with_code(0);
    assert_eq!(folder.read("out").trim(), "a b c");
}

#[test]
fn a_step_saves_no_secret_either() {
    let steps = "steps: [generate: 1, set_variables: { set: { pwd: \"'oo' || 'long'\" } }]";
    let folder = Folder::job(steps);
    folder.samovar(RUN).with_code(0);
    assert_hidden(&folder);
}
