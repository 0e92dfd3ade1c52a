//! `SendMessage` over gRPC, with as much of A2A 1.0's protobuf as the check needs.

use anyhow::{Context, Result, ensure};
use bytes::BufMut;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HeaderValue, TE};
use hyper::{Request, Uri};
use prost::Message as _;

use super::{Client, random_id};
use crate::wait::patiently;

const SEND_MESSAGE: &str = "/lf.a2a.v1.A2AService/SendMessage";
const ROLE_USER: i32 = 1;
const TASK_STATE_COMPLETED: i32 = 3;
/// A message follows a byte that says whether it is compressed, and four that hold its length.
const PREFIX: usize = 5;

impl Client {
    pub(super) async fn echo_over_grpc(&mut self, text: &str) -> Result<String> {
        let parts = vec![Part { text: text.to_owned() }];
        let message = Some(Message { message_id: random_id(), role: ROLE_USER, parts });
        let send = SendMessageRequest { message };
        let mut body = Vec::with_capacity(PREFIX + send.encoded_len());
        body.put_u8(0);
        body.put_u32(send.encoded_len().try_into()?);
        send.encode(&mut body)?;

        let url = Uri::builder().scheme("http").authority(self.host.as_bytes());
        let request = Request::post(url.path_and_query(SEND_MESSAGE).build()?)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
            .header(TE, HeaderValue::from_static("trailers"))
            .body(Full::from(body))?;
        let (head, body) = patiently("a reply", async {
            let (head, body) = self.sender.send(request).await?.into_parts();
            Ok((head, body.collect().await?))
        })
        .await?;
        // A refusal has no body, and then its status is among the headers.
        let status = body.trailers().unwrap_or(&head.headers);
        ensure!(status.get("grpc-status").is_some_and(|code| code == "0"), "gRPC gave {status:?}");

        let body = body.to_bytes();
        let reply = SendMessageResponse::decode(body.get(PREFIX..).context("an empty reply")?)?;
        let task = reply.task.context("the reply has no task")?;
        let state = task.status.unwrap_or_default().state;
        ensure!(state == TASK_STATE_COMPLETED, "a task is in the state numbered {state}");
        let parts = task.artifacts.into_iter().flat_map(|artifact| artifact.parts);
        Ok(parts.map(|part| part.text).collect())
    }
}

#[derive(prost::Message)]
struct SendMessageRequest {
    #[prost(message, optional, tag = "2")]
    message: Option<Message>,
}

#[derive(prost::Message)]
struct Message {
    #[prost(string, tag = "1")]
    message_id: String,
    #[prost(int32, tag = "4")]
    role: i32,
    #[prost(message, repeated, tag = "5")]
    parts: Vec<Part>,
}

#[derive(prost::Message)]
struct Part {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(prost::Message)]
struct SendMessageResponse {
    #[prost(message, optional, tag = "1")]
    task: Option<Task>,
}

#[derive(prost::Message)]
struct Task {
    #[prost(message, optional, tag = "3")]
    status: Option<Status>,
    #[prost(message, repeated, tag = "4")]
    artifacts: Vec<Artifact>,
}

#[derive(prost::Message)]
struct Status {
    #[prost(int32, tag = "1")]
    state: i32,
}

#[derive(prost::Message)]
struct Artifact {
    #[prost(message, repeated, tag = "4")]
    parts: Vec<Part>,
}
