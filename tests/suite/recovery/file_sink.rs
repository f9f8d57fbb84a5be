//! A single output file across crashes.

use std::fs;
use std::path::{Path, PathBuf};

use samovar::steps::{FileOptions, Generate, WriteCsv, custom};
use samovar::{
    CheckpointId, CheckpointMode, Context, Error, Flow, Input, Output, Result, Step, Transformation,
};

use super::support::*;
use CheckpointMode::{Aligned, AtLeastOnce};

pub const ROWS: u64 = 3000;

pub fn numbers(wire: &Tripwire) -> Transformation {
    let numbers = Transformation::new("files").batch_size(10).step("numbers", Generate::new(ROWS));
    numbers.step("wire", wire.clone())
}

pub fn csv(path: &Path) -> WriteCsv {
    WriteCsv::new(path.display().to_string())
}

/// The hidden files in a folder.
pub fn staged(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let hidden = entries.filter(|it| it.file_name().to_string_lossy().starts_with('.'));
    hidden.map(|it| it.path()).collect()
}

/// Adds a step that fails in the last commit, as if the process had died there.
pub fn dying_at_the_end(transformation: Transformation, dies: bool) -> Transformation {
    struct Dies(bool);

    impl Step for Dies {
        async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
            input.get_batch().map_or(Ok(()), |rows| output.put_batch(rows))?;
            Ok(Flow::NeedInput)
        }

        async fn commit(&mut self, id: CheckpointId) -> Result<()> {
            if self.0 && id == CheckpointId::END { Err(Error::new("died")) } else { Ok(()) }
        }
    }

    transformation.step("dies", custom(move || Dies(dies)).resumable())
}

fn writing(path: &Path, wire: &Tripwire) -> Transformation {
    numbers(wire).step("file", csv(path))
}

#[track_caller]
fn assert_complete(path: &Path) {
    let expected: String = (1..=ROWS).map(|n| format!("{n}\n")).collect();
    assert!(fs::read_to_string(path).unwrap() == format!("n\n{expected}"));
    assert_eq!(staged(path.parent().unwrap()), [""; 0].map(PathBuf::from));
}

