//! Who gets at the operators' routes.

use reqwest::Method;
use taskhold::{Builder, Server, StartError, Tenant, agents::Demo, model::TaskState};
use tokio::net::TcpListener;

use crate::support::{Database, Embedded, http};

const ROUTES: [(Method, &str); 20] = [
    (Method::GET, "overview"),
    (Method::GET, "tasks"),
    (Method::GET, "tasks/ID"),
    (Method::GET, "changes"),
    (Method::GET, "tasks/ID/artifacts"),
    (Method::GET, "tasks/ID/conversation/abridged"),
    (Method::GET, "tasks/ID/export"),
    (Method::GET, "tasks/ID/full"),
    (Method::GET, "tasks/ID/history"),
    (Method::GET, "tasks/ID/part"),
    (Method::GET, "tasks/ID/parts"),
    (Method::GET, "tasks/ID/timeline"),
    (Method::DELETE, "tasks/ID"),
    (Method::POST, "tasks/ID/answer"),
    (Method::POST, "tasks/ID/cancel"),
    (Method::POST, "tasks/ID/retry"),
    (Method::POST, "tasks/ID/signal"),
    (Method::POST, "tasks/ID/webhooks/hook/redeliver"),
    (Method::DELETE, "tenants/default"),
    (Method::POST, "tenants/default/messages"),
];

fn demo() -> Builder {
    Server::builder().agent(Demo)
}

async fn status(method: Method, url: &str, headers: &[(&str, &str)]) -> u16 {
    let request = http().request(method, url).body("{}");
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    request.send().await.unwrap().status().as_u16()
}

/// Asserts that each route refuses a request with these headers, and leaves a parked task alone.
async fn assert_all_refuse(server: &Embedded, headers: &[(&str, &str)], expected: u16) {
    let client = server.client().header("authorization", "Bearer web-key");
    let task = client.send("ask").await;
    let headers = [headers, &[("content-type", "application/json")]].concat();
    for (method, path) in ROUTES {
        let url = format!("{}/admin/{}", server.url(), path.replace("ID", &task.id));
        assert_eq!(status(method, &url, &headers).await, expected, "{path} with {headers:?}");
    }
    assert_eq!(client.state(&task.id).await, TaskState::InputRequired);
}

#[tokio::test]
async fn a_tenants_key_never_opens_the_admin_api() {
    let keyed = || Server::builder().tenant(Tenant::new("default", Demo).key("web", "web-key"));
    let server = Embedded::start(keyed().admin_key("admin-key")).await;
    assert_all_refuse(&server, &[], 401).await;
    assert_all_refuse(&server, &[("authorization", "Bearer web-key")], 401).await;
    assert_all_refuse(&server, &[("cookie", "key=admin-key")], 401).await;

    let server = Embedded::start(keyed()).await;
    assert_all_refuse(&server, &[("authorization", "Bearer web-key")], 404).await;
    assert_eq!(status(Method::GET, &format!("{}/console", server.url()), &[]).await, 404);
}

#[tokio::test]
async fn with_no_admin_key_a_server_that_is_reached_from_outside_has_no_admin_api() {
    let open = Server::builder().tenant(Tenant::new("default", Demo).open());
    let server = Embedded::start(open.public_url("https://agents.example.com")).await;
    assert_all_refuse(&server, &[], 404).await;
    let server = Embedded::start(demo().operator_routes(false)).await;
    assert_all_refuse(&server, &[], 404).await;
}

#[tokio::test]
async fn other_sites_pages_cannot_use_a_local_admin_api() {
    // Not even those that may call the agent.
    let server = Embedded::start(demo().cors_origin("*").allowed_host("agents.test")).await;
    assert_all_refuse(&server, &[("origin", "https://elsewhere.test")], 403).await;
    assert_all_refuse(&server, &[("origin", "null")], 403).await;
    assert_all_refuse(&server, &[("host", "agents.test")], 403).await;

    let task = server.client().send("ask").await;
    let cancel = format!("{}/admin/tasks/{}/cancel", server.url(), task.id);
    for form in ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"] {
        assert_eq!(status(Method::POST, &cancel, &[("content-type", form)]).await, 400);
    }
    let preflight = http().request(Method::OPTIONS, &cancel).header("origin", "https://a.test");
    let preflight = preflight.header("access-control-request-method", "POST").send().await.unwrap();
    assert_eq!(preflight.headers().get("access-control-allow-origin"), None);
    assert_eq!(server.client().state(&task.id).await, TaskState::InputRequired);

    let own = [("origin", &*server.url()), ("content-type", "application/json")];
    assert_eq!(status(Method::POST, &cancel, &own).await, 200);
}

#[tokio::test]
async fn mounted_routes_leave_operators_out_unless_asked_and_then_need_a_key() {
    let database = Database::new().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mount = |builder, database| Embedded::prepare(builder, database).public_url(&url).mount();

    let keyless = mount(demo().operator_routes(true), &database).await.unwrap_err();
    assert!(matches!(keyless, StartError::Settings(text) if text.contains("admin_key")));

    let other = Database::new().await;
    let (plain, _) = mount(demo().admin_key("admin-key"), &database).await.unwrap();
    let (asked, _) =
        mount(demo().admin_key("admin-key").operator_routes(true), &other).await.unwrap();
    let app = axum::Router::new().nest_service("/plain", plain).nest_service("/asked", asked);
    tokio::spawn(axum::serve(listener, app).into_future());
    let key = [("authorization", "Bearer admin-key")];
    for path in ["admin/overview", "metrics"] {
        assert_eq!(status(Method::GET, &format!("{url}/plain/{path}"), &key).await, 404);
        assert_eq!(status(Method::GET, &format!("{url}/asked/{path}"), &key).await, 200);
        assert_eq!(status(Method::GET, &format!("{url}/asked/{path}"), &[]).await, 401);
    }
}
