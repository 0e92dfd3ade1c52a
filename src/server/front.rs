//! The parts that face clients, and that a reload replaces.

use std::sync::Arc;

use axum::Router;
use metrics_exporter_prometheus::PrometheusHandle;
use parking_lot::RwLock;
use taskhold_core::{Directory, readiness::Readiness, service::Service};
use url::Url;

use super::{Builder, StartError, Tls, access::KeyUse, layers};
use crate::{
    admin::{self, Admin, ControlHandle},
    transport::Transport,
};

/// The present routes and certificate. They are looked up for each request and each handshake, so
/// that a connection which is already open sees a change too. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Front(Arc<RwLock<(Router, Option<Tls>)>>);

impl Front {
    pub(super) fn router(&self) -> Router {
        self.0.read().0.clone()
    }

    pub(super) fn tls(&self) -> Option<Tls> {
        self.0.read().1.clone()
    }

    pub(super) fn replace(&self, router: Router, tls: Option<Tls>) {
        *self.0.write() = (router, tls);
    }
}

/// The parts that last as long as the server, around which its routes are built.
pub(super) struct Lasting {
    pub tenants: Arc<Directory>,
    pub admin: Arc<Admin>,
    pub readiness: Arc<Readiness>,
    pub metrics: Option<PrometheusHandle>,
    pub serves_operators: bool,
    /// The URL that cards advertise if there is no `public_url`.
    pub own_url: String,
}

impl Builder {
    pub(super) fn advertised_url(&self, own_url: &str) -> Result<(String, Url), StartError> {
        let text = self.public_url.as_deref().unwrap_or(own_url);
        let unusable = |_| StartError::Settings(format!("{text} is no URL; set `public_url`"));
        Ok((text.into(), text.parse().map_err(unusable)?))
    }

    /// Builds the routes for these settings, and the service behind them, which follows `previous`.
    pub(super) fn routes(
        &self,
        lasting: &Lasting,
        previous: &Service,
        keys: KeyUse,
        control: ControlHandle,
    ) -> Result<(Router, Arc<Service>), StartError> {
        let (public_url, url) = self.advertised_url(&lasting.own_url)?;
        let signer = self.signer.clone().and_then(Result::ok);
        let service = previous.replacement(self.guard(&url, &lasting.tenants, keys), public_url);
        let lists_grpc = self.advertise_grpc && cfg!(feature = "grpc");
        let service = Arc::new(service.signing_with(signer).with_grpc(lists_grpc));
        let transport = Transport {
            service: service.clone(),
            readiness: lasting.readiness.clone(),
            max_request_bytes: self.max_request_bytes,
            older_dialects: self.older_dialects,
        };
        let mut routes = layers::cors(transport.into_router(), &self.access.origins);
        if lasting.serves_operators {
            routes = routes.merge(match self.operators(&url, keys) {
                Some(operators) => {
                    lasting.admin.clone().routes(operators, lasting.metrics.clone(), control)
                }
                None => admin::closed_console(),
            });
        }
        Ok((layers::challenge(routes), service))
    }
}
