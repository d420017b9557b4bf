//! How routes share one Gateway. Within a project they go by their [`Attachments`]; for
//! other projects they leave marks in the Gateway's annotations.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::{Context, Error, Result, json::entries, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Gateway, Listener, ListenerProtocol, Route,
    attachments::{ATTACHMENTS, Attachment, Attachments, Names, backend_tls, places},
};
use crate::{Slot, Usage, native::items};

const MARK_PREFIX: &str = "listeners.lodestate.dev/";
/// The Gateway API's limit.
const MOST_LISTENERS: usize = 64;

/// One project's use of one listener. Its `secret` is the project's own, whichever the
/// listener has.
#[derive(Serialize, Deserialize)]
struct Mark {
    project: String,
    #[serde(flatten)]
    listener: Listener,
}

/// Who wants what of one Gateway.
pub(super) struct SharedGateway<'a> {
    gateway: &'a Gateway,
    attachments: Arc<Attachments>,
    ours: Vec<Mark>,
    theirs: Vec<Mark>,
    live: Vec<Value>,
}

impl<'a> SharedGateway<'a> {
    pub(super) fn read(cx: &mut Context<'_>, gateway: &'a Gateway) -> Self {
        let attachments = cx.summary(&gateway.topic(ATTACHMENTS));
        let live = gateway
            .resource
            .live(cx, &gateway.k8s_cluster)
            .unwrap_or_default();
        let annotations = entries(&live["metadata"]["annotations"]);
        let marks = annotations.filter(|(key, _)| key.starts_with(MARK_PREFIX));
        let marks = marks.filter_map(|(_, text)| serde_json::from_str::<Mark>(text.as_str()?).ok());
        let (ours, theirs) = marks.partition(|mark| mark.project == cx.project());
        Self {
            gateway,
            attachments,
            ours,
            theirs,
            live: items(&live["spec"]["listeners"]).to_vec(),
        }
    }

    /// Refuses a route that wants what another has.
    pub(super) fn check(&self, cx: &Context<'_>, route: &Route<'_>) -> Result<()> {
        let is_other = |attachment: &&Attachment| {
            attachment.instance != cx.instance() || attachment.route != route.name
        };
        let describe = |attachment: &Attachment| {
            format!(
                "the route `{}` of instance `{}`",
                attachment.route, attachment.instance
            )
        };
        for place in &places(route) {
            if let Some(other) = self
                .attachments
                .on_place(place)
                .find(is_other)
                .map(describe)
            {
                return Err(Error::new(format!(
                    "{other} serves {place} too: give one another `fqdn` or `path`"
                )));
            }
        }
        if let Some((port, tls)) = backend_tls(route) {
            let differs = |other: &&Attachment| other.tls.as_ref().is_some_and(|it| it.1 != tls);
            if let Some(other) = self
                .attachments
                .on_backend(&port)
                .filter(is_other)
                .find(differs)
                .map(describe)
            {
                let message =
                    format!("{other} has another `backendTls` for {port}, which can have only one");
                return Err(Error::new(message).at("backendTls"));
            }
        }
        let unmarked = self
            .live
            .iter()
            .filter_map(|live| Listener::deserialize(live).ok());
        let unmarked = unmarked
            .filter(|live| !marked(&self.ours, &live.name) && !marked(&self.theirs, &live.name));
        let permanent = Listener::permanent(&self.gateway.http_listener, self.gateway.http.port);
        let unmarked: Vec<_> = unmarked.chain([permanent]).collect();
        for wanted in &route.listeners {
            let rival = |other: &Listener| wanted.overlaps(other) && !wanted.is_shared_with(other);
            let foreign = |other: &&Listener| {
                rival(other) || (wanted.protocol.has_sni() && wanted.name == other.name)
            };
            let by_route = self
                .attachments
                .first_on(rival, is_other)
                .map(|attachment| (&attachment.listener, describe(attachment)));
            let by_project = || {
                let mark = self.theirs.iter().find(|mark| rival(&mark.listener))?;
                Some((&mark.listener, format!("the project `{}`", mark.project)))
            };
            let by_hand = || {
                unmarked
                    .iter()
                    .find(foreign)
                    .map(|other| (other, format!("its listener `{}`", other.name)))
            };
            if let Some((taken, holder)) = by_route.or_else(by_project).or_else(by_hand) {
                return Err(Error::new(format!(
                    "{} cannot take {wanted}, because {holder} has {taken}: give this route another `port`{}",
                    self.gateway.resource,
                    if wanted.hostname.is_some() {
                        " or `fqdn`"
                    } else {
                        ""
                    }
                )));
            }
        }
        Ok(())
    }

