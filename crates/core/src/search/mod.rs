//! Finds tasks by the start of their id, or by the words of their messages.
//!
//! A send only notes its record. A background loop adds the words later, and yields to tasks: it
//! takes a twentieth of the time while anything else commits, and catches up when nothing does.

mod words;

use std::{collections::HashMap, sync::Arc, time::Duration};

use indexmap::{IndexMap, IndexSet};
use taskhold_protocol::model::{Error, TaskId};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    background::Loops,
    store::{Filter, Result, Scope, SearchStore, StoreError, TaskRow, Unindexed},
    supervisor::Node,
    task::contents::whole_size,
};

const RECORDS_AT_ONCE: usize = 512;
const BYTES_AT_ONCE: usize = 4 << 20;
const POLL_EVERY: Duration = Duration::from_secs(1);
/// While tasks are committing, the loop rests this many times as long as it worked.
const REST_FACTOR: u32 = 19;
/// The most different words that one task is found by.
const MOST_WORDS: usize = 10_000;
const MOST_QUERY_WORDS: usize = 64;
/// The console shortens an id to this many of its last characters, so they are a word of its task.
/// It is also the shortest prefix that is looked for, since ids start with the time.
const SHORT_ID: usize = 8;

pub struct Search {
    node: Arc<Node>,
    indexing: Mutex<()>,
}

pub struct Found {
    /// The tasks whose id matches, and then the others, each the newest first.
    pub rows: Vec<TaskRow>,
    /// Whether there are messages that have not been indexed yet.
    pub is_indexing: bool,
}

impl Search {
    pub fn start(node: Arc<Node>, loops: &mut Loops) -> Arc<Self> {
        let search = Arc::new(Self { node, indexing: Mutex::default() });
        if search.node.indexes_words {
            loops.spawn("search", &search, Self::keep_indexing);
        }
        search
    }

    /// Up to `limit` of the tasks that match `scope` and `filter`, and that `query` finds.
    pub async fn find(
        &self,
        query: &str,
        scope: &Scope,
        filter: &Filter,
        limit: usize,
    ) -> Result<Found, Error> {
        let mut wanted = IndexSet::new();
        words::in_text(query, &mut |word| _ = wanted.insert(word));
        if wanted.len() > MOST_QUERY_WORDS {
            return Err(Error::invalid("q", format!("has more than {MOST_QUERY_WORDS} words")));
        }
        if wanted.is_empty() {
            return Ok(Found { rows: Vec::new(), is_indexing: false });
        }
        if !self.node.indexes_words {
            return Err(Error::Unsupported("This server keeps no index to search".into()));
        }
        // On a server that keeps up, this makes a task that was just sent findable.
        let is_indexing = self.index_some().await?;

        let (store, prefix) = (self.store()?, query.trim().to_lowercase().replace('\0', " "));
        let (is_prefix, mut rows) = (prefix.len() >= SHORT_ID, Vec::new());
        if is_prefix {
            rows = store.with_id_prefix(&prefix, scope, filter, limit).await?;
        }
        if rows.len() < limit {
            wanted.extend(scope.tenant.as_ref().map(words::of_tenant));
            let by_words = store.with_words(&Vec::from_iter(wanted), scope, filter, limit).await?;
            let is_listed = |row: &TaskRow| is_prefix && row.id.starts_with(&prefix);
            rows.extend(by_words.into_iter().filter(|row| !is_listed(row)));
            rows.truncate(limit);
        }
        Ok(Found { rows, is_indexing })
    }

    async fn keep_indexing(self: Arc<Self>) {
        let mut commits = self.node.writer.calls();
        while !self.node.is_draining() {
            let started = Instant::now();
            // An error needs no report here, because the heartbeat logs an outage of the store.
            let has_more = self.index_some().await.unwrap_or(false);
            let before = std::mem::replace(&mut commits, self.node.writer.calls());
            let rest = started.elapsed() * if commits == before { 0 } else { REST_FACTOR };
            sleep(if has_more { rest } else { rest.max(POLL_EVERY) }.min(10 * POLL_EVERY)).await;
        }
    }

    /// Indexes the oldest records that are noted, and returns whether there may be more.
    async fn index_some(&self) -> Result<bool> {
        let (store, _alone) = (self.store()?, self.indexing.lock().await);
        let (mut notes, mut bytes) = (store.unindexed(RECORDS_AT_ONCE, BYTES_AT_ONCE).await?, 0);
        if notes.is_empty() {
            return Ok(false);
        }
        notes.retain(|note| {
            let is_within_budget = bytes < BYTES_AT_ONCE;
            bytes += note.record.as_ref().map_or(0, |(_, record)| whole_size(&record.body));
            is_within_budget
        });
        let done = Vec::from_iter(notes.iter().map(|note| note.number));
        store.add_words(&self.new_words(notes).await?, &done).await?;
        Ok(done.len() == RECORDS_AT_ONCE || bytes >= BYTES_AT_ONCE)
    }

    /// The words in these records that their tasks do not have yet.
    async fn new_words(&self, notes: Vec<Unindexed>) -> Result<Vec<(TaskId, String)>> {
        let ids = Vec::from_iter(notes.iter().map(|note| note.task.clone()));
        let stored: HashMap<_, _> = self.store()?.words(&ids).await?.into_iter().collect();
        let mut tasks = IndexMap::<TaskId, (IndexSet<String>, usize)>::new();
        for Unindexed { task, record, .. } in notes {
            let Some((tenant, record)) = record else { continue };
            let parts = match self.node.reader.message_parts(&task, record).await {
                Err(StoreError::Corrupt(_) | StoreError::Erased) => Vec::new(),
                parts => parts?,
            };
            let (all, _) = tasks.entry(task.clone()).or_insert_with(|| {
                let known = stored.get(&task).into_iter().flat_map(|it| it.split_whitespace());
                let known = IndexSet::from_iter(known.map(String::from));
                let count = known.len();
                (known, count)
            });
            let mut add = |word| _ = all.len() < MOST_WORDS && all.insert(word);
            add(words::of_tenant(&tenant));
            words::in_text(&task[task.len().saturating_sub(SHORT_ID)..], &mut add);
            parts.iter().for_each(|part| words::in_part(part, &mut add));
        }
        let new = tasks.into_iter().filter(|(_, (all, known))| all.len() > *known);
        let joined = |all: IndexSet<String>, known| Vec::from_iter(all).split_off(known).join(" ");
        Ok(new.map(|(task, (all, known))| (task, joined(all, known))).collect())
    }

    fn store(&self) -> Result<&dyn SearchStore> {
        self.node.store.search().ok_or(StoreError::Unsupported("search"))
    }
}
