//! The Rust agent for the scenarios that every SDK must pass. It runs the program in its message.
//!
//! ```text
//! cargo run --example scenarios sqlite://tasks.db 127.0.0.1:8080
//! ```
//!
//! `tests/scenarios/README.md` describes the instructions.

use std::{env, fs::File, io::Write, net::SocketAddr, path::Path, time::Duration};

use futures_util::future::{BoxFuture, select_all, try_join_all};
use serde::Deserialize;
use serde_json::Value;
use taskhold::{
    Agent, Artifact, Server, Step, TaskContext, Tenant, Wait,
    agent::{CanceledTask, Conversation, Error, ErrorKind, Hosted, Result},
    model::TaskId,
};

type Program = Vec<Instruction>;
type Words = Vec<String>;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Instruction {
    Say { text: String },
    Step(Call),
    Gate { name: String },
    Throw { kind: String, reason: String, attempts: Option<u32> },
    Try { body: Program },
    Ask(Call),
    RequireAuth(Call),
    Sleep(Call),
    WaitFor(Call),
    Child(Call),
    Emit(Output),
    Status { text: String },
    SetMetadata { key: String, value: Value },
    All { branches: Vec<Program> },
    Race { branches: Vec<Program> },
    GetState { key: String },
    SetState { key: String, value: Option<String> },
    Messages,
    Removed { name: String },
    Changed { before: Program, after: Program },
}

/// The fields of the instructions that are saved in the journal. Each reads those that apply to it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    name: String,
    was: Option<String>,
    added: bool,
    ms: Option<u64>,
    question: String,
    body: Program,
    input: Option<String>,
    retries: u32,
    at_most_once: bool,
    program: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    name: String,
    text: String,
    append: bool,
    last: bool,
}

impl Call {
    fn duration(&self) -> Option<Duration> {
        self.ms.map(Duration::from_millis)
    }

    fn as_step(&self) -> Step {
        let mut step = Step::new(self.name.as_str()).retries(self.retries);
        if let Some(was) = &self.was {
            step = step.was(was);
        }
        if let Some(input) = &self.input {
            step = step.input(input);
        }
        if let Some(timeout) = self.duration() {
            step = step.timeout(timeout);
        }
        if self.at_most_once {
            step = step.at_most_once();
        }
        if self.added { step.added() } else { step }
    }

    fn as_wait(&self) -> Wait {
        let mut wait = Wait::new(self.name.as_str());
        if let Some(was) = &self.was {
            wait = wait.was(was);
        }
        if self.added { wait.added() } else { wait }
    }
}

struct Interpreter;

impl Agent for Interpreter {
    async fn run(&self, task: TaskContext) -> Result<()> {
        let program: Program = serde_json::from_str(&task.message().text())?;
        let words = run(&task, &program, 0).await?;
        task.conclude(words.join(" "))
    }

    async fn on_cancel(&self, task: CanceledTask) -> Result<()> {
        let booked = task.results::<Words>("book")?.concat();
        note(task.id(), &format!("undo:{}", booked.join(",")))
    }
}

/// `attempt` is that of the step whose body this is, or 0 outside a step.
fn run<'a>(
    task: &'a TaskContext,
    program: &'a [Instruction],
    attempt: u32,
) -> BoxFuture<'a, Result<Words>> {
    Box::pin(async move {
        let mut words = Words::new();
        for instruction in program {
            let more = perform(task, instruction, attempt).await?;
            words.extend(more);
        }
        Ok(words)
    })
}

fn run_each<'a>(
    task: &'a TaskContext,
    branches: &'a [Program],
) -> Vec<BoxFuture<'a, Result<Words>>> {
    branches.iter().map(|branch| run(task, branch, 0)).collect()
}

