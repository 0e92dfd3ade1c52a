//! An agent that demonstrates each feature of the runtime. The text of a task's first message
//! chooses the feature.

use std::{
    env,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process,
    sync::LazyLock,
    time::Duration,
};

use taskhold_core::agent::{Agent, Error, Incoming, Result, TaskContext};
use taskhold_protocol::model::{AgentCard, Artifact, Message, Skill};

/// The agent that `taskhold serve` runs if no other is configured. Its card lists what it does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demo;

/// The environment variable that gives a plain [`Demo`] a file, as [`Demo::with_trail`] does.
const TRAIL: &str = "TASKHOLD_DEMO_TRAIL";

impl Demo {
    /// The demo agent, with an effect outside the database. Each time that a step of the `steps`
    /// skill starts its body, it appends the line `TASK PROCESS STEP TOKEN` to `file`. The file
    /// shows which bodies really ran before and after a crash. Setting `TASKHOLD_DEMO_TRAIL` to a
    /// file does the same.
    pub fn with_trail(file: impl Into<PathBuf>) -> impl Agent {
        WithTrail(file.into())
    }
}

struct WithTrail(PathBuf);

impl Agent for WithTrail {
    fn card(&self) -> AgentCard {
        Demo.card()
    }

    async fn reply(&self, incoming: Incoming<'_>) -> Result<Option<Message>> {
        Demo.reply(incoming).await
    }

    async fn run(&self, task: TaskContext) -> Result<()> {
        run_scenario(task, Some(&self.0)).await
    }
}

/// Each skill's id, description and example.
const SKILLS: [(&str, &str, &str); 12] = [
    ("echo", "Returns any other message's parts as an artifact.", "Hello"),
    ("stream", "`stream N [MS]` streams N chunks, MS milliseconds apart.", "stream 10 200"),
    ("steps", "`steps N MS` runs N durable steps of MS milliseconds each.", "steps 10 1000"),
    ("ask", "Asks for your name, and greets you.", "ask"),
    ("questions", "`questions N` asks N questions, one after another.", "questions 3"),
    (
        "steps-then-ask",
        "`steps N then ask` runs N silent steps, then asks for your name.",
        "steps 10 then ask",
    ),
    ("auth", "Waits in auth required until the next message.", "auth"),
    ("sleep", "`sleep S` sleeps S seconds on a durable timer.", "sleep 30"),
    ("reply", "Answers with a direct message, and creates no task.", "reply"),
    ("fail", "Fails.", "fail"),
    ("reject", "Rejects the task.", "reject"),
    ("panic", "Panics, which fails this task and no other.", "panic"),
];

enum Scenario {
    Stream { chunks: u64, pause: Duration },
    Steps { count: u64, each: Duration },
    Ask { after_steps: u64 },
    Questions(u64),
    Auth,
    Sleep(Duration),
    Reply,
    Fail,
    Reject,
    Panic,
}

impl Scenario {
    fn parse(message: &Message) -> Option<Self> {
        let text = message.text();
        let millis = |word: &str| word.parse().ok().map(Duration::from_millis);
        Some(match text.split_whitespace().take(5).collect::<Vec<_>>()[..] {
            ["stream", n] => Self::Stream { chunks: n.parse().ok()?, pause: Duration::ZERO },
            ["stream", n, ms] => Self::Stream { chunks: n.parse().ok()?, pause: millis(ms)? },
            ["steps", n, ms] => Self::Steps { count: n.parse().ok()?, each: millis(ms)? },
            ["ask"] => Self::Ask { after_steps: 0 },
            ["steps", n, "then", "ask"] => Self::Ask { after_steps: n.parse().ok()? },
            ["questions", n] => Self::Questions(n.parse().ok()?),
            ["auth"] => Self::Auth,
            ["sleep", s] => Self::Sleep(Duration::try_from_secs_f64(s.parse().ok()?).ok()?),
            ["reply"] => Self::Reply,
            ["fail"] => Self::Fail,
            ["reject"] => Self::Reject,
            ["panic"] => Self::Panic,
            _ => return None,
        })
    }
}

