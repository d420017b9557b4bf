//! One of the `matches` of an HTTP rule.

use lodestate_model::json::items;
use serde_json::{Value, json};

/// What is part of a segment to a gateway, and ends one to many a backend.
const HIDDEN_SLASH: &str = r"(%2f|%5c|\\)";

#[derive(Clone, Copy)]
pub(super) struct Matcher<'a>(pub(super) &'a Value);

impl<'a> Matcher<'a> {
    pub(super) fn path(self) -> &'a str {
        self.0["path"]["value"].as_str().unwrap_or("/")
    }

    /// How its path is compared.
    pub(super) fn sort(self) -> &'a str {
        self.0["path"]["type"].as_str().unwrap_or("PathPrefix")
    }

    pub(super) fn count(self, conditions: &str) -> usize {
        items(&self.0[conditions]).len()
    }

    pub(super) fn has_method(self) -> bool {
        self.0["method"].is_string()
    }

    /// Whether it looks at more than the path.
    pub(super) fn has_conditions(self) -> bool {
        self.has_method() || self.count("headers") + self.count("queryParams") > 0
    }

    /// Its path, if it takes all requests under that.
    pub(super) fn plain_prefix(self) -> Option<&'a str> {
        (self.sort() == "PathPrefix" && !self.has_conditions()).then(|| self.path())
    }

    pub(super) fn has_path_of(self, other: Self) -> bool {
        let [own, others] = [self, other].map(|it| (it.sort(), it.path().trim_end_matches('/')));
        own == others
    }

    /// Matchers for the paths that do not match it, and that a backend may decode into one
    /// that does: `/admin%2Fusers`, `/%2Fadmin`, `/a/..%2Fadmin` and `/Admin`.
    pub(super) fn disguises(self) -> Vec<Value> {
        let segments = Vec::from_iter(self.path().split('/').filter(|it| !it.is_empty()));
        if self.sort() == "RegularExpression" || segments.is_empty() {
            return Vec::new();
        }
        let slash = format!("(/|{HIDDEN_SLASH})");
        let quoted = |segments: &[&str], before: &str| {
            String::from_iter(segments.iter().map(|it| format!(r"{before}\Q{it}\E")))
        };
        let first_hidden_at = |index: usize| {
            let plain = quoted(&segments[..index], "/");
            match &segments[index..] {
                [] => format!("^{plain}{HIDDEN_SLASH}"),
                rest => format!(
                    "^{plain}/*{HIDDEN_SLASH}{}({slash}|$)",
                    quoted(rest, &format!("{slash}*"))
                ),
            }
        };
        let dots = format!(r"{HIDDEN_SLASH}\.\.?({slash}|$)|/\.\.?{HIDDEN_SLASH}");
        let patterns = (0..=segments.len()).map(first_hidden_at).chain([dots]);
        let path = format!("/{}", segments.join("/"));
        let first_recased_at = |(at, letter): (usize, &str)| {
            let [upper, lower] = [letter.to_ascii_uppercase(), letter.to_ascii_lowercase()];
            let other = if letter == lower { upper } else { lower };
            format!(
                r"^\Q{}\E{other}(?i:\Q{}\E)(/|$)",
                &path[..at],
                &path[at + 1..]
            )
        };
        // The digits of an escape such as `%2F` mean the same in either case.
        let letters = path.match_indices(|it: char| it.is_ascii_alphabetic());
        let letters =
            letters.filter(|(at, _)| !path.as_bytes()[at.saturating_sub(2)..*at].contains(&b'%'));
        patterns
            .map(|it| format!("(?i){it}"))
            .chain(letters.map(first_recased_at))
            .map(|it| json!({"path": {"type": "RegularExpression", "value": it}}))
            .collect()
    }

    /// Whether it may take the requests of `other` and of other paths too.
    pub(super) fn is_wider_than(self, other: Self) -> bool {
        let rest = other.path().strip_prefix(self.path().trim_end_matches('/'));
        let is_under = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.sort() == "PathPrefix"
            && !self.has_path_of(other)
            && (is_under || other.sort() == "RegularExpression")
    }
}
