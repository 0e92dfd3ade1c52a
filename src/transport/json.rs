//! Reading parameters so that an error names its field, and writing an error's details.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use taskhold_protocol::model::{Error, limits::JsonCounts};

/// The most bytes of a parse error that are kept. Serde quotes the value that it could not read,
/// which may be megabytes long.
const MAX_PROBLEM_BYTES: usize = 200;

/// Reads parameters from JSON text.
pub(crate) fn parse<'de, T: Deserialize<'de>>(text: &'de str) -> Result<T, Error> {
    JsonCounts::of_text(text.as_bytes()).check()?;
    // Tracking the path to a field slows parsing down, so it is done only in a second pass, after
    // the first has failed.
    serde_json::from_str(text).or_else(|_| convert(&mut serde_json::Deserializer::from_str(text)))
}

/// Reads parameters from JSON that has already been parsed.
pub(crate) fn convert<'de, T: Deserialize<'de>>(
    input: impl Deserializer<'de, Error = serde_json::Error>,
) -> Result<T, Error> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let (path, text) = (error.path().to_string(), error.inner().to_string());
        let problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem);
        let missing =
            problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
        match (shortened(&path), missing) {
            (".", Some(field)) => Error::invalid(field, "is required"),
            (".", None) => Error::invalid("params", shortened(problem)),
            (path, Some(field)) => Error::invalid(field, "is required").within(path),
            (path, None) => Error::invalid(path, shortened(problem)),
        }
    })
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_PROBLEM_BYTES)]
}

/// Checks that a body is JSON, without building it.
pub(crate) fn well_formed(body: &[u8]) -> Result<&str, Error> {
    let raw = serde_json::from_slice::<&serde_json::value::RawValue>(body);
    raw.map(|raw| raw.get()).map_err(|error| Error::Parse(error.to_string()))
}

/// The tenant that a 1.0 request names.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
pub(crate) struct Routing {
    tenant: Option<String>,
}

impl Routing {
    /// Most requests name no tenant, and a search for the word is far quicker than a parse.
    pub(crate) fn of(json: &str) -> Result<Self, Error> {
        let may_name_one = json.contains("tenant") || json.contains("\\u00");
        if may_name_one || !json.starts_with('{') { parse(json) } else { Ok(Self::default()) }
    }

    pub(crate) fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref().filter(|name| !name.is_empty())
    }
}

pub(crate) fn write(buffer: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(buffer, value).expect("replies are plain data");
}

/// Like [`write`], but also escapes the three line breaks that JSON allows in a string. Some clients
/// split a stream at them, as Python's `splitlines` does.
pub(crate) fn write_line(buffer: &mut Vec<u8>, value: &impl Serialize) {
    const BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];
    let start = buffer.len();
    write(buffer, value);
    let written = &buffer[start..];
    if written.is_ascii() {
        return;
    }
    let escape = |text: String, it: char| text.replace(it, &format!("\\u{:04x}", u32::from(it)));
    let escaped = BREAKS.into_iter().fold(String::from_utf8_lossy(written).into_owned(), escape);
    buffer.truncate(start);
    buffer.extend_from_slice(escaped.as_bytes());
}

/// The `google.rpc` details of an error.
pub(crate) fn details(error: &Error) -> Vec<Value> {
    let mut details = vec![json!({
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": error.codes().reason,
        "domain": Error::DOMAIN,
        "metadata": {},
    })];
    if let Error::InvalidParams { field, problem } = error {
        details.push(json!({
            "@type": "type.googleapis.com/google.rpc.BadRequest",
            "fieldViolations": [{ "field": field, "description": problem }],
        }));
    }
    details
}
