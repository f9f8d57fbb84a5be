//! Child processes, which end when the future that waits for them is dropped.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::error::{Error, Result};

/// A longer line is cut into several.
const LONGEST_LINE: u64 = 1 << 20;

/// Runs `command` to its end, and gives its standard output and error to `output` and `errors`, line
/// by line and without the line ends. Returns its exit status, which after a signal is 128 and the
/// signal's number.
pub(crate) async fn run(
    mut command: Command,
    output: impl FnMut(&str) -> Result<()>,
    errors: impl FnMut(&str) -> Result<()>,
) -> Result<i32> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, mut group) = spawn(command)?;
    tokio::try_join!(lines(child.stdout.take(), output), lines(child.stderr.take(), errors))?;
    let status = child.wait().await?;
    // What it has left running on purpose may go on.
    group.0 = None;
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Ok(128 + signal);
    }
    Ok(status.code().unwrap_or(1))
}

/// Starts `command` in a group of its own, which a terminal's Ctrl-C does not reach.
pub(crate) fn spawn(mut command: Command) -> Result<(Child, Group)> {
    #[cfg(unix)]
    command.process_group(0);
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let child =
        command.kill_on_drop(true).spawn().map_err(|why| Error::io("run", &program, why))?;
    let group = Group(child.id());
    Ok((child, group))
}

pub(crate) async fn lines(
    from: Option<impl AsyncRead + Unpin>,
    mut take: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let Some(mut from) = from.map(BufReader::new) else { return Ok(()) };
    let mut line = Vec::new();
    while (&mut from).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
        take(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']))?;
        line.clear();
    }
    Ok(())
}

/// A process and those that it has started. Dropping it kills them.
pub(crate) struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(id) = self.0 {
            use nix::sys::signal::{Signal, killpg};
            _ = killpg(nix::unistd::Pid::from_raw(id as i32), Signal::SIGKILL);
        }
    }
}