async fn perform(task: &TaskContext, instruction: &Instruction, attempt: u32) -> Result<Words> {
    let mut words = Words::new();
    match instruction {
        Instruction::Say { text } => words.push(text.clone()),
        Instruction::Step(call) => words = step(task, call).await?,
        Instruction::Gate { name } => {
            while !has_file(task.id(), name) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Instruction::Throw { kind, reason, attempts } => {
            if attempt <= attempts.unwrap_or(u32::MAX) {
                return Err(error_of(kind, reason));
            }
        }
        Instruction::Try { body } => {
            let result = run(task, body, attempt).await;
            words = result.unwrap_or_else(|error| vec![format!("caught:{}", kind_of(&error))]);
        }
        Instruction::Ask(call) => words.push(ask(task, call).await?.unwrap_or_else(timeout)),
        Instruction::RequireAuth(call) => {
            words.push(task.require_auth(call.as_wait(), call.question.as_str()).await?.text());
        }
        Instruction::Sleep(call) => {
            task.sleep(call.as_wait(), call.duration().unwrap_or_default()).await?;
        }
        Instruction::WaitFor(call) => words.push(signal(task, call).await?.unwrap_or_else(timeout)),
        Instruction::Child(call) => words = child(task, call).await?,
        Instruction::Emit(output) => emit(task, output).await?,
        Instruction::Status { text } => task.status(text.as_str()).await?,
        Instruction::SetMetadata { key, value } => task.set_metadata(key, value.clone()).await?,
        Instruction::All { branches } => {
            words = try_join_all(run_each(task, branches)).await?.concat();
        }
        Instruction::Race { branches } => words = select_all(run_each(task, branches)).await.0?,
        Instruction::GetState { key } => {
            words.push(task.get_state::<String>(key).await?.unwrap_or_else(|| "unset".into()));
        }
        Instruction::SetState { key, value } => task.set_state(key, value.clone()).await?,
        Instruction::Messages => {
            let messages = task.messages().await?;
            words.extend(messages.iter().map(|message| message.text()));
        }
        Instruction::Removed { name } => task.removed(name),
        Instruction::Changed { before, after } => {
            let program = if has_file(task.id(), "deployed") { after } else { before };
            words = run(task, program, attempt).await?;
        }
    }
    Ok(words)
}

async fn step(task: &TaskContext, call: &Call) -> Result<Words> {
    task.step(call.as_step(), move |step| async move {
        note(task.id(), &format!("{} {}", call.name, step.idempotency_key()))?;
        let words = run(task, &call.body, step.attempt()).await?;
        Ok(if words.is_empty() { vec![call.name.clone()] } else { words })
    })
    .await
}

async fn ask(task: &TaskContext, call: &Call) -> Result<Option<String>> {
    let _turn = task.turn_to_ask().await;
    let question = call.question.as_str();
    let answer = match call.duration() {
        Some(limit) => task.ask_within(call.as_wait(), question, limit).await?,
        None => Some(task.ask(call.as_wait(), question).await?),
    };
    Ok(answer.map(|answer| answer.text()))
}

async fn signal(task: &TaskContext, call: &Call) -> Result<Option<String>> {
    match call.duration() {
        Some(limit) => task.wait_for_within::<String>(call.as_wait(), limit).await,
        None => task.wait_for::<String>(call.as_wait()).await.map(Some),
    }
}

async fn child(task: &TaskContext, call: &Call) -> Result<Words> {
    let child = task.start(call.as_wait(), "child", call.program.to_string()).await?;
    let mut words = run(task, &call.body, 0).await?;
    let done = child.result().await?;
    words.push(format!("{}:{}", format!("{:?}", done.state).to_lowercase(), done.text));
    Ok(words)
}

async fn emit(task: &TaskContext, output: &Output) -> Result<()> {
    let artifact = Artifact::text(output.name.as_str(), output.text.as_str());
    match (output.append, output.last) {
        (false, false) => task.emit(artifact).await,
        (false, true) => task.emit(artifact.last()).await,
        (true, false) => task.emit(artifact.appended()).await,
        (true, true) => task.emit(artifact.appended().last()).await,
    }
}

fn timeout() -> String {
    "timeout".into()
}

fn error_of(kind: &str, reason: &str) -> Error {
    match kind {
        "fail" => Error::fail(reason),
        "reject" => Error::reject(reason),
        "transient" => Error::transient(reason),
        _ => std::io::Error::other(reason.to_owned()).into(),
    }
}

fn kind_of(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Failed => "fail",
        ErrorKind::Rejected => "reject",
        ErrorKind::Transient => "transient",
        ErrorKind::TimedOut => "timed_out",
        ErrorKind::OutcomeUnknown => "outcome_unknown",
        _ => "other",
    }
}

fn has_file(id: &TaskId, ending: &str) -> bool {
    Path::new(&format!("{id}.{ending}")).exists()
}

fn note(id: &TaskId, line: &str) -> Result<()> {
    let mut notes = File::options().create(true).append(true).open(format!("{id}.notes"))?;
    Ok(notes.write_all(format!("{line}\n").as_bytes())?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = env::args().skip(1);
    let (Some(database), Some(address)) = (arguments.next(), arguments.next()) else {
        return Err("expected a database URL and an address to listen on".into());
    };
    let address: SocketAddr = address.parse()?;
    let agent = Hosted::from(Interpreter).conversation(Conversation::Queue).steering(true);
    let tenant = Tenant::new(Tenant::DEFAULT, agent).other_agent("child", Interpreter);
    Ok(Server::builder().tenant(tenant).database(database).listen(address).run().await?)
}
