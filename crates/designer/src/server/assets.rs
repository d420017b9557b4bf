//! The files of the web app, as the build script embedded them.

use axum::{
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};

use crate::{Error, Result};

include!(concat!(env!("OUT_DIR"), "/app.rs"));

pub(crate) fn require_app() -> Result<()> {
    MISSING.map_or(Ok(()), |reason| {
        Err(Error::new(format!(
            "this binary was built without the designer, because {reason}; \
             use a release, or build it again with Node.js 20.19 or later and npm"
        )))
    })
}

pub(super) async fn file(uri: Uri) -> Response {
    let path = if uri.path() == "/" { "/index.html" } else { uri.path() };
    let Some((_, content)) = FILES.iter().find(|(name, _)| *name == path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("woff2") => "font/woff2",
        _ => "text/plain; charset=utf-8",
    };
    ([(CONTENT_TYPE, media_type)], *content).into_response()
}
