//! Wrong endpoints, bad replies, and where a client's secrets may and may not go.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    body::Body,
    http::StatusCode,
    response::{Html, IntoResponse, Redirect},
};
use futures_util::stream;
use serde_json::json;
use taskhold::{
    Message,
    client::{self, Error, Reason, Reply},
};
use tokio::net::TcpSocket;

use super::{builder, connect};
use crate::support::peer::{Peer, completed, error, event_stream, events, result, task};

const SECRET: &str = "hunter2-hunter2";

fn keyed(url: &str) -> client::Builder {
    builder(url).header("X-Key", format!("Token {SECRET}"))
}

async fn send(settings: client::Builder) -> client::Result<Reply> {
    settings.connect().await?.stream(Message::user("go")).await?.finish().await
}

fn keys_seen(peer: &Peer) -> Vec<bool> {
    peer.seen().iter().map(|seen| seen.headers.contains_key("x-key")).collect()
}

#[track_caller]
fn assert_says(error: &Error, cause: &str) {
    let shown = format!("{error} {error:?}");
    assert!(shown.contains(cause) && !shown.contains(SECRET), "{shown}");
}

#[tokio::test]
async fn an_unreachable_agent_is_named_by_its_origin_alone() {
    // Bound and not listening, so the port is ours and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let url = format!("http://me:{SECRET}@{address}/{SECRET}?key={SECRET}");
    assert_says(&send(keyed(&url)).await.unwrap_err(), &format!("Cannot reach http://{address}: "));
}

#[tokio::test]
async fn a_bad_setting_is_refused_before_anything_is_sent() {
    let peer = Peer::minimal("done").await;
    for (settings, cause) in [
        (builder(SECRET), "must start with http://"),
        (builder(&peer.url).trust(SECRET), "A trusted origin"),
        (builder(&peer.url).header(format!("X-Key: {SECRET}"), ""), "A header's name"),
        (builder(&peer.url).header("X-Key", format!("{SECRET}\nmore")), "X-Key holds a line break"),
    ] {
        assert_says(&settings.check().unwrap_err(), cause);
        assert_says(&send(settings).await.unwrap_err(), cause);
    }
    assert_eq!(peer.seen().len(), 0);
}

