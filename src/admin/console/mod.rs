//! The console's page and its assets.

pub fn routes() -> axum::Router {
    axum::Router::new()
}
