//! A real model on a real server. docs/llm.md says how to run this.

use std::env;

use serde_json::json;
use taskhold::model::{Task, TaskState};

use super::{assert_says, config, serve};
use crate::support::{
    Client, Database,
    inspect::{assembled, opening, text},
    message,
};

#[tokio::test]
#[ignore = "needs a model: set TASKHOLD_TEST_LLM_URL to its base URL"]
async fn a_real_model_holds_a_streamed_conversation() {
    let url = env::var("TASKHOLD_TEST_LLM_URL").expect("set TASKHOLD_TEST_LLM_URL");
    let model = env::var("TASKHOLD_TEST_LLM_MODEL").unwrap_or_else(|_| "default".into());
    let settings = "instructions = 'You are a helpful assistant.'
        parameters = { temperature = 0, max_tokens = 40 }";
    let database = Database::new().await;
    let server = serve(&database, &(config(&url, &model) + settings)).await;

    let first = turn(&server.client(), "Hello! My dog is called Biscuit.").await;
    let second = turn(&server.client(), "What is my dog called?").await;
    assert_says(&text(&second, "answer"), "Biscuit");
    let prompt_tokens = |task: &Task| task.metadata["usage"]["promptTokens"].as_u64().unwrap();
    assert!(prompt_tokens(&second) > prompt_tokens(&first));
}

async fn turn(client: &Client, request: &str) -> Task {
    let mut message = message(request);
    message["contextId"] = "pets".into();
    let params = json!({ "message": message });
    let mut events = client.stream("SendStreamingMessage", params).await.unwrap();
    let id = opening(&mut events).await.id;
    let items = events.rest().await;

    let task = client.get(&id).await.unwrap();
    assert_eq!(task.status.state, TaskState::Completed, "{task:#?}");
    let answer = text(&task, "answer");
    let chunks = items.iter().filter_map(|item| item.get("artifactUpdate")).count();
    println!("> {request}\n{answer}\n({chunks} chunks, {})", task.metadata["usage"]);
    assert!(chunks > 2, "the answer should come in pieces");
    assert_eq!(assembled(&items, "answer"), answer);
    task
}