#[tokio::test]
async fn a_wrong_endpoint_or_a_malformed_reply_is_named_as_that() {
    let no_state = json!({ "id": "t1", "status": { "state": "dozing" } });
    let no_id = json!({ "status": { "state": "working" } });
    for (peer, cause) in [
        (Peer::raw(|_| Some(StatusCode::NOT_FOUND.into_response())).await, "has no agent card"),
        (Peer::raw(|_| Some(Html("<p>Hi").into_response())).await, "it is not JSON"),
        (Peer::raw(|_| Some(Json([1]).into_response())).await, "it is not an agent card"),
        (Peer::raw(|_| Some(Redirect::to("/").into_response())).await, "again and again"),
        (Peer::new(|_| Some(Json([1]).into_response())).await, "not a JSON-RPC response"),
        (Peer::new(|_| Some(StatusCode::IM_A_TEAPOT.into_response())).await, "(HTTP 418)"),
        (Peer::new(|_| result(json!("fine"))).await, "neither a task nor a message"),
        (Peer::new(move |_| result(no_state.clone())).await, "status.state: expected a task state"),
        (Peer::new(move |_| result(no_id.clone())).await, "has no id"),
        (Peer::streaming("1.0", |_| event_stream("data: {\n\n")).await, "an event is not JSON"),
    ] {
        assert_says(&send(keyed(&peer.url)).await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn a_refusal_repeats_no_header_and_no_control_character() {
    let peer = Peer::new(|_| error(-32000, &format!("Bad key\u{1b}{SECRET}"))).await;
    let refused = send(keyed(&peer.url)).await.unwrap_err();
    assert_eq!(refused.to_string(), "Bad key [hidden] (JSON-RPC error -32000)");
}

#[tokio::test]
async fn a_reply_an_event_and_a_whole_stream_each_have_a_size_limit() {
    let endless =
        |text: &str| Body::from_stream(stream::repeat(Ok::<_, Infallible>(text.repeat(999))));
    let chunk =
        json!({ "taskId": "t1", "append": true, "artifact": { "parts": [{ "text": "a" }] } });
    for (peer, expected) in [
        (Peer::new(move |_| Some(endless("[").into_response())).await, 1000),
        (Peer::streaming("1.0", move |_| event_stream(endless("data"))).await, 1000),
        (Peer::streaming("1.0", move |_| event_stream(endless("data: 1\n"))).await, 1000),
        (Peer::streaming("1.0", move |_| events(vec![chunk.clone(); 100])).await, 4000),
    ] {
        let error = send(builder(&peer.url).max_reply_bytes(1000)).await.unwrap_err();
        assert_eq!(error, Error::TooLarge { origin: peer.url.clone(), limit: expected });
    }
}

#[tokio::test]
async fn a_reply_that_never_comes_times_out() {
    let brief = Duration::from_millis(50);
    let (no_card, no_reply) = (Peer::raw(|_| None).await, Peer::new(|_| None).await);
    for settings in
        [builder(&no_card.url).timeout(brief), builder(&no_reply.url).send_timeout(brief)]
    {
        assert_says(&send(settings).await.unwrap_err(), "did not answer within 50ms");
    }
}

#[tokio::test]
async fn a_stream_gives_up_on_an_agent_that_stays_away() {
    let peer = Peer::new(|seen| match seen.method.as_str() {
        "message/send" => result(task("working")),
        _ => Some(StatusCode::BAD_GATEWAY.into_response()),
    });
    let peer = peer.await;
    let error = send(builder(&peer.url).reconnect_for(Duration::from_millis(250))).await;
    assert_eq!(error.unwrap_err().reason(), Some(Reason::Unavailable));
    assert!(peer.calls("tasks/get").len() > 1);
}

async fn failing_once(status: StatusCode) -> Peer {
    Peer::new(move |seen| match seen.earlier {
        0 => Some(status.into_response()),
        _ => result(completed("done")),
    })
    .await
}

#[tokio::test]
async fn a_message_that_may_have_arrived_is_sent_again_only_if_asked_and_with_its_id() {
    let peer = failing_once(StatusCode::BAD_GATEWAY).await;
    assert!(send(builder(&peer.url)).await.unwrap_err().may_have_arrived());
    assert_eq!(peer.methods().len(), 1);

    let peer = failing_once(StatusCode::BAD_GATEWAY).await;
    assert_eq!(send(builder(&peer.url).resend(true)).await.unwrap().text(), "done");
    let sends = peer.calls("message/send");
    assert_eq!(sends[0].params, sends[1].params);
}

#[tokio::test]
async fn a_message_that_was_turned_away_for_now_is_sent_again() {
    let peer = failing_once(StatusCode::TOO_MANY_REQUESTS).await;
    assert_eq!(connect(&peer.url).await.send(Message::user("go")).await.unwrap().text(), "done");
}

#[tokio::test]
async fn headers_go_to_another_origin_on_the_card_only_if_it_is_trusted() {
    let other = Peer::new(|seen| match seen.headers.contains_key("x-key") {
        true => result(completed("done")),
        false => Some(StatusCode::UNAUTHORIZED.into_response()),
    });
    let other = other.await;
    let home = Peer::with_card(json!({ "url": other.url }), |_| None).await;

    let refused = send(keyed(&home.url)).await.unwrap_err();
    assert_says(&refused, &format!("no headers were sent to {}", other.url));
    send(keyed(&home.url).trust(&other.url)).await.unwrap();
    assert_eq!((keys_seen(&home), keys_seen(&other)), (vec![true, true], vec![false, true]));
}

#[tokio::test]
async fn headers_do_not_follow_a_redirect_to_another_origin() {
    let other = Peer::minimal("done").await;
    let target = other.url.clone();
    let redirect =
        move |path: &str| Some(Redirect::temporary(&format!("{target}{path}")).into_response());

    let elsewhere = redirect.clone();
    let moved_card = Peer::raw(move |seen| elsewhere(&seen.path)).await;
    send(keyed(&moved_card.url)).await.unwrap();
    assert_eq!(keys_seen(&other), [false, false]);

    let moved_calls = Peer::new(move |_| redirect("/")).await;
    assert_says(&send(keyed(&moved_calls.url)).await.unwrap_err(), "which is not followed");
    assert_eq!(other.seen().len(), 2);
}

#[tokio::test]
async fn a_redirect_within_the_origin_keeps_the_call_and_its_headers() {
    let peer = Peer::new(|seen| match seen.path.as_str() {
        "/" => Some(Redirect::temporary("/rpc").into_response()),
        _ => result(completed("done")),
    });
    let peer = peer.await;
    assert_eq!(send(keyed(&peer.url)).await.unwrap().text(), "done");
    assert_eq!(keys_seen(&peer), [true; 3]);
}
