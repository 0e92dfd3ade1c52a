//! Which agent a client command calls, and which credentials may go to it.

use std::{env, time::Duration};

use reqwest::{Method, RequestBuilder};
use taskhold_client::{self as client, Binding, Client, Reason, outbound};
use url::Url;

use super::{
    failure::{Cause, Failure, Result},
    text::quoted,
};

/// Where `taskhold serve` listens unless it is told otherwise.
const LOCAL_SERVER: &str = "http://127.0.0.1:8080";
const ADMIN_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Target {
    /// The agent's URL, or its card's [default: TASKHOLD_URL, or local]
    #[arg(long, global = true)]
    pub url: Option<String>,

    /// The tenant to call
    #[arg(long, global = true)]
    pub tenant: Option<String>,

    /// A bearer token [default: TASKHOLD_TOKEN, for TASKHOLD_URL only]
    #[arg(long, global = true)]
    token: Option<String>,

    /// Another header to send; may be repeated
    #[arg(long = "header", short = 'H', global = true, value_name = "NAME: VALUE")]
    headers: Vec<String>,

    /// Another origin that may have the token and headers; may be repeated
    #[arg(long, global = true, value_name = "ORIGIN")]
    trust: Vec<String>,

    /// A binding other than the card's first
    #[arg(long, global = true)]
    binding: Option<BindingName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BindingName {
    Jsonrpc,
    Rest,
}

impl Target {
    /// The same settings, for another URL or the default one.
    pub(super) fn at(&self, url: Option<String>) -> Self {
        Self { url, ..self.clone() }
    }

    pub(super) async fn connect(&self) -> Result<Client> {
        Ok(self.builder()?.connect().await?)
    }

    pub(super) fn builder(&self) -> Result<client::Builder> {
        let (url, headers) = self.url_and_headers()?;
        let mut client = self.trust.iter().fold(Client::builder(url), client::Builder::trust);
        for (name, value) in headers {
            client = client.header(name, value);
        }
        if let Some(tenant) = &self.tenant {
            client = client.tenant(tenant);
        }
        Ok(match self.binding {
            Some(BindingName::Jsonrpc) => client.binding(Binding::JsonRpc),
            Some(BindingName::Rest) => client.binding(Binding::Rest),
            None => client,
        })
    }

    /// A request to `path` under the server's `/admin`.
    pub(super) fn admin_request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let (url, headers) = self.url_and_headers()?;
        let unusable = || Failure::input("The URL must be an http or https URL");
        let mut url = Url::parse(&url).map_err(|_| unusable())?;
        url.path_segments_mut().map_err(|()| unusable())?.pop_if_empty().push("admin").extend(path);
        let request = outbound::client(&url).request(method, url).timeout(ADMIN_TIMEOUT);
        Ok(headers.into_iter().fold(request, |request, (name, value)| request.header(name, value)))
    }

    fn url_and_headers(&self) -> Result<(String, Vec<(&str, String)>)> {
        let default_server = DefaultServer::from_env();
        let url = self.url.as_deref().unwrap_or(&default_server.url);
        let (mut token, mut headers) =
            (self.token.as_deref().or(default_server.token_for(url)), Vec::new());
        for header in &self.headers {
            // This is checked here because clap's error would quote the header and any secret in
            // it.
            let malformed = || Failure::input("A --header must have the form `NAME: VALUE`");
            let (name, value) = header.split_once(':').ok_or_else(malformed)?;
            token = token.filter(|_| !name.eq_ignore_ascii_case("authorization"));
            headers.push((name, value.trim().to_owned()));
        }
        headers.extend(token.map(|token| ("Authorization", format!("Bearer {token}"))));
        Ok((url.to_owned(), headers))
    }

    /// A command line that calls the same agent. It leaves out whatever may be a secret.
    pub(super) fn command(&self, words: &[&str]) -> String {
        let url = (self.url.as_deref().and_then(|url| Url::parse(url).ok()))
            .map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'));
        let flags = [("--url", &url), ("--tenant", &self.tenant)];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value.as_deref()?]));
        let words: Vec<_> = words.iter().copied().chain(flags.flatten()).map(quoted).collect();
        format!("taskhold {}", words.join(" "))
    }

    /// Adds a hint to a failure that a flag or a variable could fix.
    pub(super) fn advise(&self, failure: Failure) -> Failure {
        let Cause::Call(error) = &failure.cause else { return failure };
        let default_server = DefaultServer::from_env();
        let is_withheld = default_server.token.is_some()
            && self.url.as_deref().is_some_and(|url| default_server.token_for(url).is_none());
        let hint = match (error, error.reason()) {
            (client::Error::Unreachable { origin, .. }, _) if origin == LOCAL_SERVER => {
                "Start a server with `taskhold serve`, or name another with --url."
            }
            (_, Some(Reason::Unauthenticated)) if self.token.is_none() && is_withheld => {
                "TASKHOLD_TOKEN goes only to the origin of TASKHOLD_URL. Pass --token for this one."
            }
            (_, Some(Reason::Unauthenticated))
                if self.token.is_none() && default_server.token.is_none() =>
            {
                "Pass a key with --token, or set TASKHOLD_URL and TASKHOLD_TOKEN."
            }
            (_, Some(Reason::Unauthenticated))
                if error.to_string().contains("no headers were sent") =>
            {
                "If that origin is the same agent's, name it with --trust."
            }
            (_, Some(Reason::MethodNotFound)) => "This agent does not offer that operation.",
            _ => return failure,
        };
        failure.hint(hint.to_owned())
    }
}

/// The server that the environment names, and the token that is meant for it.
struct DefaultServer {
    url: String,
    token: Option<String>,
}

impl DefaultServer {
    fn from_env() -> Self {
        let read = |name| {
            let value = env::var_os(name).filter(|value| !value.is_empty())?;
            Some(value.to_string_lossy().into_owned())
        };
        let url = read("TASKHOLD_URL").unwrap_or_else(|| LOCAL_SERVER.into());
        Self { url, token: read("TASKHOLD_TOKEN") }
    }

    /// The token, if `url` has the same origin as the server that it is meant for. People forget
    /// that a token is in their environment, so `--url` alone must not send it to another server.
    fn token_for(&self, url: &str) -> Option<&str> {
        let origin = |url| Url::parse(url).ok().map(|url| url.origin());
        self.token
            .as_deref()
            .filter(|_| origin(url).is_some_and(|it| Some(it) == origin(&self.url)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environments_token_is_for_one_scheme_host_and_port() {
        let default_server =
            DefaultServer { url: "https://home.example/acme".into(), token: Some("key".into()) };
        for same in ["https://home.example", "https://HOME.example:443/other"] {
            assert_eq!(default_server.token_for(same), Some("key"), "{same}");
        }
        for other in [
            "http://home.example",
            "https://home.example:8443",
            "https://home.example.other.example",
            "https://home.example@other.example",
            "home.example",
        ] {
            assert_eq!(default_server.token_for(other), None, "{other}");
        }
    }
}
