//! Where deliveries may go, and the limits on their duration and concurrency. It does no I/O.

use std::{net::IpAddr, str::FromStr, time::Duration};

use ipnet::IpNet;
use url::{Host, Url};

use super::address;

/// Where a server's deliveries may go. By default that is any public address, and no other.
///
/// ```
/// # use taskhold_core as taskhold;
/// # fn main() -> Result<(), taskhold::push::InvalidRule> {
/// use taskhold::push::Policy;
///
/// let policy = Policy::default()
///     .allow(["10.2.0.0/16".parse()?])
///     .hosts(["hooks.internal".parse()?, "*.example.com".parse()?]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    allow: Vec<AddressRange>,
    hosts: Option<Vec<HostPattern>>,
    pub(super) timeout: Duration,
    #[doc(hidden)]
    pub per_host: usize,
}

impl Default for Policy {
    fn default() -> Self {
        Self { allow: Vec::new(), hosts: None, timeout: Duration::from_secs(15), per_host: 64 }
    }
}

impl Policy {
    /// Lets deliveries reach these ranges too, though they are private, loopback or special.
    pub fn allow(mut self, ranges: impl IntoIterator<Item = AddressRange>) -> Self {
        self.allow.extend(ranges);
        self
    }

    /// Lets deliveries go to these hosts only. A config for another host is stored, but its host is
    /// neither looked up nor contacted. A listed host must still have an address that is public or
    /// [allowed](Self::allow).
    pub fn hosts(mut self, hosts: impl IntoIterator<Item = HostPattern>) -> Self {
        self.hosts.get_or_insert_default().extend(hosts);
        self
    }

    /// How long a receiver has to answer, connecting included; 15 seconds by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The most deliveries that a node makes at once for one tenant to one host and port; 64 by
    /// default, and never less than 1.
    pub fn max_per_host(self, deliveries: usize) -> Self {
        Self { per_host: deliveries.max(1), ..self }
    }

    pub(super) fn permits(&self, address: IpAddr) -> bool {
        let effective = address::effective(address);
        address::is_public(address) || self.allow.iter().any(|range| range.0.contains(&effective))
    }

    /// Returns false if it is clear without a DNS look-up that the URL's address is not permitted.
    pub(super) fn may_permit(&self, url: &Url) -> bool {
        match url.host() {
            Some(Host::Ipv4(address)) => self.permits(address.into()),
            Some(Host::Ipv6(address)) => self.permits(address.into()),
            Some(Host::Domain(name)) if unrooted(name).rsplit('.').next() == Some("localhost") => {
                self.permits([127, 0, 0, 1].into()) || self.permits([0, 0, 0, 0, 0, 0, 0, 1].into())
            }
            name => name.is_some(),
        }
    }

    pub(super) fn lists(&self, url: &Url) -> bool {
        let host = unrooted(url.host_str().unwrap_or_default());
        self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(|pattern| pattern.matches(host)))
    }
}

/// Removes a trailing dot, since `example.com.` and `example.com` are the same host.
pub(super) fn unrooted(host: &str) -> &str {
    host.strip_suffix('.').unwrap_or(host)
}

/// A range of addresses such as `10.2.0.0/16` or `fd00::/8`, or a single address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressRange(IpNet);

impl FromStr for AddressRange {
    type Err = InvalidRule;

    fn from_str(text: &str) -> Result<Self, InvalidRule> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| InvalidRule::Range(text.into()))
    }
}

/// A host's name or address, or `*.example.com` for every name under `example.com`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    /// The host, normalized in the same way as the host of a parsed URL.
    host: String,
    names_under: bool,
}

impl HostPattern {
    fn matches(&self, host: &str) -> bool {
        let rest = host.strip_suffix(&self.host);
        rest.is_some_and(
            |rest| if self.names_under { rest.ends_with('.') } else { rest.is_empty() },
        )
    }
}

impl FromStr for HostPattern {
    type Err = InvalidRule;

    fn from_str(text: &str) -> Result<Self, InvalidRule> {
        let (host, names_under) =
            text.strip_prefix("*.").map_or((text, false), |host| (host, true));
        let host = host.parse().map(Host::Ipv6).or_else(|_| Host::parse(unrooted(host)));
        match host {
            Ok(Host::Domain(host)) if !host.contains('*') => Ok(Self { host, names_under }),
            Ok(address @ (Host::Ipv4(_) | Host::Ipv6(_))) if !names_under => {
                Ok(Self { host: address.to_string(), names_under })
            }
            _ => Err(InvalidRule::Host(text.into())),
        }
    }
}

/// The text is not a rule for a [`Policy`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidRule {
    /// It is not an [`AddressRange`].
    #[error("{0:?} is not a range of addresses; write one like 10.2.0.0/16")]
    Range(String),
    /// It is not a [`HostPattern`].
    #[error("{0:?} is not a host; write one like example.com or *.example.com, with no port")]
    Host(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(host: &str) -> Url {
        format!("http://{host}/hook").parse().unwrap()
    }

    #[test]
    fn an_allowed_range_opens_itself_and_nothing_else() {
        let policy = Policy::default().allow(["10.2.0.0/16", "::1"].map(|r| r.parse().unwrap()));
        let permits = |address: &str| policy.permits(address.parse().unwrap());
        assert_eq!(["10.2.9.9", "::ffff:10.2.9.9", "::1", "11.0.0.0"].map(permits), [true; 4]);
        assert_eq!(["10.3.0.0", "127.0.0.1", "fd00::1"].map(permits), [false; 3]);
    }

    #[test]
    fn no_spelling_of_loopback_passes() {
        let spellings = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. ①②⑦.0.0.1 0
                         [::1] [::ffff:7f00:1] localhost LOCALHOST. app.localhost";
        for host in spellings.split_whitespace() {
            assert!(!Policy::default().may_permit(&url(host)), "{host}");
        }
        assert!(Policy::default().may_permit(&url("localhost.example")));
    }

    #[test]
    fn a_list_of_hosts_matches_whole_labels() {
        let hosts = ["Hooks.Example", "*.b.example", "::1", "127.0.0.1"];
        let policy = Policy::default().hosts(hosts.map(|host| host.parse().unwrap()));
        for host in ["hooks.example", "HOOKS.example.:8", "x.y.b.example", "[::1]", "127.1"] {
            assert!(policy.lists(&url(host)), "{host}");
        }
        for host in ["a.hooks.example", "hooks.example.test", "b.example", "ab.example"] {
            assert!(!policy.lists(&url(host)), "{host}");
        }
        assert!(Policy::default().lists(&url("any.example")));
        assert!(!Policy::default().hosts([]).lists(&url("any.example")));
    }

    #[test]
    fn a_rule_that_could_never_match_is_refused() {
        for host in ["", "*", "a.*.example", "a.example:80", "https://a.example", "*.10.0.0.1"] {
            assert!(host.parse::<HostPattern>().is_err(), "{host}");
        }
        for range in ["", "10.0.0.0/33", "10.0.0", "a.example"] {
            assert!(range.parse::<AddressRange>().is_err(), "{range}");
        }
    }
}
