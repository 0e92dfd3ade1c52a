//! gRPC's use of HTTP: one message in, and one or many out with a status after them.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::{Buf, BufMut, Bytes};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use prost::Message;
use taskhold_protocol::{
    headers,
    model::{Error, limits},
};
use tonic::{Status, metadata::GRPC_CONTENT_TYPE};

use crate::transport::Exchange;

/// The size of the prefix before each message: a flag that says whether it is compressed, and its
/// length.
pub(super) const PREFIX_BYTES: usize = 5;
/// Messages that are ready together leave in one write, up to about this size.
const WRITE_BYTES: usize = 64 << 10;

/// Reads a call's one message, and answers with what `handle` makes of it.
pub(super) async fn serve<F: Future<Output = Result<Response, Error>>>(
    exchange: Exchange<'_>,
    body: impl Future<Output = Result<Bytes, Error>>,
    handle: impl FnOnce(Bytes) -> F,
) -> Response {
    let is_sent_as = |media_type| headers::has_content_type(&exchange.head.headers, media_type);
    if !is_sent_as("application/grpc") && !is_sent_as("application/grpc+proto") {
        let status = Status::invalid_argument("Send the request as application/grpc");
        return (StatusCode::UNSUPPORTED_MEDIA_TYPE, status.into_http::<Body>()).into_response();
    }
    let result = async {
        let mut body = body.await?;
        match (body.try_get_u8(), body.try_get_u32()) {
            (Ok(0), Ok(length)) if length as usize == body.len() => handle(body).await,
            (Ok(1), Ok(_)) => Ok(no_compression()),
            _ => Err(Error::InvalidRequest("the body must be one gRPC message".into())),
        }
    };
    result.await.unwrap_or_else(|error| super::refuse(&error))
}

pub(super) fn parse<M: Message + Default>(message: Bytes) -> Result<M, Error> {
    M::decode(message).map_err(|error| {
        // Only data and metadata can nest without bound. prost gives up a few levels past our own
        // limit, and says why in its text alone.
        if error.to_string().contains("recursion limit") {
            limits::too_deep("data or metadata")
        } else {
            Error::InvalidRequest("the message is not this method's request".into())
        }
    })
}

pub(super) fn one(message: impl Message + 'static) -> Response {
    many(stream::iter([Ok(message)]))
}

/// Sends messages up to the first error, which becomes the call's status.
///
/// This does not use tonic's encoder, whose buffer stays as large as a stream's largest message.
pub(super) fn many<M: Message + 'static>(
    messages: impl Stream<Item = Result<M, Status>> + Send + 'static,
) -> Response {
    let ended = stream::iter([Err(Status::ok(""))]);
    let writes = stream::unfold(Some(Box::pin(messages.chain(ended))), |messages| async {
        let (mut messages, mut data) = (messages?, Vec::new());
        let mut next = messages.next().await;
        while let Some(Ok(message)) = &next {
            encode(message, &mut data);
            let has_space = data.len() < WRITE_BYTES;
            next = has_space.then(|| messages.next().now_or_never()).flatten().flatten();
        }
        let data = (!data.is_empty()).then(|| Frame::data(Bytes::from(data)));
        let last = next.and_then(Result::err).map(|status| trailers(&status));
        let rest = last.is_none().then_some(messages);
        Some((stream::iter([data, last].into_iter().flatten()), rest))
    });
    let body = StreamBody::new(writes.flatten().map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, GRPC_CONTENT_TYPE)], Body::new(body)).into_response()
}

fn encode(message: &impl Message, data: &mut Vec<u8>) {
    let length = message.encoded_len();
    data.reserve(PREFIX_BYTES + length);
    data.put_u8(0);
    data.put_u32(length.try_into().unwrap_or(u32::MAX));
    message.encode(data).expect("a vector takes any write");
}

fn trailers(status: &Status) -> Frame<Bytes> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).expect("a status is encoded to fit in headers");
    Frame::trailers(trailers)
}

/// A 404 like any other unknown path, with the status that gRPC clients expect of one.
pub(super) fn no_such_method() -> Response {
    let status = Status::unimplemented("There is no such method");
    (StatusCode::NOT_FOUND, status.into_http::<Body>()).into_response()
}

fn no_compression() -> Response {
    let mut response = Status::unimplemented("Send the message uncompressed").into_http();
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
    response
}
