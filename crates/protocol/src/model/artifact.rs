//! Artifacts: a task's output, whole or in chunks.

use serde::{Deserialize, Serialize};

use super::{ArtifactId, Content, Error, Metadata, Part, json, limits};

/// One output of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an artifact")]
pub struct Artifact {
    /// Unique within the task.
    #[serde(alias = "artifact_id")]
    pub artifact_id: ArtifactId,
    /// A name for people.
    #[serde(default, deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A description for people.
    #[serde(default, deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its content.
    #[serde(default, deserialize_with = "json::nullable")]
    pub parts: Vec<Part>,
    /// Anything else about it.
    #[serde(default, deserialize_with = "json::nullable")]
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The URIs of the extensions that contributed to it.
    #[serde(default, deserialize_with = "json::nullable", skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
}

impl Artifact {
    /// An artifact that uses its name as its id, so the id is the same in every replay.
    pub fn new(name: impl Into<String>, parts: Vec<Part>) -> Self {
        let name = name.into();
        Self {
            artifact_id: name.as_str().into(),
            name: Some(name),
            description: None,
            parts,
            metadata: Metadata::new(),
            extensions: Vec::new(),
        }
    }

    /// An artifact that holds one text part.
    pub fn text(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name, vec![Part::text(text)])
    }

    /// An artifact that holds one data part.
    pub fn data(name: impl Into<String>, data: impl Into<serde_json::Value>) -> Self {
        Self::new(name, vec![Part::data(data)])
    }

    /// A chunk that adds these parts to the artifact of the same id, instead of replacing it.
    pub fn appended(self) -> Chunk {
        Chunk { append: true, ..self.into() }
    }

    /// A chunk that holds the whole artifact and closes it.
    pub fn last(self) -> Chunk {
        Chunk::from(self).last()
    }

    /// The text parts, joined with nothing between them, as streamed text is meant to be read.
    pub fn to_text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }

    /// Merges an appended chunk into this artifact. Its parts are added at the end, and its
    /// metadata is merged by key.
    #[doc(hidden)]
    pub fn extend(&mut self, chunk: Self) {
        self.name = chunk.name.or(self.name.take());
        self.description = chunk.description.or(self.description.take());
        chunk.parts.into_iter().for_each(|part| self.push(part));
        self.metadata.extend(chunk.metadata);
        for uri in chunk.extensions {
            if !self.extensions.contains(&uri) {
                self.extensions.push(uri);
            }
        }
    }

    /// Adds a part. Once there are many, text goes on in the last part if the two are otherwise
    /// alike, so that a long stream of tokens costs what its text does.
    fn push(&mut self, part: Part) {
        let is_long = self.parts.len() >= limits::SEPARATE_PARTS;
        if let Some(last) = self.parts.last_mut().filter(|_| is_long)
            && (&last.filename, &last.media_type) == (&part.filename, &part.media_type)
            && last.metadata == part.metadata
            && let (Content::Text(text), Content::Text(more)) = (&mut last.content, &part.content)
        {
            return text.push_str(more);
        }
        self.parts.push(part);
    }

    #[doc(hidden)]
    pub fn validate(&self) -> Result<(), Error> {
        limits::check_id("artifactId", &self.artifact_id)?;
        limits::check_metadata("metadata", &self.metadata)?;
        Part::validate_all(&self.parts)
    }
}

/// One write to an artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    /// What is written.
    pub artifact: Artifact,
    /// Whether it adds to the artifact. If not, it replaces it.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub append: bool,
    /// Whether it closes the artifact to further writes.
    #[serde(default, alias = "last_chunk", skip_serializing_if = "json::is_false")]
    pub last_chunk: bool,
}

impl Chunk {
    /// Marks this as the artifact's last chunk.
    pub fn last(self) -> Self {
        Self { last_chunk: true, ..self }
    }
}

impl From<Artifact> for Chunk {
    fn from(artifact: Artifact) -> Self {
        Self { artifact, append: false, last_chunk: false }
    }
}
