//! What a project's routes tell one another about a Gateway, arranged so that none has to
//! go through all.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use lodestate_model::{Context, Error, Fact, Result, matcher::Matcher};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Backend, BackendTls, Gateway, Listener, Route};
use crate::DnsName;

pub(super) const ATTACHMENTS: &str = "attachments";

/// One route's use of one listener.
#[derive(Serialize, Deserialize)]
pub(super) struct Attachment {
    pub(super) instance: String,
    pub(super) route: String,
    namespace: String,
    pub(super) listener: Listener,
    places: Vec<String>,
    pub(super) tls: Option<(String, BackendTls)>,
}

/// Tells the project's other routes what `route` needs.
pub(super) fn announce(cx: &mut Context<'_>, route: &Route<'_>) {
    let places = places(route);
    for listener in &route.listeners {
        let attachment = Attachment {
            instance: cx.instance().to_owned(),
            route: route.name.clone(),
            namespace: route.namespace.clone(),
            listener: listener.clone(),
            places: places.clone(),
            tls: backend_tls(route),
        };
        cx.share(&route.gateway.topic(ATTACHMENTS), json!(attachment));
    }
}

/// Fails if another of the project's routes serves one of the places of `route`.
pub(super) fn refuse_taken_places(cx: &Context<'_>, route: &Route<'_>) -> Result<()> {
    let all = cx.summary::<Attachments>(&route.gateway.topic(ATTACHMENTS));
    for place in &places(route) {
        let mut users = all.at(all.by_place.get(place));
        if let Some(other) = users.find(|it| it.instance != cx.instance() || it.route != route.name)
        {
            return Err(Error::new(format!(
                "the route `{}` of instance `{}` serves {place} too: give one another `fqdn` or `path`",
                other.route, other.instance
            )));
        }
    }
    Ok(())
}

/// The hosts and path prefixes that it serves without further conditions.
pub(super) fn places(route: &Route<'_>) -> Vec<String> {
    let matchers = route.matchers(|_| route.is_http());
    let paths = matchers.iter().filter_map(|it| Matcher(it).plain_prefix());
    let on_hosts = |path| {
        route
            .hosts
            .iter()
            .map(move |host| place(route, host.as_str(), path))
    };
    paths.flat_map(on_hosts).collect()
}

/// One host and path prefix, on the port of `route`.
pub(super) fn place(route: &Route<'_>, host: &str, path: &str) -> String {
    let port = route.args.port.map(|port| format!(":{port}"));
    format!(
        "{host}{}/{}",
        port.unwrap_or_default(),
        path.trim_matches('/')
    )
}

/// The backend port that it speaks TLS to, and how.
pub(super) fn backend_tls(route: &Route<'_>) -> Option<(String, BackendTls)> {
    let Backend {
        namespace,
        name,
        port,
        tls,
        ..
    } = route.backend.as_ref()?;
    Some((
        format!("port {port} of Service {namespace}/{name}"),
        tls.clone()?,
    ))
}

/// The wildcards that the project's HTTPS routes name, once `own` are among them.
pub(super) fn wildcards(cx: &mut Context<'_>, gateway: &Gateway, own: &[DnsName]) -> Vec<DnsName> {
    let topic = gateway.topic("wildcards");
    let mut all: Vec<_> = own
        .iter()
        .filter(|host| host.is_wildcard())
        .cloned()
        .collect();
    all.iter().for_each(|host| cx.share(&topic, json!(host)));
    all.extend(
        cx.summary::<Names>(&topic)
            .0
            .iter()
            .filter_map(|name| DnsName::deserialize(json!(name)).ok()),
    );
    all
}

/// Facts that are text, each once.
pub(super) struct Names(pub(super) BTreeSet<String>);

impl From<&[Fact]> for Names {
    fn from(facts: &[Fact]) -> Self {
        Self(
            facts
                .iter()
                .filter_map(|fact| fact.value.as_str())
                .map(str::to_owned)
                .collect(),
        )
    }
}

/// The attachments on one Gateway, and their indices by what they use. All is in the
/// order of the facts.
#[derive(Default)]
pub(super) struct Attachments {
    attachments: Vec<Attachment>,
    by_place: HashMap<String, Vec<usize>>,
    by_backend: HashMap<String, Vec<usize>>,
    /// By the listener's name and port, from which its other fields follow.
    by_listener: IndexMap<(String, u16), Vec<usize>>,
    namespaces: HashMap<String, IndexSet<String>>,
}

impl From<&[Fact]> for Attachments {
    fn from(facts: &[Fact]) -> Self {
        let mut all = Self::default();
        for (index, attachment) in facts
            .iter()
            .filter_map(|fact| Attachment::deserialize(&fact.value).ok())
            .enumerate()
        {
            attachment
                .places
                .iter()
                .for_each(|place| all.by_place.entry(place.clone()).or_default().push(index));
            attachment
                .tls
                .iter()
                .for_each(|(port, _)| all.by_backend.entry(port.clone()).or_default().push(index));
            let Listener { name, port, .. } = &attachment.listener;
            all.by_listener
                .entry((name.clone(), *port))
                .or_default()
                .push(index);
            all.namespaces
                .entry(name.clone())
                .or_default()
                .insert(attachment.namespace.clone());
            all.attachments.push(attachment);
        }
        all
    }
}

impl Attachments {
    /// Whether some route serves this [`place`].
    pub(super) fn has_place(&self, place: &str) -> bool {
        self.by_place.contains_key(place)
    }

    pub(super) fn on_backend(&self, port: &str) -> impl Iterator<Item = &Attachment> {
        self.at(self.by_backend.get(port))
    }

    /// An attachment that `counts`, on the first listener that `matters` and has one.
    pub(super) fn first_on(
        &self,
        matters: impl Fn(&Listener) -> bool,
        counts: impl Fn(&&Attachment) -> bool,
    ) -> Option<&Attachment> {
        self.by_listener.values().find_map(|users| {
            self.at(Some(users))
                .take_while(|attachment| matters(&attachment.listener))
                .find(&counts)
        })
    }

    /// The namespaces of the routes on the listener with this name.
    pub(super) fn namespaces(&self, listener: &str) -> Option<&IndexSet<String>> {
        self.namespaces.get(listener)
    }

    fn at<'a>(&'a self, indices: Option<&'a Vec<usize>>) -> impl Iterator<Item = &'a Attachment> {
        indices
            .into_iter()
            .flatten()
            .map(|index| &self.attachments[*index])
    }
}
