//! Downloads that are cached by digest and verified on every use.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use url::Url;

use crate::error::{Error, Result, no_client, on, with_causes};
use crate::files::{blocking, cache_dir, digest_of, dir_from_env, private_dir};

const ATTEMPTS: u32 = 3;

/// Told of each download's name, the bytes received so far, and the total if the server gave one.
pub type Progress = Arc<dyn Fn(&str, u64, Option<u64>) + Send + Sync>;

/// A file in the mirror or the cache. Read it; do not change or move it.
#[derive(Debug, Clone)]
pub struct Download {
    /// Where the file is. Its name need not resemble the URL.
    pub path: PathBuf,
    /// The digest of its content, as lower-case hexadecimal.
    pub sha256: String,
}

/// The settings of an HTTP client that trusts the system's roots and gives up on a silent server.
pub fn http_builder() -> reqwest::ClientBuilder {
    // This fails only when a provider is already installed, which serves as well.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("lodestate/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(60))
}

/// Finds `url` in `LODESTATE_MIRROR`, then in the cache, then on the network.
///
/// `sha256` is hexadecimal, with or without `sha256:` before it. The cache is keyed by
/// digest, so without one it is filled but not consulted.
pub async fn download(url: &str, sha256: Option<&str>, progress: &Progress) -> Result<Download> {
    let url = Url::parse(url).map_err(|error| Error::Url(format!("{url:?}: {error}")))?;
    let pin = sha256.map(parse_digest).transpose()?;
    if let Some(mirror) = dir_from_env("LODESTATE_MIRROR")
        && let Some(found) = from_mirror(&mirror, &url, pin.as_deref()).await?
    {
        return Ok(found);
    }
    through_cache(
        &private_dir(&cache_dir()?.join("downloads"))?,
        &url,
        pin.as_deref(),
        progress,
    )
    .await
}

fn parse_digest(text: &str) -> Result<String> {
    let digits = text.strip_prefix("sha256:").unwrap_or(text);
    let valid = digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid
        .then(|| digits.to_ascii_lowercase())
        .ok_or_else(|| Error::MalformedDigest(text.to_owned()))
}

async fn from_mirror(mirror: &Path, url: &Url, pin: Option<&str>) -> Result<Option<Download>> {
    // Parsing has resolved `..` in the path, but a host may still be spelt that way.
    let Some(host) = url.host_str().filter(|host| !host.starts_with('.')) else {
        return Ok(None);
    };
    let path = mirror.join(host).join(url.path().trim_start_matches('/'));
    let found = existing(std::path::absolute(&path).map_err(on("read", &path))?).await?;
    if let Some(found) = &found {
        verify(&path.display().to_string(), pin, &found.sha256)?;
    }
    Ok(found)
}

async fn through_cache(
    cache: &Path,
    url: &Url,
    pin: Option<&str>,
    progress: &Progress,
) -> Result<Download> {
    if let Some(pin) = pin
        && let Some(cached) = existing(cache.join(pin)).await?
        && cached.sha256 == pin
    {
        return Ok(cached);
    }
    let mut attempt = 1;
    let (file, sha256) = loop {
        match fetch(cache, url, progress).await {
            Err(error) if attempt < ATTEMPTS && may_pass(&error) => {
                tokio::time::sleep(Duration::from_millis(300) * attempt).await;
                attempt += 1;
            }
            outcome => break outcome?,
        }
    };
    verify(&shown(url), pin, &sha256)?;
    let path = cache.join(&sha256);
    file.persist(&path)
        .map_err(|failure| on("write", &path)(failure.error))?;
    Ok(Download { path, sha256 })
}

/// The file at `path` with its digest; none if there is no such file.
pub async fn existing(path: PathBuf) -> Result<Option<Download>> {
    use ErrorKind::{IsADirectory, NotADirectory, NotFound};
    blocking(move || match digest_of(&path) {
        Ok(sha256) => Ok(Some(Download { path, sha256 })),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => Ok(None),
        Err(error) => Err(on("read", &path)(error)),
    })
    .await
}

async fn fetch(cache: &Path, url: &Url, progress: &Progress) -> Result<(NamedTempFile, String)> {
    let failed = |error: reqwest::Error| Error::Download {
        url: shown(url),
        cause: with_causes(&error.without_url()),
    };
    let mut response = http_builder()
        .build()
        .map_err(no_client)?
        .get(url.clone())
        .send()
        .await
        .map_err(failed)?;
    if !response.status().is_success() {
        return Err(Error::Status {
            url: shown(url),
            status: response.status(),
        });
    }
    let name = url.path().rsplit('/').next().unwrap_or_default();
    let mut file = NamedTempFile::new_in(cache).map_err(on("write to", cache))?;
    let mut hasher = Sha256::new();
    let mut done = 0;
    let total = response.content_length();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        file.write_all(&chunk).map_err(on("write to", cache))?;
        hasher.update(&chunk);
        done += chunk.len() as u64;
        progress(name, done, total);
    }
    if total.is_none() {
        progress(name, done, Some(done));
    }
    Ok((file, hex::encode(hasher.finalize())))
}

fn may_pass(error: &Error) -> bool {
    match error {
        Error::Status { status, .. } => status.is_server_error() || status.as_u16() == 429,
        other => matches!(other, Error::Download { .. }),
    }
}

fn verify(origin: &str, pin: Option<&str>, found: &str) -> Result<()> {
    match pin {
        Some(expected) if expected != found => Err(Error::Digest {
            origin: origin.into(),
            expected: expected.into(),
            found: found.into(),
        }),
        _ => Ok(()),
    }
}

/// The URL without the parts that can carry credentials.
fn shown(url: &Url) -> String {
    format!(
        "{}://{}",
        url.scheme(),
        &url[url::Position::BeforeHost..url::Position::AfterPath]
    )
}

#[cfg(test)]
mod tests;
