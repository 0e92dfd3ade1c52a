//! The routes that return what the reply about a task left out: the earlier items of its lists, and
//! the whole of a long part.

use axum::{
    Json,
    extract::{Path, State},
};
use serde::{Deserialize, Deserializer, de};
use taskhold_core::task::TimelineItem;
use taskhold_protocol::model::{ArtifactId, Error, Part, Task, TaskId};
use url::form_urlencoded;

use super::{
    Admin, Shared,
    abridge::{Abridger, Piece, TIMELINE_ITEMS},
    reading::Reading,
    wire::{Parameters, Result},
};

/// What has the parts that are asked for.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Holder {
    /// The message at this index of the history.
    Message(usize),
    Artifact(ArtifactId),
    /// The task's metadata, as one data part.
    Metadata,
}

impl TryFrom<String> for Holder {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let holder = match text.split_once(':') {
            Some(("message", index)) => index.parse().ok().map(Self::Message),
            Some(("artifact", id)) => Some(Self::Artifact(id.into())),
            _ => (text == "metadata").then_some(Self::Metadata),
        };
        holder.ok_or("must be `message:INDEX`, `artifact:ID` or `metadata`")
    }
}

impl Holder {
    /// The query parameter that names this holder.
    pub(super) fn query(&self) -> String {
        let name = match self {
            Self::Message(index) => format!("message:{index}"),
            Self::Artifact(id) => format!("artifact:{id}"),
            Self::Metadata => "metadata".into(),
        };
        form_urlencoded::Serializer::new(String::new()).append_pair("of", &name).finish()
    }

    fn parts_in(&self, task: &Task) -> Result<Vec<Part>> {
        let parts = match self {
            Self::Message(index) => task.history.get(*index).map(|it| it.parts.clone()),
            Self::Artifact(id) => {
                task.artifacts.iter().find(|it| it.artifact_id == *id).map(|it| it.parts.clone())
            }
            Self::Metadata => Some(vec![Part::data(task.metadata.clone())]),
        };
        Ok(parts.ok_or_else(|| Error::invalid("of", "names nothing that the task has"))?)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Before {
    #[serde(deserialize_with = "index")]
    before: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PartsBefore {
    of: Holder,
    #[serde(deserialize_with = "index")]
    before: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OnePart {
    of: Holder,
    #[serde(deserialize_with = "index")]
    index: usize,
}

/// Reads a number from a query, where every value is a string.
fn index<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<usize, D::Error> {
    String::deserialize(input)?.parse().map_err(de::Error::custom)
}

pub(super) async fn timeline(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Parameters(Before { before }): Parameters<Before>,
) -> Result<Json<Piece<TimelineItem>>> {
    let mut items = admin.read(&id).await?.1;
    items.truncate(before);
    let omitted = items.len().saturating_sub(TIMELINE_ITEMS);
    Ok(Json(Piece { items: items.split_off(omitted), omitted }))
}

pub(super) async fn history(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Parameters(Before { before }): Parameters<Before>,
) -> Result<Json<Piece>> {
    let (task, _) = admin.read(&id).await?;
    Ok(Json(Abridger::default().history(&task, before)))
}

pub(super) async fn artifacts(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Parameters(Before { before }): Parameters<Before>,
) -> Result<Json<Piece>> {
    let (task, _) = admin.read(&id).await?;
    Ok(Json(Abridger::default().artifacts(&task, before)))
}

pub(super) async fn parts(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Parameters(PartsBefore { of, before }): Parameters<PartsBefore>,
) -> Result<Json<Piece>> {
    let (task, _) = admin.read(&id).await?;
    Ok(Json(Abridger::default().parts(&task, &of, &of.parts_in(&task)?, before)))
}

pub(super) async fn part(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Parameters(OnePart { of, index }): Parameters<OnePart>,
) -> Result<Json<Part>> {
    let (task, _) = admin.read(&id).await?;
    let part = of.parts_in(&task)?.into_iter().nth(index);
    Ok(Json(part.ok_or_else(|| Error::invalid("index", "is past the last part"))?))
}

impl Admin {
    async fn read(&self, id: &TaskId) -> Result<(Task, Vec<TimelineItem>)> {
        let row = self.row(id).await?;
        let read = self.node().reader.project::<Reading>(&row).await.map_err(Error::from);
        let (machine, Reading { streamed, timeline, .. }) = self.explain(&row, read).await?;
        Ok((streamed.join(machine.view.into()), timeline.into_items()))
    }
}
