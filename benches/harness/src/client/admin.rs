//! The parts of taskhold's admin API that are timed.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, StatusCode};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::{Client, State, successful, wire};
use crate::wait::LONGEST;

/// Short, because each search also indexes a batch, while the server may rest for seconds.
const INDEX_POLL: Duration = Duration::from_millis(5);

#[derive(Deserialize)]
struct Listing {
    tasks: Vec<Listed>,
    #[serde(default)]
    indexing: bool,
}

/// A task in the admin list.
#[derive(Deserialize)]
pub struct Listed {
    pub id: String,
    pub tenant: String,
    pub caller: String,
    pub state: State,
    pub preview: String,
}

impl Client {
    pub async fn admin_list(&mut self, query: &str) -> Result<Vec<Listed>> {
        let reply = self.fetch(self.get_of(&format!("/admin/tasks?{query}"))?).await?;
        Ok(wire::parse::<Listing>(&reply)?.tasks)
    }

    pub async fn admin_task(&mut self, id: &str) -> Result<Listed> {
        wire::parse(&self.fetch(self.get_of(&format!("/admin/tasks/{id}"))?).await?)
    }

    pub async fn overview(&mut self) -> Result<Bytes> {
        self.fetch(self.get_of("/admin/overview")?).await
    }

    /// Waits until the search index holds every task.
    pub async fn wait_for_index(&mut self) -> Result<()> {
        let caught_up = async {
            while self.is_indexing().await? {
                sleep(INDEX_POLL).await;
            }
            Ok(())
        };
        timeout(LONGEST, caught_up).await.context("gave up waiting for the search index")?
    }

    async fn is_indexing(&mut self) -> Result<bool> {
        let response = self.sender.send(self.get_of("/admin/tasks?q=unheardof")?).await?;
        // A server that has no index refuses to search.
        if response.status() == StatusCode::BAD_REQUEST {
            return Ok(false);
        }
        let reply = successful(response).await?.collect().await?.to_bytes();
        Ok(wire::parse::<Listing>(&reply)?.indexing)
    }

    fn get_of(&self, path: &str) -> Result<Request<Full<Bytes>>> {
        Ok(self.request(Method::GET, path.parse()?).body(Full::default())?)
    }
}