impl Agent for Demo {
    fn card(&self) -> AgentCard {
        let card = AgentCard::new("demo", "Shows what a durable A2A runtime can do.");
        SKILLS
            .into_iter()
            .fold(card.version(env!("CARGO_PKG_VERSION")), |card, (id, what, example)| {
                card.skill(Skill::new(id, what).example(example))
            })
    }

    async fn reply(&self, incoming: Incoming<'_>) -> Result<Option<Message>> {
        let wanted = matches!(Scenario::parse(incoming.message), Some(Scenario::Reply));
        Ok(wanted.then(|| Message::agent("This is a direct reply. No task was created.")))
    }

    async fn run(&self, task: TaskContext) -> Result<()> {
        static FILE: LazyLock<Option<PathBuf>> =
            LazyLock::new(|| env::var_os(TRAIL).map(PathBuf::from));
        run_scenario(task, FILE.as_deref()).await
    }
}

async fn run_scenario(task: TaskContext, trail: Option<&Path>) -> Result<()> {
    match Scenario::parse(task.message()) {
        Some(Scenario::Stream { chunks, pause }) => stream(&task, chunks, pause).await,
        Some(Scenario::Steps { count, each }) => steps(&task, count, each, trail).await,
        Some(Scenario::Ask { after_steps }) => {
            for index in 0..after_steps {
                task.step("count", |_| async move { Ok(index) }).await?;
            }
            let name = task.ask("name", "What is your name?").await?.text();
            task.emit(Artifact::text("greeting", format!("Hello, {name}")).last()).await
        }
        Some(Scenario::Questions(count)) => {
            for number in 1..=count {
                task.ask("question", format!("Question {number} of {count}?")).await?;
            }
            Ok(())
        }
        Some(Scenario::Auth) => {
            task.require_auth("sign in", "Sign in, then send any message.").await.map(drop)
        }
        Some(Scenario::Sleep(duration)) => task.sleep("sleep", duration).await,
        Some(Scenario::Fail) => Err(Error::fail("This task failed, as asked.")),
        Some(Scenario::Reject) => Err(Error::reject("This task was rejected, as asked.")),
        Some(Scenario::Panic) => panic!("the demo agent was asked to panic"),
        Some(Scenario::Reply) | None => {
            task.emit(Artifact::new("echo", task.message().parts.clone()).last()).await
        }
    }
}

async fn stream(task: &TaskContext, chunks: u64, pause: Duration) -> Result<()> {
    task.step("stream", |step| async move {
        for index in 0..chunks {
            if index > 0 {
                wait(pause).await;
            }
            let chunk = Artifact::text("stream", format!("{index:019}\n")).appended();
            step.emit(if index + 1 == chunks { chunk.last() } else { chunk }).await?;
        }
        Ok(())
    })
    .await
}

async fn steps(task: &TaskContext, count: u64, each: Duration, trail: Option<&Path>) -> Result<()> {
    let mut tokens = Vec::new();
    for index in 0..count {
        let draw = |_| async move {
            let token = format!("{:016x}", fastrand::u64(..));
            if let Some(trail) = trail {
                append(trail, &format!("{} {} {index} {token}\n", task.id(), process::id()))?;
            }
            wait(each).await;
            Ok(token)
        };
        let token: String = task.step("draw a token", draw).await?;
        task.emit(Artifact::text("steps", format!("{index} {token}\n")).appended()).await?;
        tokens.push(token);
    }
    task.emit(Artifact::text("summary", tokens.join(" ")).last()).await
}

/// Appends the line in a single write, so that the lines of several processes do not mix.
fn append(file: &Path, line: &str) -> io::Result<()> {
    File::options().create(true).append(true).open(file)?.write_all(line.as_bytes())
}

/// Sleeps unless the duration is zero, because even a sleep of zero would last until the timer's
/// next millisecond.
async fn wait(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}
