//! Tenants that a program finds at run time.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use taskhold::{
    Limits, Server, Tenant, Tenants,
    agents::Demo,
    model::{Error, TaskState, TenantId},
};

use crate::{
    auth::{at, bearing, verdict},
    support::Embedded,
};

/// Makes each tenant anew at every call, as one that is backed by a database would.
#[derive(Clone, Default)]
struct Customers(Arc<Mutex<HashMap<TenantId, Tenant>>>);

impl Customers {
    fn add(&self, tenant: Tenant) {
        self.0.lock().insert(tenant.id().clone(), tenant);
    }

    async fn serve(&self) -> Embedded {
        Embedded::start(Server::builder().tenants(self.clone())).await
    }
}

#[async_trait]
impl Tenants for Customers {
    async fn get(&self, id: &TenantId) -> Result<Option<Arc<Tenant>>, Error> {
        Ok(self.0.lock().get(id).cloned().map(Arc::new))
    }

    async fn holder_of(&self, key: &str) -> Result<Option<TenantId>, Error> {
        Ok(key.split_once('-').map(|(tenant, _)| tenant.into()))
    }
}

#[tokio::test]
async fn a_tenant_is_served_from_when_it_appears_until_its_key_is_taken_away() {
    let customers = Customers::default();
    let server = customers.serve().await;
    let clients = || server.clients().map(|client| bearing(&client, "acme-1"));
    assert_eq!(verdict(&clients().next().unwrap()).await, "UNAUTHENTICATED");

    customers.add(Tenant::new("acme", Demo).key("ops", "acme-1"));
    for client in clients() {
        let task = client.send("ask").await;
        let answered = at(&client, "acme").answer(&task.id, "Ann").await.unwrap();
        assert_eq!(answered.status.state, TaskState::Completed);
    }

    customers.add(Tenant::new("acme", Demo).key("ops", "acme-2"));
    for client in clients() {
        assert_eq!(verdict(&client).await, "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn a_resolved_tenant_is_open_only_if_it_says_so_and_has_no_keys() {
    let customers = Customers::default();
    let server = customers.serve().await;
    for (tenant, expected) in [
        (Tenant::new("acme", Demo), "UNAUTHENTICATED"),
        (Tenant::new("acme", Demo).key("ops", ""), "UNAUTHENTICATED"),
        (Tenant::new("acme", Demo).key("ops", "acme-1").open(), "UNAUTHENTICATED"),
        (Tenant::new("acme", Demo).open(), "OK"),
    ] {
        customers.add(tenant);
        let client = at(&server.client(), "acme");
        for client in [bearing(&client, ""), bearing(&client, "acme-9"), client] {
            assert_eq!(verdict(&client).await, expected);
        }
    }
}

#[tokio::test]
async fn a_resolved_tenants_rate_is_remembered_and_can_be_changed() {
    let customers = Customers::default();
    let server = customers.serve().await;
    let acme = |limits| Tenant::new("acme", Demo).key("ops", "acme-1").limits(limits);
    let client = bearing(&server.client(), "acme-1");

    customers.add(acme(Limits::default().requests_per_second(1)));
    let verdicts = futures_util::future::join_all((0..20).map(|_| verdict(&client))).await;
    assert!(verdicts.contains(&"RESOURCE_EXHAUSTED".into()));

    customers.add(acme(Limits::default().requests_per_second(1000)));
    assert_eq!(verdict(&client).await, "OK");
}
