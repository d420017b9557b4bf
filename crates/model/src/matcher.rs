//! Which requests an HTTP route takes, and which of two routes Traefik prefers for them.

use serde_json::{Value, json};

use crate::json::{items, text};

/// What is part of a segment to a gateway, and ends one to many a backend.
const HIDDEN_SLASH: &str = r"(%2f|%5c|\\)";
/// Starts the expression of a [disguise](Matcher::disguises), and matches nothing more.
const DISGUISE: &str = "(?P<disguise>)";

/// One of the `matches` of an HTTP rule.
#[derive(Clone, Copy)]
pub struct Matcher<'a>(pub &'a Value);

impl<'a> Matcher<'a> {
    /// The path, prefix or expression that it matches.
    pub fn path(self) -> &'a str {
        self.0["path"]["value"].as_str().unwrap_or("/")
    }

    /// How its path is compared.
    pub fn sort(self) -> &'a str {
        self.0["path"]["type"].as_str().unwrap_or("PathPrefix")
    }

    /// How many `headers` or `queryParams` it asks for.
    pub fn count(self, conditions: &str) -> usize {
        items(&self.0[conditions]).len()
    }

    /// Whether it takes one method only.
    pub fn has_method(self) -> bool {
        self.0["method"].is_string()
    }

    /// Whether it looks at more than the path.
    pub fn has_conditions(self) -> bool {
        self.has_method() || self.count("headers") + self.count("queryParams") > 0
    }

    /// Its path, if it takes all requests under that.
    pub fn plain_prefix(self) -> Option<&'a str> {
        (self.sort() == "PathPrefix" && !self.has_conditions()).then(|| self.path())
    }

    /// Whether both match the same paths.
    pub fn has_path_of(self, other: Self) -> bool {
        let [own, others] = [self, other].map(|it| (it.sort(), it.path().trim_end_matches('/')));
        own == others
    }

    /// Matchers for the paths that do not match it, and that a backend may decode into one
    /// that does: `/admin%2Fusers`, `/%2Fadmin`, `/a/..%2Fadmin` and `/Admin`.
    pub fn disguises(self) -> Vec<Value> {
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
            .map(|it| json!({"path": {"type": "RegularExpression", "value": format!("{DISGUISE}{it}")}}))
            .collect()
    }

    /// Whether it may take the requests of `other` and of other paths too.
    pub fn is_wider_than(self, other: Self) -> bool {
        let rest = other.path().strip_prefix(self.path().trim_end_matches('/'));
        let is_under = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.sort() == "PathPrefix"
            && !self.has_path_of(other)
            && (is_under || other.sort() == "RegularExpression")
    }

    /// Whether it is one of the [disguises](Self::disguises) of another.
    pub fn is_disguise(self) -> bool {
        self.path().starts_with(DISGUISE)
    }

    /// The priority that Traefik gives it in the first of a route's `rules`. That falls by one
    /// with each rule, so a guarded rule, which is never the last, outranks a closing route.
    fn priority(self, hosts: &[&str], rules: usize) -> usize {
        let path = match (self.sort(), self.path()) {
            ("Exact", _) => 100_000,
            ("PathPrefix", "/") => 1,
            (_, path) => 10_000 + 100 * path.len(),
        };
        let conditions = 1000 * usize::from(self.has_method())
            + 100 * self.count("headers")
            + 10 * self.count("queryParams");
        let host = hosts.iter().map(|host| host.len()).max();
        path + conditions + host.unwrap_or(0) + rules
    }
}

/// The requests that one route takes.
pub struct Reach<'a> {
    /// Its host names.
    pub hosts: Vec<&'a str>,
    /// The `matches` of its rules.
    pub matchers: Vec<Matcher<'a>>,
    /// How many rules it has.
    pub rules: usize,
}

/// How a route stands to a path that another guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// It never gets that path, or names the very place and so means to serve it.
    None,
    /// It gets the path unless that is closed.
    Wider,
    /// It gets the path even if that is closed.
    Outranks,
}

impl<'a> Reach<'a> {
    /// That of the rules of an HTTPRoute that `counts` picks.
    pub fn of(route: &'a Value, counts: impl Fn(&Value) -> bool) -> Self {
        let rules = items(&route["spec"]["rules"]);
        let matches = |rule: &'a Value| match items(&rule["matches"]) {
            [] => &[Value::Null],
            matches => matches,
        };
        let counted = rules.iter().filter(|rule| counts(rule));
        Self {
            hosts: Vec::from_iter(items(&route["spec"]["hostnames"]).iter().map(text)),
            matchers: counted.flat_map(matches).map(Matcher).collect(),
            rules: rules.len(),
        }
    }

    /// Those of `hosts` that it may get requests for.
    pub fn shared_hosts<'h>(&self, hosts: impl IntoIterator<Item = &'h str>) -> Vec<&'h str> {
        let is_shared = |host: &&str| self.hosts.iter().any(|own| hosts_overlap(host, own));
        hosts.into_iter().filter(is_shared).collect()
    }

    /// How it stands to the path of `guarded` on these [shared hosts](Self::shared_hosts).
    pub fn overlap(&self, hosts: &[&str], guarded: Matcher<'_>) -> Overlap {
        let has_wider_host = hosts.iter().any(|host| {
            !self.hosts.contains(host) && self.hosts.iter().any(|own| is_under(host, own))
        });
        let is_wider = |own: &&Matcher<'_>| {
            own.is_wider_than(guarded)
                || (own.has_path_of(guarded)
                    && !own.has_conditions()
                    && (has_wider_host || guarded.has_conditions()))
        };
        let wider = self.matchers.iter().filter(is_wider);
        let highest = wider.map(|own| own.priority(&self.hosts, self.rules)).max();
        match highest.filter(|_| !hosts.is_empty()) {
            Some(own) if own > guarded.priority(hosts, 1) => Overlap::Outranks,
            Some(_) => Overlap::Wider,
            None => Overlap::None,
        }
    }
}

/// Whether some request is for both hosts.
pub fn hosts_overlap(one: &str, other: &str) -> bool {
    is_under(one, other) || is_under(other, one)
}

/// Whether `other` is `host`, or a wildcard over it. To a gateway that stands for any number of labels.
pub fn is_under(host: &str, other: &str) -> bool {
    let end = other.strip_prefix('*');
    end.map_or(host == other, |end| host.ends_with(end))
}
