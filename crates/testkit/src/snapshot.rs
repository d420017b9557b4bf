//! Snapshots of whole runs, and the one place that rewrites what differs from run to run.

use std::fmt::Write;
use std::panic::Location;
use std::path::Path;

use crate::command::Output;
use crate::scratch::scratch_root;

/// Regular expressions and their replacements, applied in this order.
const FILTERS: &[(&str, &str)] = &[
    // Names from `unique`. A project's own have become `$NAME` and `$NS` by now.
    (
        r"\b(project|ns|account|volume|cluster|node|file|journal)-\d{5}\b",
        "[$1]",
    ),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "[uid]"),
    (r"\b[0-9a-f]{16,64}\b", "[digest]"),
    // The name of a derived Secret ends in a keyed digest.
    (
        r"-(env|secret-files|scripts)-[0-9a-f]{10}\b",
        "-$1-[digest]",
    ),
    // Kubernetes ends the name of a Deployment's pod with a hash and five random
    // characters, and that of other pods with the five alone. It draws both from an
    // alphabet without vowels.
    (
        r"-[b-df-hj-np-tv-xz24-9]{8,10}-[b-df-hj-np-tv-xz24-9]{5}\b",
        "-[suffix]",
    ),
    (r"\b([Pp]od \S+)-[b-df-hj-np-tv-xz24-9]{5}\b", "$1-[suffix]"),
    (r"\b(127\.0\.0\.1|localhost):\d+", "$1:[port]"),
    (r"\b10\.231\.\d+\.2:\d+", "[node ip]:[port]"),
    (r"\b10\.231\.\d+\.2\b", "[node ip]"),
    (r"\b10\.232\.\d+\.\d+\b", "[pod ip]"),
    (r"\b10\.96\.\d+\.\d+\b", "[cluster ip]"),
    // The port of an endpoint on loopback, and any port in the range of node ports.
    (r"(host: 127\.0\.0\.1\s+port: )\d+", "$1[port]"),
    (r#"([Pp]ort"?: |\S:)3[0-2]\d{3}\b"#, "$1[port]"),
    (
        r"\b\d{4}-\d\d-\d\d((T| at | )\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC)?)?",
        "[time]",
    ),
    // Only measured durations. One that a test has set, such as a timeout, stays.
    (
        r"(?m)^((Applied|Applying|Destroyed|Destroying|Rolled|Rolling) .*? (in|after)) (\d+m )?[\d.]+s\b",
        "$1 [duration]",
    ),
    (r"(?m)^([✓✗-] \S+: \w+) \((\d+m )?[\d.]+s\)$", "$1"),
    (
        r"(\((?:applied|destroyed) by .*), (just now|.* ago)\)",
        "$1, [time])",
    ),
    (r"(uid \d+|[\w.-]+)@\[host\]", "[user]@[host]"),
    (
        r"\(process \d+, run [0-9a-f]+\)",
        "(process [pid], run [id])",
    ),
];

impl Output {
    /// Asserts that the command line, the exit code and both streams are as in the snapshot `name`.
    ///
    /// For a test in `tests/it/pruning.rs`, that is the file
    /// `tests/it/snapshots/pruning/NAME.snap`. `INSTA_UPDATE=always` writes it. Runs that
    /// must print the same may share a name.
    #[track_caller]
    pub fn snapshot(&self, name: &str) -> Self {
        snapshot_runs(name, std::slice::from_ref(self));
        self.clone()
    }
}

/// Like [`Output::snapshot`], with several runs in one file.
#[track_caller]
pub fn snapshot_runs(name: &str, runs: &[Output]) {
    let test_file = Path::new(Location::caller().file());
    let folder = test_file
        .with_file_name("snapshots")
        .join(test_file.file_stem().unwrap());
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(checkout().join(folder));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.set_filters(FILTERS.iter().copied());
    let text = runs.iter().map(transcript).collect::<Vec<_>>().join("\n");
    settings.bind(|| insta::assert_snapshot!(name, text));
}

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

fn transcript(run: &Output) -> String {
    let code = run
        .exit_code
        .map_or("none".to_owned(), |code| code.to_string());
    let mut text = format!("$ {}\nexit code: {code}\n", run.line);
    for (stream, printed) in [
        ("stdout", run.stdout.clone()),
        ("stderr", sort_progress(&run.stderr)),
    ] {
        if !printed.trim().is_empty() {
            writeln!(text, "----- {stream}\n{}", printed.trim_matches('\n')).unwrap();
        }
    }
    for (value, placeholder) in run.placeholders.iter().chain(&machine_placeholders()) {
        text = text.replace(value, placeholder);
    }
    text
}

/// The folders and the name of this machine. A folder comes before those that may hold it.
fn machine_placeholders() -> [(String, &'static str); 4] {
    let host = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    [
        (scratch_root().display().to_string(), "[scratch]"),
        (
            lodestate_download::cache_dir()
                .unwrap()
                .display()
                .to_string(),
            "[cache]",
        ),
        (format!("{}/", checkout().display()), "[checkout]/"),
        (format!("@{host}"), "@[host]"),
    ]
}

/// Instances and their objects are applied concurrently, so their progress lines come in any order.
///
/// This sorts each stretch of such lines by instance. It drops what only a slow step or
/// an empty cache causes: downloads, `waiting for` lines, and the early warnings that
/// start with `!`. The summary repeats a warning that turns out to matter.
fn sort_progress(stderr: &str) -> String {
    let mut in_warning = false;
    let mut depends_on_timing = |line: &str| {
        in_warning = line.starts_with("! ") || in_warning && line.starts_with("    ");
        in_warning
            || line.starts_with("Downloading ")
            || Progress::parse(line)
                .is_some_and(|progress| progress.message.starts_with("waiting for "))
    };
    let mut lines: Vec<_> = stderr
        .lines()
        .filter(|line| !depends_on_timing(line))
        .collect();
    let both_progress =
        |one: &&str, next: &&str| Progress::parse(one).and(Progress::parse(next)).is_some();
    for stretch in lines.chunk_by_mut(both_progress) {
        stretch.sort_by_key(|line| Progress::parse(line));
    }
    lines.join("\n")
}

/// A line such as `  web: created Service shop/web` or `✓ web: ready`. The fields are in
/// sorting order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Progress<'a> {
    instance: &'a str,
    is_outcome: bool,
    message: &'a str,
}

impl<'a> Progress<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let outcome = ["✓ ", "✗ ", "- "]
            .iter()
            .find_map(|sign| line.strip_prefix(sign));
        let (instance, message) = outcome.or(line.strip_prefix("  "))?.split_once(": ")?;
        // The lines of an error are indented in the same way, and must keep their order.
        let verb = message.split(' ').next()?;
        let is_step = verb.ends_with("ed") || ["waiting", "run", "kept"].contains(&verb);
        let is_progress = !instance.contains(' ') && (outcome.is_some() || is_step);
        is_progress.then_some(Self {
            instance,
            is_outcome: outcome.is_some(),
            message,
        })
    }
}
