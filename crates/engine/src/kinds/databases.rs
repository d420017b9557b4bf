//! Programs that convert their files when a newer version starts, after which an older one
//! refuses those or damages them. They are known by the names of their images.

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::Value;

use super::pods;

/// The files of these change only with the first number of the version.
const BY_MAJOR: &[&str] = &["pgvector", "postgis", "postgres", "postgresql"];
const OTHERS: &[&str] = &[
    "cassandra",
    "clickhouse",
    "clickhouse-server",
    "cockroach",
    "couchdb",
    "elasticsearch",
    "etcd",
    "influxdb",
    "kafka",
    "mariadb",
    "mongo",
    "mongodb",
    "mysql",
    "neo4j",
    "opensearch",
    "percona-server",
    "rabbitmq",
    "redis",
    "scylla",
    "timescaledb",
    "valkey",
];

/// The images of the databases in a workload that has volumes.
pub(crate) fn images<'a>(
    key: &Key,
    workload: &'a Value,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let containers = items(&pods::spec(key, workload)["containers"]).iter();
    let has_volumes = !pods::pvcs(key, workload).is_empty();
    containers
        .map(|it| text(&it["image"]))
        .filter(move |image| {
            let (name, _) = pods::name_and_tag(image);
            has_volumes && (BY_MAJOR.contains(&name) || OTHERS.contains(&name))
        })
}

/// Whether the image `to` may be unable to read what `from` has written. It may if a tag
/// tells no version.
pub(crate) fn is_downgrade(from: &str, to: &str) -> bool {
    let [(name, newer), (other, older)] = [from, to].map(pods::name_and_tag);
    let counted = if BY_MAJOR.contains(&name) {
        1
    } else {
        usize::MAX
    };
    let version = |tag: &str| {
        let bare = tag.trim_start_matches(['v', 'p', 'g']);
        let numbers = bare.split(['-', '_']).next().unwrap_or_default().split('.');
        Vec::from_iter(numbers.map_while(|it| it.parse::<u64>().ok()).take(counted))
    };
    let [newer, older] = [newer, older].map(version);
    from != to && (name != other || newer.is_empty() || older < newer)
}

#[cfg(test)]
mod tests {
    use super::is_downgrade;

    #[test]
    fn only_a_version_that_is_known_to_read_the_files_is_no_downgrade() {
        for (from, to, expected) in [
            ("postgres:17", "postgres:16.4", true),
            (
                "postgres:17.2-alpine",
                "mirror.test:5000/library/postgres:17.1",
                false,
            ),
            ("postgres:16", "postgres:17", false),
            ("postgres:latest", "postgres:17", true),
            ("postgres:17", "postgres@sha256:00", true),
            ("pgvector/pgvector:pg17", "pgvector/pgvector:pg16", true),
            ("mysql:8.4.1", "mysql:8.0.36", true),
            ("mysql:8.10", "mysql:8.9", true),
            ("mariadb:11", "mysql:12", true),
            ("mysql", "mysql", false),
        ] {
            assert_eq!(is_downgrade(from, to), expected, "{from} to {to}");
        }
    }
}
