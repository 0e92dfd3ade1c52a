//! Shortens a task for a reply, and says what was left out and where to get it.
//!
//! A list keeps its newest items, and a long part keeps its two ends. Whatever is small enough is
//! written as the protocol has it.

use serde::Serialize;
use serde_json::{Map, Value, json};
use taskhold_core::task::{excerpt, head_of, tail_of};
use taskhold_protocol::model::{Artifact, Content, Message, Part, Task, limits::json_size};

use super::pieces::Holder;

/// How many messages, artifacts or parts a list keeps.
const ITEMS: usize = 20;
pub(super) const TIMELINE_ITEMS: usize = 200;
const PART_BYTES: usize = 16_000;
/// Once the parts of a reply have taken this much, each further list keeps one part, and that part
/// keeps only `SHORT_BYTES`.
const REPLY_BYTES: usize = 256 << 10;
/// This is also the limit for a field that describes content, such as its name or its metadata.
const SHORT_BYTES: usize = 1000;

/// How much of a task's content a reply has.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Abridged,
    Full,
}

/// Builds one reply, and counts how much it holds.
#[derive(Default)]
pub(super) struct Abridger {
    bytes: usize,
}

/// The last items of a list, and how many come before them.
#[derive(Serialize)]
pub(super) struct Piece<T = Value> {
    pub items: Vec<T>,
    pub omitted: usize,
}

impl Piece {
    /// Shows the last items below the index `before`, starting with the newest. It stops early if
    /// `show` gives `None`.
    fn of<T>(all: &[T], before: usize, mut show: impl FnMut(usize, &T) -> Option<Value>) -> Self {
        let end = before.min(all.len());
        let newest_first = (0..end).rev().take(ITEMS).map_while(|index| show(index, &all[index]));
        let mut items = Vec::from_iter(newest_first);
        items.reverse();
        Self { omitted: end - items.len(), items }
    }

    fn put_in(self, object: &mut Value, name: &str) {
        if self.omitted > 0 {
            object[format!("{name}Omitted")] = self.omitted.into();
        }
        if !self.items.is_empty() {
            object[name] = self.items.into();
        }
    }
}

impl Abridger {
    pub(super) fn task(&mut self, task: &Task) -> Value {
        let Task { id, context_id, status, metadata, .. } = task;
        let mut shown = json!({
            "id": id,
            "contextId": context_id,
            "status": { "state": status.state, "timestamp": status.timestamp },
        });
        if let Some(message) = &status.message {
            shown["status"]["message"] = self.listed_message(task, message);
        }
        self.artifacts(task, usize::MAX).put_in(&mut shown, "artifacts");
        self.history(task, usize::MAX).put_in(&mut shown, "history");
        if !metadata.is_empty() {
            let mut part = self.part(task, &Holder::Metadata, 0, &Part::data(metadata.clone()));
            match part.get_mut("data") {
                Some(whole) => shown["metadata"] = whole.take(),
                None => shown["metadataCut"] = part["cut"].take(),
            }
        }
        shown
    }

    pub(super) fn history(&mut self, task: &Task, before: usize) -> Piece {
        Piece::of(&task.history, before, |index, message| Some(self.message(task, index, message)))
    }

    pub(super) fn artifacts(&mut self, task: &Task, before: usize) -> Piece {
        Piece::of(&task.artifacts, before, |_, artifact| {
            let fields = described(&Artifact { parts: Vec::new(), ..artifact.clone() });
            let holder = Holder::Artifact(artifact.artifact_id.clone());
            Some(self.with_parts(fields, task, &holder, &artifact.parts))
        })
    }

    pub(super) fn parts(
        &mut self,
        task: &Task,
        holder: &Holder,
        parts: &[Part],
        before: usize,
    ) -> Piece {
        let newest = before.min(parts.len()).saturating_sub(1);
        Piece::of(parts, before, |index, part| {
            (index == newest || !self.is_full()).then(|| self.part(task, holder, index, part))
        })
    }

    /// A status message or a question. The history has a copy of each, which serves its pieces.
    pub(super) fn listed_message(&mut self, task: &Task, message: &Message) -> Value {
        let index = task.history.iter().rposition(|listed| listed.parts == message.parts);
        self.message(task, index.unwrap_or(task.history.len()), message)
    }

    fn message(&mut self, task: &Task, index: usize, message: &Message) -> Value {
        let fields = described(&Message { parts: Vec::new(), ..message.clone() });
        self.with_parts(fields, task, &Holder::Message(index), &message.parts)
    }

    fn with_parts(
        &mut self,
        mut shown: Value,
        task: &Task,
        holder: &Holder,
        parts: &[Part],
    ) -> Value {
        let piece = self.parts(task, holder, parts, usize::MAX);
        if piece.omitted > 0 {
            shown["partsPath"] = format!("tasks/{}/parts?{}", task.id, holder.query()).into();
        }
        piece.put_in(&mut shown, "parts");
        shown
    }

    fn part(&mut self, task: &Task, holder: &Holder, index: usize, part: &Part) -> Value {
        let most = if self.is_full() { SHORT_BYTES } else { PART_BYTES };
        let (kind, mut content) = match &part.content {
            Content::Text(text) if text.len() > most => ("cut", ends("text", text, most)),
            Content::Url(url) if url.len() > most => ("cut", ends("url", url, most)),
            Content::Data(data) if json_size(data) > most => {
                ("cut", ends("data", &data.to_string(), most))
            }
            Content::Raw(bytes) if bytes.len() > most => {
                ("cut", json!({ "kind": "raw", "bytes": bytes.len() }))
            }
            Content::Text(text) => ("text", json!(text)),
            Content::Url(url) => ("url", json!(url)),
            Content::Data(data) => ("data", data.clone()),
            Content::Raw(bytes) => ("raw", json!(Part::raw(bytes.clone()))["raw"].take()),
        };
        if kind == "cut" {
            let path = format!("tasks/{}/part?{}&index={index}", task.id, holder.query());
            content["path"] = path.into();
        }
        let Part { filename, media_type, metadata, .. } = part;
        let metadata = Some(metadata).filter(|it| !it.is_empty());
        let mut shown = described(
            &json!({ "filename": filename, "mediaType": media_type, "metadata": metadata }),
        );
        shown[kind] = content;
        self.bytes += json_size(&shown);
        shown
    }

    fn is_full(&self) -> bool {
        self.bytes > REPLY_BYTES
    }
}

/// The two ends of a text, in `most` bytes together.
fn ends(kind: &str, text: &str, most: usize) -> Value {
    let (head, tail) = (head_of(text, most * 3 / 4), tail_of(text, most / 4));
    json!({ "kind": kind, "bytes": text.len(), "head": head, "tail": tail })
}

/// The fields that describe a message, an artifact or a part. A long text is shortened, any other
/// long field is left out, and `fieldsCut` names both.
fn described(fields: &impl Serialize) -> Value {
    let Value::Object(fields) = json!(fields) else { unreachable!("fields make an object") };
    let (mut shown, mut cut) = (Map::new(), Vec::new());
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        if json_size(&value) <= SHORT_BYTES || name.ends_with("Id") {
            shown.insert(name, value);
            continue;
        }
        shown.extend(value.as_str().map(|text| (name.clone(), excerpt(text, SHORT_BYTES).into())));
        cut.push(name);
    }
    if !cut.is_empty() {
        shown.insert("fieldsCut".into(), cut.into());
    }
    shown.into()
}
