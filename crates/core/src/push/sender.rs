//! Makes one attempt at one delivery. Nothing else in the module touches the network.
//!
//! The HTTP client has a custom DNS resolver, which drops the addresses that the policy refuses. So
//! the client connects only to addresses that were checked, even if a name's DNS records change.

use std::{
    error::Error,
    io,
    iter::successors,
    sync::Arc,
    time::{Duration, SystemTime},
};

use reqwest::{
    Client, Response,
    dns::{Addrs, Name, Resolve, Resolving},
    header::CONTENT_TYPE,
    redirect,
};
use taskhold_protocol::{headers, model::Timestamp, trace::trace_headers};
use tokio::{net::lookup_host, sync::OnceCell, task::spawn_blocking, time::timeout};

use super::{Policy, SigningSecret, retry::Failure, target::Target};

/// A response's body is read only so that its connection can be reused. These two constants limit
/// how much is read, and for how long.
const BODY_BYTES: usize = 64 << 10;
const BODY_TIME: Duration = Duration::from_millis(250);
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) struct Delivery {
    /// The `webhook-id` header. It is the same for every attempt, so receivers can detect repeats.
    pub id: String,
    pub media_type: &'static str,
    pub body: Vec<u8>,
}

pub(super) struct WebhookSender {
    pub policy: Arc<Policy>,
    /// It is built at the first delivery, because loading the system's certificates would slow down
    /// every start of the server.
    client: OnceCell<Client>,
}

impl WebhookSender {
    pub(super) fn new(policy: Arc<Policy>) -> Self {
        Self { policy, client: OnceCell::new() }
    }

    pub(super) async fn post(
        &self,
        target: &Target,
        Delivery { id, media_type, body }: Delivery,
        secrets: &[SigningSecret],
    ) -> Result<(), Failure> {
        if !self.policy.lists(&target.url) {
            return Err(Failure::HostNotListed);
        }
        // If the URL's host is an IP address, the resolver is never called, so check it here.
        if !self.policy.may_permit(&target.url) {
            return Err(Failure::AddressNotAllowed);
        }
        let mut request = self.client().await.post(target.url.clone());
        let timestamp = (Timestamp::now().millis() / 1000).to_string();
        if !secrets.is_empty() {
            let signatures = secrets.iter().map(|secret| secret.sign(&id, &timestamp, &body));
            request = request.header("webhook-signature", signatures.collect::<Vec<_>>().join(" "));
        }
        let request = request
            .headers(target.headers.clone())
            .headers(trace_headers())
            .header(CONTENT_TYPE, media_type)
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .body(body);

        let response = timeout(self.policy.timeout, request.send()).await;
        let response = response.map_err(|_| Failure::Timeout)?.map_err(|error| explain(&error))?;
        let status = response.status();
        let retry_after = headers::retry_after(response.headers(), SystemTime::now());
        _ = timeout(BODY_TIME, discard(response)).await;
        if status.is_success() {
            Ok(())
        } else {
            Err(Failure::Status { code: status.as_u16(), retry_after })
        }
    }

    async fn client(&self) -> &Client {
        let build = async || {
            let policy = self.policy.clone();
            spawn_blocking(|| build_client(policy)).await.expect("the client should build")
        };
        self.client.get_or_init(build).await
    }
}

fn build_client(policy: Arc<Policy>) -> Client {
    let builder = || {
        Client::builder()
            .user_agent(concat!("taskhold/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(Resolver(policy.clone()))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .pool_idle_timeout(KEEP_ALIVE)
            .pool_max_idle_per_host(policy.per_host)
    };
    builder().build().unwrap_or_else(|error| {
        tracing::warn!(?error, "no CA certificates could be loaded, so https webhooks will fail");
        builder().tls_certs_only([]).build().expect("nothing else can fail")
    })
}

struct Resolver(Arc<Policy>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.0.clone();
        Box::pin(async move {
            let found = (lookup_host((name.as_str(), 0)).await)
                .map_err(|_| Failure::Connection("the host's name did not resolve"))?;
            let permitted: Vec<_> = found.filter(|found| policy.permits(found.ip())).collect();
            if permitted.is_empty() {
                return Err(Failure::AddressNotAllowed.into());
            }
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}

/// Converts an HTTP client error into a failure with a fixed text. The client's own text may quote
/// the URL or the host, which may be secret.
fn explain(error: &reqwest::Error) -> Failure {
    let causes = successors(Some::<&(dyn Error + 'static)>(error), |&error| {
        // `io::Error::source` skips the error that it wraps, so `get_ref` is used instead.
        match error.downcast_ref::<io::Error>() {
            Some(wrapper) => Some(wrapper.get_ref()?),
            None => error.source(),
        }
    });
    for cause in causes {
        if let Some(failure) = cause.downcast_ref::<Failure>() {
            return failure.clone();
        }
        match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_)) => {
                return Failure::Connection("the receiver's certificate is not trusted");
            }
            Some(_) => return Failure::Connection("the TLS handshake failed"),
            None => {}
        }
    }
    Failure::Connection(if error.is_connect() {
        "the receiver could not be reached"
    } else {
        "the connection broke before an answer came"
    })
}

async fn discard(mut response: Response) {
    let mut read = 0;
    while read < BODY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        read += chunk.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `localhost` is the one name that resolves with no network.
    #[tokio::test]
    async fn a_name_is_judged_on_the_addresses_that_it_resolves_to() {
        let receiver = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://localhost:{}", receiver.local_addr().unwrap().port());
        let refusal = build_client(Arc::default()).post(url).send().await.unwrap_err();
        assert_eq!(explain(&refusal), Failure::AddressNotAllowed);

        let resolver = Resolver(Policy::default().allow(["127.0.0.1".parse().unwrap()]).into());
        let mut found = resolver.resolve("localhost".parse().unwrap()).await.unwrap().peekable();
        assert!(found.peek().is_some() && found.all(|address| address.is_ipv4()));
    }
}