#[tokio::test(start_paused = true)]
async fn a_file_is_cut_back_to_its_checkpoint_and_goes_on() {
    for mode in EXACTLY_ONCE {
        let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
        let path = folder.path().join("out.csv");
        fs::write(&path, "old").unwrap();
        for wire in [Tripwire::after(500), Tripwire::after(500)] {
            crash(writing(&path, &wire), &wire, on_demand(&storage, mode)).await;
            let [file] = staged(folder.path()).try_into().unwrap();
            fs::write(&file, fs::read_to_string(&file).unwrap() + "half a ro").unwrap();
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        let again = writing(&path, &Tripwire::none()).checkpoints(on_demand(&storage, mode));
        again.run().await.unwrap();
        assert_complete(&path);
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_has_appeared_early_can_still_be_resumed() {
    let (folder, storage, wire) = (tempfile::tempdir().unwrap(), in_memory(), Tripwire::after(500));
    let path = folder.path().join("out.csv");
    let early = |wire: &Tripwire, dies| {
        let file = csv(&path).file(FileOptions::new().early());
        dying_at_the_end(numbers(wire), dies).step("file", file)
    };
    crash(early(&wire, false), &wire, on_demand(&storage, Aligned)).await;
    assert!(!path.exists());
    let again = |dies| early(&Tripwire::none(), dies).checkpoints(on_demand(&storage, Aligned));
    again(true).run().await.unwrap_err();
    assert!(path.exists());
    again(false).run().await.unwrap();
    assert_complete(&path);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_staged_file_or_other_options_are_refused() {
    let (folder, storage, wire) = (tempfile::tempdir().unwrap(), in_memory(), Tripwire::after(500));
    let path = folder.path().join("out.csv");
    crash(writing(&path, &wire), &wire, on_demand(&storage, Aligned)).await;
    let resume = async |step: WriteCsv| {
        let again = numbers(&Tripwire::none()).step("file", step);
        again.checkpoints(on_demand(&storage, Aligned)).run().await
    };
    for other in [csv(&path).crlf(), csv(&folder.path().join("other.csv"))] {
        assert!(resume(other).await.unwrap_err().message().contains("its state in checkpoint"));
    }
    let [file] = staged(folder.path()).try_into().unwrap();
    let text = fs::read_to_string(&file).unwrap();
    let changed = text.replace('4', "5");
    for (content, words) in
        [(Some("n\n"), "shorter"), (Some(&changed), "changed"), (None, "missing")]
    {
        content.map_or_else(|| fs::remove_file(&file), |it| fs::write(&file, it)).unwrap();
        let error = resume(csv(&path)).await.unwrap_err().to_string();
        assert!(
            error.contains(words) && error.contains(&*file.file_name().unwrap().to_string_lossy()),
            "{error}"
        );
    }
    fs::write(&file, text).unwrap();
    resume(csv(&path)).await.unwrap();
    assert_complete(&path);
}

#[tokio::test]
async fn a_crash_on_either_side_of_the_rename_resumes_to_success() {
    for is_renamed in [false, true] {
        let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
        let path = folder.path().join("out.csv");
        let build = |dies| match is_renamed {
            true => dying_at_the_end(writing(&path, &Tripwire::none()), dies),
            false => dying_at_the_end(numbers(&Tripwire::none()), dies).step("file", csv(&path)),
        };
        for _ in 0..2 {
            build(true).checkpoints(on_demand(&storage, Aligned)).run().await.unwrap_err();
            assert_eq!(path.exists(), is_renamed);
        }
        build(false).checkpoints(on_demand(&storage, Aligned)).run().await.unwrap();
        assert_complete(&path);
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_removes_its_own_leftovers_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    let checkpoints = |name| on_demand(&folder.path().join(name).into(), Aligned);
    for name in ["ours", "theirs"] {
        let wire = Tripwire::after(500);
        crash(writing(&path, &wire), &wire, checkpoints(name)).await;
    }
    let whole = || writing(&path, &Tripwire::none());
    whole().checkpoints(checkpoints("ours").fresh()).run().await.unwrap();
    assert_eq!(staged(folder.path()).len(), 1);
    whole().checkpoints(checkpoints("theirs")).run().await.unwrap();
    assert_complete(&path);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_another_step_refuses_leaves_the_staged_files_alone() {
    struct Refuses;

    impl Step for Refuses {
        async fn init(&mut self, _: &mut Context) -> Result<()> {
            Err(Error::new("refused"))
        }

        async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> {
            Ok(Flow::Done)
        }
    }

    let (folder, storage, wire) = (tempfile::tempdir().unwrap(), in_memory(), Tripwire::after(500));
    let (path, checkpoints) = (folder.path().join("out.csv"), || on_demand(&storage, Aligned));
    crash(dying_at_the_end(writing(&path, &wire), false), &wire, checkpoints()).await;
    let [file] = staged(folder.path()).try_into().unwrap();
    let text = fs::read_to_string(&file).unwrap() + "rows of a later checkpoint";
    fs::write(&file, &text).unwrap();
    for checkpoints in [checkpoints(), checkpoints().fresh()] {
        let job = writing(&path, &Tripwire::none()).step("dies", custom(|| Refuses).resumable());
        assert_eq!(job.checkpoints(checkpoints).run().await.unwrap_err().message(), "refused");
        assert_eq!(staged(folder.path()), std::slice::from_ref(&file));
        assert!(fs::read_to_string(&file).unwrap() == text);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_device_needs_at_least_once_checkpoints() {
    let device = |mode| {
        writing(Path::new("/dev/null"), &Tripwire::none())
            .checkpoints(on_demand(&in_memory(), mode))
    };
    assert!(device(Aligned).run().await.unwrap_err().message().contains("cannot be taken back"));
    device(AtLeastOnce).run().await.unwrap();
}
