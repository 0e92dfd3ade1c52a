//! A task in brief, as the admin API lists it.

use serde::Serialize;
use taskhold_core::{
    reader::Read,
    store::TaskRow,
    task::{Origin, View, excerpt},
};
use taskhold_protocol::model::{
    AgentName, AgentVersion, CallerId, ContextId, Message, NodeId, TaskId, TaskState, TenantId,
    Timestamp, json,
};

const PREVIEW_BYTES: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    id: TaskId,
    tenant: TenantId,
    caller: CallerId,
    context_id: ContextId,
    agent: AgentName,
    #[serde(skip_serializing_if = "str::is_empty")]
    version: AgentVersion,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<u64>,
    state: TaskState,
    held: bool,
    /// Whether the task's log cannot be read. If so, the summary comes from its row alone.
    #[serde(skip_serializing_if = "json::is_false")]
    unreadable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_at: Option<Timestamp>,
    status_at: Timestamp,
    updated_at: Timestamp,
    preview: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    status_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<NodeId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Timestamp>,
    crashes: u32,
    bytes: u64,
}

impl Summary {
    pub(super) fn of_read(row: &TaskRow, read: Read<'_>) -> Self {
        Self::of(row, read.as_ref().map(|(origin, view)| (*origin, view)))
    }

    pub(super) fn of(row: &TaskRow, read: Option<(&Origin, &View)>) -> Self {
        let (origin, view) = read.unzip();
        let preview = |message: &Message| excerpt(&message.text(), PREVIEW_BYTES);
        Self {
            id: row.id.clone(),
            tenant: row.owner.tenant.clone(),
            caller: row.owner.caller.clone(),
            context_id: row.context_id.clone(),
            agent: row.agent.clone(),
            version: row.version.clone(),
            parent_id: row.parent.clone(),
            turn: row.turn,
            state: row.state,
            held: row.is_held,
            unreadable: read.is_none(),
            created_at: origin.map(|origin| origin.at),
            status_at: row.status_at,
            updated_at: row.updated_at,
            preview: origin.map(|origin| preview(&origin.message)).unwrap_or_default(),
            status_text: view.and_then(|view| view.status.message.as_ref()).map(preview),
            node: row.assignment.node().cloned(),
            due_at: row.assignment.due_at(),
            crashes: row.crashes,
            bytes: row.bytes,
        }
    }
}
