//! Runs the commands of each page in order, in one shell.

use crate::folder::{Folder, ensure};
use crate::pages::{self, Block, Tried};
use crate::shell::Shell;
use crate::yaml::needs_a_server;

/// The server's default. The test's own server takes a port that is free.
const ADDRESS: &str = "127.0.0.1:7268";

/// They build or install, which is not for a test to do.
const SKIPPED: [&str; 3] =
    ["cargo test", "cargo install --path .", "pip install pyspark pandas pyarrow"];

struct Session {
    page: String,
    shell: Shell,
    /// Where the latest server listens.
    address: Option<String>,
    folder: Folder,
}

#[test]
fn each_block_of_commands_runs() {
    let inputs = Folder::with_inputs();
    let mut last = None::<Session>;
    pages::try_each(&pages::blocks_of("sh"), |block| {
        last.take_if(|it| it.page != block.page);
        let new = || {
            let folder = inputs.copy();
            Session { page: block.page.clone(), shell: Shell::new(&folder), address: None, folder }
        };
        last.get_or_insert_with(new).attempt(block)
    });
}

impl Session {
    /// A block counts as its least tried command.
    fn attempt(&mut self, block: &Block) -> Result<Tried, String> {
        let (mut least, mut said) = (Tried::Run, String::new());
        for line in block.text.replace("\\\n", "").lines() {
            let command = line.split(" # ").next().unwrap_or(line).trim();
            let (tried, output) = self.command(command)?;
            println!("  {tried:?}: {command}");
            least = least.max(tried);
            said += &output;
        }
        // Lines of the log may come between those that the page shows.
        let mut lines = said.lines();
        let mut expected = block.output.iter().flat_map(|it| it.lines());
        ensure(expected.all(|line| lines.any(|it| it == line)), format!("it printed:\n{said}"))
            .map(|()| least)
    }

    fn command(&mut self, command: &str) -> Result<(Tried, String), String> {
        let words = Vec::from_iter(command.split_whitespace());
        let said = match words[..] {
            _ if SKIPPED.contains(&command) => return Ok((Tried::Skipped, String::new())),
            ["cargo", "run", "--no-default-features", "--features", "cli", "--", ..] => {
                return self.command(&format!("samovar {}", words[6..].join(" ")));
            }
            ["samovar", "run", file, ..] if words.contains(&"--spark") => {
                return self.check(command, &format!("graph {file} --spark"));
            }
            ["samovar", "run", file, ..] if needs_a_server(&self.definition(file)?) => {
                let shard = words.iter().skip_while(|it| **it != "--shard").take(2);
                let shard = Vec::from_iter(shard.copied()).join(" ");
                return self.check(command, &format!("check --offline {file} {shard}"));
            }
            _ if command.replace(&format!("http://{ADDRESS}"), "").contains("://") => {
                return Err(format!("`{command}` names a server"));
            }
            ["samovar", "serve", ..] => self.serve(command)?,
            ["samovar", "run" | "pan" | "kitchen", ..] => {
                let said = self.shell.run(command)?;
                ensure(has_moved_rows(&said), format!("`{command}` moved no row:\n{said}"))?;
                said
            }
            ["samovar", ..] => {
                let said = self.shell.run(command)?;
                ensure(!said.trim().is_empty(), format!("`{command}` said nothing"))?;
                said
            }
            ["export" | "api()" | "api", ..] => return self.request(command),
            ["cp" | "eval" | "for" | "sed", ..] => self.shell.run(command)?,
            _ => return Err(format!("the test does not know how to try `{command}`")),
        };
        Ok((Tried::Run, said))
    }

    /// The text of a file. One that the inputs lack is the page's own YAML.
    fn definition(&self, file: &str) -> Result<String, String> {
        if !self.folder.path(file).exists() {
            let own = pages::blocks_in(&self.page).into_iter().find(|it| it.language == "yaml");
            self.folder.write(file, &own.ok_or(format!("there is no {file}"))?.text);
        }
        Ok(self.folder.read(file))
    }

    /// Parses the arguments of a command, and has another load its file.
    fn check(&mut self, command: &str, loading: &str) -> Result<(Tried, String), String> {
        self.shell.run(&format!("{command} --help"))?;
        Ok((Tried::Checked, self.folder.samovar(loading)?))
    }

    fn serve(&mut self, command: &str) -> Result<String, String> {
        let command = format!("{} --listen 127.0.0.1:0", command.trim_end_matches('&'));
        let said = self.shell.start(&command);
        let address = said.split('/').find(|it| it.starts_with("127.0.0.1:")).ok_or(&said)?;
        self.address = Some(address.trim().to_owned());
        Ok(said)
    }

    /// A part of a talk with the server, which takes programs that a machine may lack.
    fn request(&mut self, command: &str) -> Result<(Tried, String), String> {
        if self.shell.run("command -v curl && command -v openssl || echo none")?.contains("none\n")
        {
            return Ok((Tried::Skipped, String::new()));
        }
        let address = self.address.as_deref().ok_or("no server has been started")?;
        let said = self.shell.run(&command.replace(ADDRESS, address))?;
        let is_answered = said.contains(r#""id":"#) && !said.contains(r#""error":""#);
        ensure(is_answered || !command.starts_with("api "), &said)?;
        Ok((Tried::Run, said))
    }
}

/// Whether a summary has a step or an entry with some `output`. Columns are counted from the right,
/// since names have spaces.
fn has_moved_rows(said: &str) -> bool {
    let mut lines = said.lines().map(|line| Vec::from_iter(line.split_whitespace().rev()));
    let heading = lines
        .find(|words| words.contains(&"input") && words.contains(&"output"))
        .unwrap_or_default();
    let Some(column) = heading.iter().position(|it| *it == "output") else { return false };
    lines.any(|words| words.get(column).and_then(|it| it.parse::<u64>().ok()) > Some(0))
}
