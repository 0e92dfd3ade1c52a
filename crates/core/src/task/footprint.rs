//! Estimates the memory that events and tasks take, without encoding them.

use serde_json::Value;
use taskhold_protocol::model::{Artifact, Content, Message, Metadata, Part, StreamResponse};

use super::View;

/// About how many bytes of memory a value takes.
pub(crate) trait Footprint {
    fn footprint(&self) -> usize;
}

fn sum<'a, T: Footprint + 'a>(items: impl IntoIterator<Item = &'a T>) -> usize {
    items.into_iter().map(T::footprint).sum()
}

impl Footprint for View {
    fn footprint(&self) -> usize {
        sum(self.history()) + sum(self.artifacts.values()) + self.metadata.footprint()
    }
}

impl Footprint for StreamResponse {
    fn footprint(&self) -> usize {
        match self {
            Self::Task(it) => sum(&it.history) + sum(&it.artifacts) + it.metadata.footprint(),
            Self::Message(message) => message.footprint(),
            Self::StatusUpdate(it) => sum(&it.status.message) + it.metadata.footprint(),
            Self::ArtifactUpdate(update) => update.chunk.artifact.footprint(),
        }
    }
}

impl Footprint for Message {
    fn footprint(&self) -> usize {
        sum(&self.parts) + self.metadata.footprint()
    }
}

impl Footprint for Artifact {
    fn footprint(&self) -> usize {
        sum(&self.parts) + self.metadata.footprint()
    }
}

impl Footprint for Part {
    fn footprint(&self) -> usize {
        let content = match &self.content {
            Content::Text(text) | Content::Url(text) => text.len(),
            Content::Raw(bytes) => bytes.len(),
            Content::Data(data) => data.footprint(),
        };
        size_of::<Self>() + content + self.metadata.footprint()
    }
}

impl Footprint for Metadata {
    fn footprint(&self) -> usize {
        self.iter().map(|(key, value)| size_of::<String>() + key.len() + value.footprint()).sum()
    }
}

impl Footprint for Value {
    fn footprint(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::String(text) => text.len(),
                Self::Array(items) => sum(items),
                Self::Object(fields) => fields.footprint(),
                _ => 0,
            }
    }
}
