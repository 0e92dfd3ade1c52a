//! Serves the console: a page that is compiled into the binary, and that calls the admin API.
//!
//! The files hold no data, so they need no key. They are in `page/`, as the browser gets them.

use std::sync::LazyLock;

use axum::{
    Router,
    extract::Path,
    http::{
        HeaderMap, StatusCode,
        header::{
            CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH,
            REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
        },
    },
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use sha2::{Digest, Sha256};

/// The Content Security Policy. The page may load from and call only this server. No Trusted Types
/// policy is allowed, so no script can turn a string into markup. What users and agents wrote
/// therefore stays text, even if the page has a bug.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

struct File {
    name: &'static str,
    media_type: &'static str,
    text: &'static str,
}

macro_rules! files {
    ($($media_type:literal: $($name:literal)+;)+) => {
        [$($(File {
            name: $name,
            media_type: concat!($media_type, "; charset=utf-8"),
            text: include_str!(concat!("page/", $name)),
        },)+)+]
    };
}

static PAGE: [File; 1] = files! { "text/html": "index.html"; };

static ASSETS: &[File] = &files! {
    "image/svg+xml": "icon.svg";
    "text/css":
        "base.css" "chat.css" "children.css" "list.css" "overview.css" "shell.css" "task.css"
        "tenants.css" "timeline.css" "widgets.css";
    "text/javascript":
        "actions.js" "activity.js" "api.js" "audit.js" "bulk.js" "changes.js" "chart.js" "chat.js"
        "children.js" "chooser.js" "command.js" "composer.js" "content.js" "dialog.js" "dom.js"
        "drafts.js" "entries.js" "figures.js" "filters.js" "focus.js" "follow.js" "format.js"
        "icons.js" "json.js" "keys.js" "list.js" "live.js" "main.js" "more.js" "overview.js"
        "parts.js" "pieces.js" "retry.js" "router.js" "rows.js" "scale.js" "schedules.js"
        "screen.js" "send.js" "sender.js" "series.js" "server.js" "shell.js" "sign-in.js"
        "signal.js" "states.js" "task.js" "tenant-api.js" "tenant-form.js" "tenant-list.js"
        "tenant.js" "tenants.js" "theme.js" "timeline.js" "toast.js" "tokens.js" "versions.js"
        "webhooks.js" "widgets.js";
};

/// One ETag for all the files, since files from different builds do not work together.
static TAG: LazyLock<String> = LazyLock::new(|| {
    let files = PAGE.iter().chain(ASSETS);
    let hash = files.fold(Sha256::new(), |hash, file| hash.chain_update(file.text));
    format!("\"{}\"", hex::encode(&hash.finalize()[..16]))
});

pub(super) fn routes() -> Router {
    Router::new()
        .route("/console", get(async |headers| serve(&PAGE[0], &headers)))
        // The page's URLs are relative, so that it works under a path prefix. A trailing slash
        // would change what they resolve to.
        .route("/console/", get(Redirect::temporary("../console")))
        .route("/console/{name}", get(asset))
}

pub(crate) const HOW_TO_OPEN: &str = "The console and the admin API are off, because this server has \
    no admin key.\nMake one with `taskhold keygen`, set it as `admin_key` under `[server]`, and \
    reload or restart.";

/// The route that stands in for the console while there is no admin API.
pub(crate) fn closed_console() -> Router {
    let advice = get((StatusCode::NOT_FOUND, HOW_TO_OPEN));
    Router::new().route("/console", advice.clone()).route("/console/", advice)
}

async fn asset(Path(name): Path<String>, headers: HeaderMap) -> Response {
    match ASSETS.iter().find(|file| file.name == name) {
        Some(file) => serve(file, &headers),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

fn serve(file: &File, request: &HeaderMap) -> Response {
    let headers = [
        (CACHE_CONTROL, "no-cache"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (ETAG, TAG.as_str()),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    // The header may list several tags, and a proxy that compresses marks them as weak.
    let known = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    if known.is_some_and(|tags| tags.contains(TAG.as_str())) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, [(CONTENT_TYPE, file.media_type)], file.text).into_response()
}
