//! The HTTP client for a server that the operator named. Webhooks, which callers name, have theirs.

use std::time::Duration;

use reqwest::{Client, redirect};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Many servers close an idle connection after five seconds. A message that met that close could
/// not be sent again.
const KEEP_ALIVE: Duration = Duration::from_secs(4);

/// A client for the server at `url`. It follows no redirect.
#[expect(deprecated, reason = "ring is the one provider that this crate builds")]
pub fn client(url: &Url) -> Client {
    // This fails, harmlessly, if the host program has chosen a provider.
    _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        let builder = Client::builder()
            .user_agent(concat!("taskhold/", env!("CARGO_PKG_VERSION")))
            // reqwest would carry all but a few well-known headers across a redirect.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(KEEP_ALIVE);
        if is_loopback(url) { builder.no_proxy() } else { builder }
    };
    // A machine with no CA certificates can still speak plain HTTP.
    let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
    client.expect("nothing else can fail")
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        Some(Host::Domain(name)) => name.rsplit('.').next() == Some("localhost"),
        None => false,
    }
}
