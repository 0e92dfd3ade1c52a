//! Tokens, from an issuer that each test runs on loopback with keys of its own making.

use std::{sync::Arc, time::Duration};

use axum::{Json, Router, http::StatusCode, routing::get};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::join_all;
use jsonwebtoken::{Algorithm as Jose, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use parking_lot::Mutex;
use serde_json::{Value, json};
use taskhold::{
    Server, Tenant,
    agents::Demo,
    auth::{Algorithm, Jwt},
};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{at, bearing, card, refusal, verdict};
use crate::support::{Embedded, eventually};

pub(crate) const ISSUER: &str = "https://issuer.test";

pub(crate) struct SigningKey {
    id: &'static str,
    key: EncodingKey,
}

impl SigningKey {
    fn generate(id: &'static str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self { id, key: EncodingKey::from_ec_der(&pair.serialize_der()) }
    }

    fn public(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, Jose::ES256).unwrap());
        jwk["kid"] = self.id.into();
        jwk
    }

    /// A good token, but for `changes`.
    pub(crate) fn sign(&self, changes: Value) -> String {
        let header = Header { kid: Some(self.id.into()), ..Header::new(Jose::ES256) };
        jsonwebtoken::encode(&header, &claims(changes), &self.key).unwrap()
    }
}

/// A null takes its claim away.
fn claims(changes: Value) -> Value {
    let exp = get_current_timestamp() + 600;
    let mut claims = json!({ "iss": ISSUER, "aud": "agents", "sub": "ann", "exp": exp });
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    claims
}

struct Published {
    /// `None` while the issuer is down.
    keys: Option<Vec<Value>>,
    fetches: usize,
}

