//! What a server does when nobody has thought about security, and the settings that open it up.

use reqwest::{Certificate, Method, Version};
use taskhold::{Builder, Server, Tenant, Tls, agents::Demo};

use super::{at, bearing, card, verdict};
use crate::support::{Database, Embedded, http};

const OUTSIDE: &str = "https://agents.test";

fn demo() -> Builder {
    Server::builder().agent(Demo)
}

fn keyed() -> Builder {
    Server::builder().tenant(Tenant::new("default", Demo).key("web", "web-key"))
}

fn open() -> Builder {
    Server::builder().tenant(Tenant::new("default", Demo).open())
}

async fn status(server: &Server, path: &str, headers: &[(&str, &str)]) -> u16 {
    let request = http().get(format!("{}{path}", server.url()));
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_server_with_an_outside_url_does_not_start_while_any_tenant_lacks_authentication() {
    let database = Database::new().await;
    let builder = || {
        let builder = keyed().tenant(Tenant::new("forgotten", Demo)).public_url(OUTSIDE);
        builder.listen(([127, 0, 0, 1], 0)).database(database.url())
    };
    for error in [builder().start().await.unwrap_err(), builder().mount().await.unwrap_err()] {
        let error = error.to_string();
        assert!(error.contains("forgotten") && error.contains("open = true"), "{error}");
    }
}

#[tokio::test]
async fn an_open_tenant_makes_everyone_one_caller_and_opens_no_other_tenant() {
    let lobby = Tenant::new("lobby", Demo).open();
    let server = Embedded::start(keyed().tenant(lobby).public_url(OUTSIDE)).await;
    assert_eq!(card(&format!("{}/lobby", server.url())).await.get("securitySchemes"), None);
    for client in server.clients() {
        let task = at(&client, "lobby").send("ask").await;
        for token in ["web-key", "anything"] {
            assert!(bearing(&at(&client, "lobby"), token).get(&task.id).await.is_ok());
        }
        assert_eq!(verdict(&client).await, "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn with_no_authentication_a_foreign_host_or_origin_is_refused() {
    let server = Embedded::demo().await;
    for path in ["/tasks", "/v1/tasks", "/.well-known/agent-card.json", "/", "/metrics"] {
        assert_eq!(status(&server, path, &[("host", "localhost:1")]).await, 200, "{path}");
        assert_eq!(status(&server, path, &[("origin", &server.url())]).await, 200, "{path}");
        assert_eq!(status(&server, path, &[("host", "foreign.test")]).await, 403, "{path}");
        assert_eq!(
            status(&server, path, &[("origin", "http://foreign.test")]).await,
            403,
            "{path}"
        );
    }
    for client in server.clients() {
        assert_eq!(verdict(&client.header("origin", "null")).await, "PERMISSION_DENIED");
    }
}

#[tokio::test]
async fn a_host_is_known_once_it_is_listed_and_does_not_matter_with_a_credential() {
    let server = Embedded::start(open().public_url(OUTSIDE).allowed_host("inside")).await;
    for (host, expected) in [("agents.test", 200), ("inside:8080", 200), ("foreign.test", 403)] {
        assert_eq!(status(&server, "/tasks", &[("host", host)]).await, expected, "{host}");
    }
    let server = Embedded::start(keyed()).await;
    let headers = [("host", "foreign.test"), ("x-api-key", "web-key")];
    assert_eq!(status(&server, "/tasks", &headers).await, 200);
}

#[tokio::test]
async fn cors_is_off_until_an_origin_is_listed_and_then_for_that_origin_alone() {
    const APP: &str = "https://app.test";
    let allows = async |server: &Server, origin: &str| {
        let preflight = (http().request(Method::OPTIONS, format!("{}/message:send", server.url())))
            .header("origin", origin)
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", "authorization");
        let response = preflight.send().await.unwrap();
        response.headers().get("access-control-allow-origin").is_some_and(|value| value == origin)
    };
    assert!(!allows(&*Embedded::start(keyed()).await, APP).await);

    let server = Embedded::start(keyed().cors_origin(APP)).await;
    assert!(allows(&server, APP).await, "a preflight carries no credential");
    assert!(!allows(&server, "https://foreign.test").await);

    let server = Embedded::start(demo().cors_origin(APP)).await;
    assert_eq!(status(&server, "/tasks", &[("origin", APP)]).await, 200);
    assert_eq!(status(&server, "/metrics", &[("origin", APP)]).await, 403);
}

#[tokio::test]
async fn metrics_need_the_admin_key_and_without_one_exist_only_on_a_local_open_server() {
    for (case, builder, expected) in [
        ("local", demo(), [200, 200, 200]),
        ("authenticated", keyed(), [404, 404, 404]),
        ("outside", open().public_url(OUTSIDE), [404, 404, 404]),
        ("local with an admin", demo().admin_key("admin-key"), [401, 401, 200]),
        ("authenticated with an admin", keyed().admin_key("admin-key"), [401, 401, 200]),
    ] {
        let server = Embedded::start(builder).await;
        for (token, expected) in ["", "web-key", "admin-key"].into_iter().zip(expected) {
            let headers = [("authorization", &*format!("Bearer {token}"))];
            assert_eq!(status(&server, "/metrics", &headers).await, expected, "{case}: {token}");
        }
        for path in ["//metrics", "/%6detrics", "/default/metrics"] {
            assert_eq!(status(&server, path, &[]).await, 404, "{case}: {path}");
        }
    }
}

#[tokio::test]
async fn the_admin_key_is_no_callers_key() {
    let server = Embedded::start(keyed().admin_key("admin-key")).await;
    assert_eq!(verdict(&bearing(&server.client(), "admin-key")).await, "UNAUTHENTICATED");
}

#[tokio::test]
async fn with_tls_the_handshake_offers_both_versions_of_http_and_plain_text_is_refused() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let tls =
        Tls::from_pem(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes());
    let server = Embedded::start(demo().tls(tls.unwrap())).await;
    assert!(http().get(format!("http://{}/health", server.address())).send().await.is_err());

    let trusting = || {
        let root = Certificate::from_der(made.cert.der()).unwrap();
        reqwest::Client::builder().no_proxy().tls_certs_only([root])
    };
    let url = format!("https://{}", server.address());
    for (client, version) in
        [(trusting(), Version::HTTP_2), (trusting().http1_only(), Version::HTTP_11)]
    {
        let request = client.build().unwrap().get(format!("{url}/.well-known/agent-card.json"));
        let response = request.send().await.unwrap();
        assert_eq!(response.version(), version);
        let card: serde_json::Value = response.json().await.unwrap();
        assert_eq!(card["supportedInterfaces"][0]["url"], url);
    }
}
