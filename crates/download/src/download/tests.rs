use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use super::*;

/// Gives these replies in turn, and then refuses connections.
fn serve(replies: &'static [(u16, &'static str)]) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "http://user:hunter2@{}/a/file?key=hunter2",
        listener.local_addr().unwrap()
    );
    std::thread::spawn(move || {
        for (status, body) in replies {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            write!(
                stream,
                "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    url.parse().unwrap()
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

async fn get(cache: &Path, url: &Url, content: &str) -> Result<Download> {
    through_cache(
        cache,
        url,
        Some(&digest(content)),
        &(Arc::new(|_: &str, _, _| ()) as Progress),
    )
    .await
}

#[tokio::test]
async fn a_cached_file_needs_no_network() {
    let cache = tempfile::tempdir().unwrap();
    let url = serve(&[(503, ""), (200, "good")]);
    for _ in 0..2 {
        assert_eq!(
            fs::read(get(cache.path(), &url, "good").await.unwrap().path).unwrap(),
            b"good"
        );
    }
}

#[tokio::test]
async fn a_wrong_digest_is_refused_every_time_and_nothing_is_kept() {
    let cache = tempfile::tempdir().unwrap();
    let url = serve(&[(200, "evil"), (200, "evil")]);
    for _ in 0..2 {
        assert!(matches!(
            get(cache.path(), &url, "good").await,
            Err(Error::Digest { .. })
        ));
    }
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_damaged_cache_entry_is_fetched_again() {
    let cache = tempfile::tempdir().unwrap();
    let url = serve(&[(200, "good")]);
    fs::write(cache.path().join(digest("good")), "damaged").unwrap();
    assert_eq!(
        fs::read(get(cache.path(), &url, "good").await.unwrap().path).unwrap(),
        b"good"
    );
}

#[tokio::test]
async fn errors_leave_out_credentials() {
    let cache = tempfile::tempdir().unwrap();
    let url = serve(&[(404, "")]);
    let message = get(cache.path(), &url, "good")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("/a/file: the server answered 404") && !message.contains("hunter2"),
        "{message}"
    );
}

#[tokio::test]
async fn the_mirror_is_verified_too() {
    let mirror = tempfile::tempdir().unwrap();
    fs::create_dir(mirror.path().join("example.test")).unwrap();
    fs::write(mirror.path().join("example.test/file"), "good").unwrap();
    let url: Url = "https://example.test/file".parse().unwrap();
    assert_eq!(
        from_mirror(mirror.path(), &url, None)
            .await
            .unwrap()
            .unwrap()
            .sha256,
        digest("good")
    );
    assert!(matches!(
        from_mirror(mirror.path(), &url, Some(&digest("x"))).await,
        Err(Error::Digest { .. })
    ));
    assert!(
        from_mirror(mirror.path(), &url.join("other").unwrap(), None)
            .await
            .unwrap()
            .is_none()
    );
}

#[test]
fn a_digest_cannot_name_another_file() {
    assert!(parse_digest("../../secret").is_err());
    assert_eq!(
        parse_digest(&format!("sha256:{}", digest("a").to_uppercase())).unwrap(),
        digest("a")
    );
}
