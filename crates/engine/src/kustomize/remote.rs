//! The URLs that Kustomize takes in place of a path.

#[derive(Debug, PartialEq)]
pub(super) enum Remote {
    /// One file.
    Download,
    /// A folder of a git repository.
    Git {
        url: String,
        reference: String,
        folder: String,
        with_submodules: bool,
        /// Whether nothing in the URL says that it is a repository's, and not a file's.
        may_be_file: bool,
    },
}

impl Remote {
    /// None for a path. Only a location that `may_be_folder` can be in a repository.
    pub(super) fn of(location: &str, may_be_folder: bool) -> Option<Self> {
        let is_marked = location.starts_with("git::");
        let location = location.trim_start_matches("git::");
        let (address, query) = location.split_once('?').unwrap_or((location, ""));
        let is_web = ["http://", "https://"]
            .iter()
            .any(|it| address.starts_with(it));
        let is_file = [".yaml", ".yml", ".json"]
            .iter()
            .any(|it| address.ends_with(it));
        if is_web && (is_file || !may_be_folder) {
            return Some(Self::Download);
        }
        let (host, path) = split_host(address).filter(|_| may_be_folder)?;
        let (repository, folder) = split_repository(path, host == "file://");
        let parameter = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs
                .find(|(key, _)| key == name)
                .map(|(_, it)| it.into_owned())
        };
        let reference = parameter("ref").or_else(|| parameter("version"));
        let is_marked = is_marked
            || reference.is_some()
            || [".git", "_git/", "//"].iter().any(|it| path.contains(it));
        let is_off = |it: String| matches!(&*it.to_lowercase(), "false" | "f" | "0");
        Some(Self::Git {
            with_submodules: !parameter("submodules").is_some_and(is_off),
            may_be_file: is_web && !is_marked,
            url: format!("{host}{repository}"),
            reference: reference.unwrap_or_else(|| "HEAD".to_owned()),
            folder: folder.trim_matches('/').to_owned(),
        })
    }
}

/// What comes before a repository's path, with its separator, and the rest.
fn split_host(address: &str) -> Option<(&str, &str)> {
    if let Some(path) = address.strip_prefix("file://") {
        return Some(("file://", path));
    }
    if let Some(path) = address.strip_prefix("github.com") {
        return Some(("https://github.com/", path.strip_prefix(['/', ':'])?));
    }
    let end = match address.find("://") {
        Some(scheme) => scheme + 3 + address[scheme + 3..].find('/')?,
        None => address
            .find(['/', ':'])
            .filter(|end| address[..*end].contains('@'))?,
    };
    Some(address.split_at(end + 1))
}

/// With no mark of its end, a repository's path is an owner and a name.
fn split_repository(path: &str, is_local: bool) -> (&str, &str) {
    let after_segment = |start: usize| path[start..].find('/').map_or(path.len(), |it| start + it);
    let azure = path
        .find("_git/")
        .map(|it| after_segment(it + "_git/".len()));
    let end = azure
        .or(path.find("//"))
        .or(path.find(".git/").map(|it| it + ".git".len()))
        .or(path
            .find('/')
            .filter(|_| !is_local)
            .map(|it| after_segment(it + 1)));
    path.split_at(end.unwrap_or(path.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_as_kustomize_splits_it() {
        for (location, expected) in [
            (
                "https://example.com/a/b//deploy/x?ref=v1",
                "https://example.com/a/b v1 deploy/x",
            ),
            (
                "github.com/a/b/deploy?version=v1",
                "https://github.com/a/b v1 deploy",
            ),
            (
                "git@example.com:a/g/b.git/deploy",
                "git@example.com:a/g/b.git HEAD deploy",
            ),
            (
                "ssh://git@example.com:22/a/b.git",
                "ssh://git@example.com:22/a/b.git HEAD ",
            ),
            (
                "https://example.com/a/p/_git/b/deploy",
                "https://example.com/a/p/_git/b HEAD deploy",
            ),
            (
                "file:///srv/a/b//deploy?ref=main",
                "file:///srv/a/b main deploy",
            ),
        ] {
            let Some(Remote::Git {
                url,
                reference,
                folder,
                ..
            }) = Remote::of(location, true)
            else {
                panic!("{location}");
            };
            assert_eq!(format!("{url} {reference} {folder}"), expected);
        }
        assert_eq!(
            Remote::of("https://example.com/a/b.yaml", true),
            Some(Remote::Download)
        );
        assert_eq!(Remote::of("../base", true), None);
        for (location, expected) in [
            ("https://example.com/a/latest/install", (true, true)),
            (
                "https://example.com/a/b?ref=v1&submodules=false",
                (false, false),
            ),
            ("https://example.com/a/b//deploy", (false, true)),
        ] {
            let Some(Remote::Git {
                may_be_file,
                with_submodules,
                ..
            }) = Remote::of(location, true)
            else {
                panic!("{location}");
            };
            assert_eq!((may_be_file, with_submodules), expected, "{location}");
        }
    }
}