pub(crate) struct Issuer {
    pub key: SigningKey,
    pub url: String,
    published: Arc<Mutex<Published>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Issuer {
    pub(crate) async fn start() -> Self {
        let key = SigningKey::generate("first");
        let keys = Some(vec![json!({ "kty": "from the future" }), key.public()]);
        let published = Arc::new(Mutex::new(Published { keys, fetches: 0 }));
        let shared = published.clone();
        let serve = async move || {
            let mut published = shared.lock();
            published.fetches += 1;
            let keys = published.keys.as_ref().ok_or(StatusCode::BAD_GATEWAY)?;
            Ok::<_, StatusCode>(Json(json!({ "keys": keys })))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let server = axum::serve(listener, Router::new().route("/", get(serve))).into_future();
        Self { key, url, published, _server: AbortOnDropHandle::new(tokio::spawn(server)) }
    }

    fn jwt(&self) -> Jwt {
        Jwt::new(ISSUER, "agents", &self.url)
    }

    fn publish(&self, keys: Option<Vec<Value>>) {
        self.published.lock().keys = keys;
    }

    fn fetches(&self) -> usize {
        self.published.lock().fetches
    }
}

async fn trusting(jwt: Jwt) -> Embedded {
    Embedded::start(Server::builder().agent(Demo).jwt(jwt)).await
}

#[tokio::test]
async fn a_good_token_works_on_every_binding_and_its_keys_are_fetched_once() {
    let issuer = Issuer::start().await;
    let server = trusting(issuer.jwt()).await;
    let token = issuer.key.sign(json!({ "aud": ["mail", "agents"] }));
    for client in server.clients() {
        assert_eq!(verdict(&client).await, "UNAUTHENTICATED");
        assert_eq!(verdict(&bearing(&client, &token)).await, "OK");
    }
    assert_eq!(issuer.fetches(), 1);
    let scheme = json!({ "httpAuthSecurityScheme": { "scheme": "Bearer", "bearerFormat": "JWT" } });
    assert_eq!(card(&server.url()).await["securitySchemes"]["jwt"], scheme);
}

#[tokio::test]
async fn a_card_names_the_metadata_of_each_issuer_that_has_some() {
    let keys = Issuer::start().await;
    let jwt = |issuer| Jwt::new(issuer, "agents", &keys.url);
    let builder = (Server::builder().agent(Demo))
        .jwt(jwt("https://one.test"))
        .jwt(jwt("https://none.test").discovery_url(""))
        .jwt(jwt("not-a-url"))
        .jwt(jwt("two").discovery_url("https://two.test/metadata"));
    let server = Embedded::start(builder).await;
    let mut schemes = card(&server.url()).await["securitySchemes"].take();
    schemes.as_object_mut().unwrap().remove("jwt");
    let oidc = |url| json!({ "openIdConnectSecurityScheme": { "openIdConnectUrl": url } });
    let first = oidc("https://one.test/.well-known/openid-configuration");
    assert_eq!(schemes, json!({ "oidc": first, "oidc2": oidc("https://two.test/metadata") }));
}

#[tokio::test]
async fn a_token_with_any_fault_is_refused_and_told_which() {
    let issuer = Issuer::start().await;
    let server = trusting(issuer.jwt()).await;
    let (key, now) = (&issuer.key, get_current_timestamp());
    let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let unsigned = format!("{}.{}.", part(json!({ "alg": "none" })), part(claims(json!({}))));
    let shared = EncodingKey::from_secret(key.public().to_string().as_bytes()).unwrap();
    let symmetric = jsonwebtoken::encode(&Header::new(Jose::HS256), &claims(json!({})), &shared);

    for (token, complaint) in [
        (key.sign(json!({ "exp": now - 120 })), "expired"),
        (key.sign(json!({ "exp": null })), "`exp`"),
        (key.sign(json!({ "nbf": now + 120 })), "not valid yet"),
        (key.sign(json!({ "aud": "mail" })), "another audience"),
        (key.sign(json!({ "aud": null })), "`aud`"),
        (key.sign(json!({ "iss": "https://other.test" })), "not valid"),
        (key.sign(json!({ "sub": null })), "`sub`"),
        (key.sign(json!({ "sub": "" })), "`sub`"),
        (key.sign(json!({ "sub": "a\0b" })), "caller's name"),
        (SigningKey::generate("first").sign(json!({})), "not signed by"),
        (symmetric.unwrap(), "algorithm"),
        (unsigned, "not valid"),
    ] {
        let refused = refusal(&bearing(&server.client(), &token)).await.expect(complaint);
        assert_eq!(refused.reason, "UNAUTHENTICATED");
        assert!(refused.message.contains(complaint), "{complaint}: {refused:?}");
    }
}

#[tokio::test]
async fn a_token_that_has_passed_still_expires_and_vouches_for_no_other() {
    let issuer = Issuer::start().await;
    let server = trusting(issuer.jwt()).await;
    let lasting = issuer.key.sign(json!({}));
    assert_eq!(verdict(&bearing(&server.client(), &lasting)).await, "OK");
    let (_, signature) = lasting.rsplit_once('.').unwrap();
    let other = issuer.key.sign(json!({ "sub": "bob" }));
    let altered = format!("{}.{signature}", other.rsplit_once('.').unwrap().0);
    for _ in 0..2 {
        assert_eq!(verdict(&bearing(&server.client(), &altered)).await, "UNAUTHENTICATED");
    }

    // The allowance for a wrong clock has three seconds left.
    let brief = issuer.key.sign(json!({ "exp": get_current_timestamp() - 27 }));
    let client = bearing(&server.client(), &brief);
    assert_eq!(verdict(&client).await, "OK");
    let refused = eventually("the token expires", async || refusal(&client).await).await;
    assert!(refused.message.contains("expired"), "{refused:?}");
}

#[tokio::test]
async fn only_the_listed_algorithms_are_accepted() {
    let issuer = Issuer::start().await;
    let server = trusting(issuer.jwt().algorithms([Algorithm::RS256])).await;
    let client = bearing(&server.client(), &issuer.key.sign(json!({})));
    assert!(refusal(&client).await.unwrap().message.contains("algorithm"));
}

#[tokio::test]
async fn a_new_key_works_at_once_and_a_withdrawn_one_stops() {
    let issuer = Issuer::start().await;
    let server = trusting(issuer.jwt()).await;
    let next = SigningKey::generate("next");
    let [old, new] =
        [&issuer.key, &next].map(|key| bearing(&server.client(), &key.sign(json!({}))));
    assert_eq!(verdict(&old).await, "OK");

    issuer.publish(Some(vec![next.public()]));
    assert_eq!(verdict(&new).await, "OK");
    assert_eq!(verdict(&old).await, "UNAUTHENTICATED");
}

#[tokio::test]
async fn known_keys_outlast_an_outage_but_not_their_withdrawal() {
    let issuer = Issuer::start().await;
    let server = trusting(issuer.jwt().refresh_every(Duration::ZERO)).await;
    let known = bearing(&server.client(), &issuer.key.sign(json!({})));
    let unknown = bearing(&server.client(), &SigningKey::generate("next").sign(json!({})));
    assert_eq!(verdict(&known).await, "OK");

    issuer.publish(None);
    assert_eq!(verdict(&unknown).await, "UNAVAILABLE");
    assert_eq!(verdict(&known).await, "OK");

    issuer.publish(Some(Vec::new()));
    eventually("the key is dropped", async || refusal(&known).await).await;
}

#[tokio::test]
async fn unknown_key_ids_share_their_fetches() {
    let issuer = Issuer::start().await;
    let server = trusting(issuer.jwt()).await;
    let client = bearing(&server.client(), &SigningKey::generate("made up").sign(json!({})));
    let verdicts = join_all((0..50).map(|_| verdict(&client))).await;
    assert_eq!(verdicts, ["UNAUTHENTICATED"; 50]);
    assert!(issuer.fetches() <= 5, "{} fetches", issuer.fetches());
}

#[tokio::test]
async fn claims_choose_the_caller_and_one_of_the_listed_tenants() {
    let issuer = Issuer::start().await;
    let jwt = issuer.jwt().tenant_claim("org").caller_claim("email").tenant("a").tenant("b");
    let builder = (Server::builder().jwt(jwt))
        .tenant(Tenant::new("a", Demo))
        .tenant(Tenant::new("b", Demo))
        .tenant(Tenant::new("c", Demo).key("ops", "ops-key"));
    let server = Embedded::start(builder).await;
    let from = |org: &str, email: &str| {
        bearing(&server.client(), &issuer.key.sign(json!({ "org": org, "email": email })))
    };

    let task = from("a", "ann@a.test").send("ask").await;
    assert!(at(&from("a", "ann@a.test"), "a").get(&task.id).await.is_ok());
    for other in [from("a", "bob@a.test"), from("b", "ann@a.test")] {
        assert_eq!(other.get(&task.id).await.unwrap_err().reason, "TASK_NOT_FOUND");
    }
    for astray in [at(&from("b", "x"), "a"), from("c", "x"), from("d", "x"), from("", "x")] {
        assert_eq!(verdict(&astray).await, "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn a_token_that_is_valid_for_two_tenants_reaches_each_at_its_path() {
    let issuer = Issuer::start().await;
    let mut builder = Server::builder();
    for id in ["a", "b", "c"] {
        let jwt = issuer.jwt().require("roles", id).tenant(id);
        builder = builder.tenant(Tenant::new(id, Demo)).jwt(jwt);
    }
    let server = Embedded::start(builder).await;
    let ann = bearing(&server.client(), &issuer.key.sign(json!({ "roles": ["a", "b"] })));

    let task = at(&ann, "b").send("hi").await;
    assert_eq!(at(&ann, "a").get(&task.id).await.unwrap_err().reason, "TASK_NOT_FOUND");
    assert_eq!(verdict(&at(&ann, "c")).await, "UNAUTHENTICATED");
}

#[tokio::test]
async fn no_subject_is_the_same_caller_as_a_key_or_as_another_issuers_subject() {
    let (issuer, rival) = (Issuer::start().await, Issuer::start().await);
    let builder = (Server::builder().tenant(Tenant::new("default", Demo).key("ann", "ann-key")))
        .jwt(issuer.jwt())
        .jwt(Jwt::new("https://rival.test", "agents", &rival.url));
    let server = Embedded::start(builder).await;
    for token in [
        "ann-key".into(),
        issuer.key.sign(json!({ "sub": "ann" })),
        issuer.key.sign(json!({ "sub": "key:ann" })),
        rival.key.sign(json!({ "sub": "ann", "iss": "https://rival.test" })),
    ] {
        let client = bearing(&server.client(), &token);
        client.send("hello").await;
        assert_eq!(client.call("ListTasks", json!({})).await.unwrap()["totalSize"], 1);
    }
}
