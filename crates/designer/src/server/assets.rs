//! The files of the web app, embedded from the folder that the build script names.

use axum::{
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use mime_guess::mime;
use rust_embed::Embed;

use crate::{Error, Result};

#[derive(Embed)]
#[folder = "$LODESTATE_WEB_FOLDER"]
struct Assets;

/// Why the build script left the app out; empty if it did not.
const REASON_MISSING: &str = env!("LODESTATE_WEB_MISSING");

pub(crate) fn require_app() -> Result<()> {
    if Assets::get("index.html").is_some() {
        return Ok(());
    }
    Err(Error::new(format!(
        "this binary was built without the designer, because {REASON_MISSING}; \
         use a release, or build it again with Node.js 20.19 or later and npm"
    )))
}

pub(super) async fn file(uri: Uri) -> Response {
    let path = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    let Some(asset) = Assets::get(path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = mime_guess::from_path(path).first_or_octet_stream();
    let charset = if media_type.type_() == mime::TEXT {
        "; charset=utf-8"
    } else {
        ""
    };
    (
        [(CONTENT_TYPE, format!("{media_type}{charset}"))],
        asset.data,
    )
        .into_response()
}
