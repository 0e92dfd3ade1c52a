//! Types the commands of docs/tutorial.md into one shell, and expects the output that it shows.
//!
//! An id or a token on the page stands for any other, but for the same one each time. So the page
//! itself says that the steps from before the kill did not run again.

use std::{collections::HashMap, env, net::TcpListener, path::Path};

use nix::sys::signal::killpg;

use super::*;

const PAGE: &str = include_str!("../../../docs/tutorial.md");
const PAGES_ADDRESS: &str = "127.0.0.1:8080";
/// On the page, stands for the rest of a command's output.
const AND_SO_ON: &str = "…";
/// Follows each command's output.
const DONE: &str = "the command exited with";

#[tokio::test]
async fn the_tutorial_goes_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let page = PAGE.replace(PAGES_ADDRESS, &address);
    let commands = commands(&page);
    assert!(commands.iter().any(|(command, _)| command.starts_with("kill -9")));

    let mut shell = Shell::open(folder.path(), &address).await;
    let mut ids = HashMap::new();
    for (command, shown) in commands {
        let mut printed = match command.ends_with('&') {
            true => shell.start(command, shown.len()).await,
            false => shell.run(command).await,
        };
        if shown.last() == Some(&AND_SO_ON) {
            printed.truncate(shown.len() - 1);
            printed.push(AND_SO_ON.into());
        }
        assert!(
            shown.len() == printed.len()
                && shown.iter().zip(&printed).all(|(shown, line)| agree(shown, line, &mut ids)),
            "`{command}` printed {printed:#?}, where the page shows {shown:#?}"
        );
    }
}

/// Each command in the page's `console` blocks, with the lines after it that are not blank.
fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = page.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    (blocks.flat_map(|block| block.split("\n$ ").skip(1)))
        .map(|exchange| {
            let mut lines = exchange.lines().filter(|line| !line.is_empty());
            (lines.next().unwrap(), lines.collect())
        })
        .collect()
}

fn agree<'a>(shown: &'a str, printed: &str, ids: &mut HashMap<&'a str, String>) -> bool {
    let is_id =
        |word: &str| word.len() >= 16 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let is_age = |word: &str| humantime::parse_duration(word).is_ok() && word != "0";
    let (shown, printed) = (shown.split_whitespace(), printed.split_whitespace());
    shown.clone().count() == printed.clone().count()
        && shown.zip(printed).all(|(shown, printed)| match shown {
            id if is_id(id) => ids.entry(id).or_insert_with(|| printed.into()) == printed,
            age if is_age(age) => is_age(printed),
            word => word == printed,
        })
}

/// A bash whose two outputs come as one, as at a terminal. Dropping it ends all that it started.
struct Shell(Running);

impl Shell {
    async fn open(folder: &Path, address: &str) -> Self {
        let binaries = Path::new(env!("CARGO_BIN_EXE_taskhold")).parent().unwrap();
        let mut bash = Command::new("bash");
        bash.env_clear()
            .env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap()))
            .env("TASKHOLD_LISTEN", address)
            .env("TASKHOLD_URL", format!("http://{address}"))
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        let mut shell = Self(Running::start(&mut bash));
        shell.enter("exec 2>&1").await;
        shell
    }

    /// Runs a command, which must succeed, and returns what it printed.
    async fn run(&mut self, command: &str) -> Vec<String> {
        self.enter(&format!("{command}\necho {DONE} $?")).await;
        let mut printed = Vec::new();
        loop {
            let line = self.line().await;
            if let Some(status) = line.strip_prefix(DONE) {
                assert_eq!(status.trim(), "0", "`{command}` failed: {printed:#?}");
                return printed;
            }
            printed.push(line);
        }
    }

    /// Starts a command in the background and, as a reader would, waits for its first lines.
    async fn start(&mut self, command: &str, lines: usize) -> Vec<String> {
        self.enter(command).await;
        let mut printed = Vec::new();
        while printed.len() < lines {
            printed.push(self.line().await);
        }
        printed
    }

    async fn enter(&mut self, command: &str) {
        let stdin = self.0.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{command}\n").as_bytes()).await.unwrap();
    }

    /// The next line that is neither blank nor the shell's own report of a job that was killed.
    async fn line(&mut self) -> String {
        loop {
            let line = self.0.line().await;
            if !line.trim().is_empty() && !line.contains(" Killed") {
                return line;
            }
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        _ = killpg(Pid::from_raw(self.0.child.id().unwrap() as i32), Signal::SIGKILL);
    }
}