    /// The namespace of the certificate that all of the project's routes on `listener`
    /// use. It stays where it is as long as one of them is there, so that a new route
    /// causes no new issue.
    pub(super) fn home(&self, listener: &Listener) -> Option<&str> {
        let namespaces = self.attachments.namespaces(&listener.name)?;
        let mark = self
            .ours
            .iter()
            .find(|mark| mark.listener.name == listener.name);
        let present = mark
            .and_then(|mark| mark.listener.secret.as_ref())
            .map(|(namespace, _)| namespace.as_str());
        present
            .filter(|present| namespaces.contains(*present))
            .or(namespaces.first().map(String::as_str))
    }

    /// Leaves the project's mark for `listener`.
    pub(super) fn mark(&self, cx: &mut Context<'_>, listener: &Listener) -> Result<()> {
        if listener.name == self.gateway.http_listener {
            return Ok(());
        }
        let key = format!(
            "{MARK_PREFIX}{}",
            &names::digest(&json!([cx.project(), listener.name]))[..12]
        );
        let mark = serde_json::to_string(&Mark {
            project: cx.project().to_owned(),
            listener: listener.clone(),
        })?;
        self.patch(cx, json!({"metadata": {"annotations": {key: mark}}}))
    }

    /// Patches `listener` into the Gateway.
    pub(super) fn attach(&self, cx: &mut Context<'_>, listener: &Listener) -> Result<()> {
        if listener.name == self.gateway.http_listener {
            return Ok(());
        }
        self.count(cx, listener)?;
        let mut listener = listener.clone();
        if let Some(secret) = self.displacing(&listener) {
            listener.secret = Some(secret.clone());
        }
        self.patch(cx, json!({"spec": {"listeners": [listener.manifest()]}}))
    }

    /// A listener has one certificate, and each project that shares it may be the first
    /// to go. So each keeps its own ready, a newcomer puts its own in, and the others
    /// leave that alone. When the newcomer goes, its patch restores what it overwrote.
    fn displacing(&self, listener: &Listener) -> Option<&(String, String)> {
        let is_marked = self.ours.iter().any(|mark| mark.listener == *listener);
        let live = self
            .live
            .iter()
            .find(|live| live["name"] == *listener.name)
            .filter(|_| is_marked)?;
        let current = &live["tls"]["certificateRefs"][0];
        let sharing = self
            .theirs
            .iter()
            .filter(|mark| mark.listener.name == listener.name);
        let mut secrets = sharing.filter_map(|mark| mark.listener.secret.as_ref());
        secrets.find(|(namespace, name)| {
            current["namespace"] == **namespace && current["name"] == **name
        })
    }

    /// Refuses `listener` if it is new and beyond the limit, once the project's old ones are gone.
    fn count(&self, cx: &mut Context<'_>, listener: &Listener) -> Result<()> {
        let topic = self.gateway.topic("listeners");
        cx.share(&topic, json!(listener.name));
        let names = cx.summary::<Names>(&topic);
        let wanted: BTreeSet<_> = names.0.iter().map(String::as_str).collect();
        let stays = |name: &&str| {
            wanted.contains(name) || !marked(&self.ours, name) || marked(&self.theirs, name)
        };
        let live = self.live.iter().filter_map(|live| live["name"].as_str());
        let kept: BTreeSet<_> = live
            .filter(stays)
            .chain([self.gateway.http_listener.as_str()])
            .collect();
        let place = wanted
            .difference(&kept)
            .position(|name| *name == listener.name);
        if place.is_none_or(|place| kept.len() + place < MOST_LISTENERS) {
            return Ok(());
        }
        let wildcard = if listener.protocol == ListenerProtocol::Https {
            "wire a wildcard certificate to the access point's `certificates`, so that its hosts share one, or "
        } else {
            ""
        };
        Err(Error::new(format!(
            "{} has no room for {listener}, since a Gateway has {MOST_LISTENERS} listeners at most: {wildcard}add \
             a second gateway",
            self.gateway.resource
        )))
    }

    fn patch(&self, cx: &mut Context<'_>, fields: Value) -> Result<()> {
        Slot::of(&self.gateway.k8s_cluster, &self.gateway.resource)?
            .using(Usage::Patch)
            .declare(cx, fields)
            .map(drop)
    }
}

fn marked(marks: &[Mark], name: &str) -> bool {
    marks.iter().any(|mark| mark.listener.name == name)
}
