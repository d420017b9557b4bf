//! How routes share one Gateway. Within a project they go by their [`Attachments`]; for
//! other projects they leave [marks](listeners) on the Gateway.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::{
    Context, Error, Mode, Object, Result, Role,
    listeners::{self, MOST_LISTENERS},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Gateway, Listener, ListenerProtocol, Route,
    attachments::{ATTACHMENTS, Attachment, Attachments, Names, backend_tls, places},
};
use crate::native::items;

/// One project's use of one listener.
struct Mark {
    project: String,
    listener: Listener,
}

#[derive(Deserialize)]
struct Holder {
    project: String,
}

/// Who wants what of one Gateway.
pub(super) struct SharedGateway<'a> {
    gateway: &'a Gateway,
    attachments: Arc<Attachments>,
    ours: Vec<Mark>,
    theirs: Vec<Mark>,
    live: Arc<Value>,
}

impl<'a> SharedGateway<'a> {
    pub(super) fn read(cx: &mut Context<'_>, gateway: &'a Gateway) -> Self {
        let attachments = cx.summary(&gateway.topic(ATTACHMENTS));
        let live = gateway
            .resource
            .live(cx, &gateway.k8s_cluster)
            .unwrap_or_default();
        let mut holders = listeners::marks_as::<Holder>(&live);
        let marks = listeners::marks_as(&live)
            .into_iter()
            .filter_map(|(annotation, listener)| {
                let project = holders.remove(&annotation)?.project;
                Some(Mark { project, listener })
            });
        let (ours, theirs) = marks.partition(|mark| mark.project == cx.project());
        Self {
            gateway,
            attachments,
            ours,
            theirs,
            live,
        }
    }

    fn listeners(&self) -> impl Iterator<Item = &Value> {
        items(&self.live["spec"]["listeners"]).iter()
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
            .listeners()
            .filter_map(|live| Listener::deserialize(live).ok());
        let unmarked = unmarked
            .filter(|live| !marked(&self.ours, &live.name) && !marked(&self.theirs, &live.name));
        let permanent = Listener::permanent(&self.gateway.http_listener, self.gateway.http.port);
        let unmarked: Vec<_> = unmarked.chain([permanent]).collect();
        for wanted in &route.listeners {
            let rival = |other: &Listener| wanted.is_rival_of(other);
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

    /// Keeps the port of `listener` from other projects' routes.
    pub(super) fn reserve(&self, cx: &mut Context<'_>, route: &Route<'_>, listener: &Listener) {
        self.mark(cx, route, listener, true);
    }

    /// Has the Gateway get `listener`, and that admit `route`.
    pub(super) fn attach(
        &self,
        cx: &mut Context<'_>,
        route: &Route<'_>,
        listener: &Listener,
    ) -> Result<()> {
        if listener.name != self.gateway.http_listener {
            self.count(cx, listener)?;
        }
        self.mark(cx, route, listener, false);
        Ok(())
    }

    /// Adds to the instance's one patch of the Gateway.
    fn mark(&self, cx: &mut Context<'_>, route: &Route<'_>, listener: &Listener, reserved: bool) {
        let Gateway {
            resource,
            k8s_cluster,
            http_listener,
            ..
        } = self.gateway;
        if listener.name == *http_listener {
            return;
        }
        let mut patch = resource.to_read(k8s_cluster);
        let is_it = |it: &Object| it.role == Some(Role::Listeners) && it.key() == patch.key();
        let index = cx.objects().iter().position(is_it);
        let earlier = index.map(|index| listeners::marks(&cx.objects()[index].body));
        let mut marks = earlier.unwrap_or_default();
        let mark = marks
            .entry(listeners::annotation(cx.project(), &listener.name))
            .or_insert_with(|| listeners::Mark {
                reserved,
                ..listener.mark(cx.project())
            });
        mark.reserved &= reserved;
        let routes = mark.routes.entry(cx.name()).or_default();
        routes.namespaces.insert(route.namespace.clone());
        routes.places.extend(
            places(route)
                .into_iter()
                .filter(|place| listener.serves(place)),
        );

        let attached = marks.values().filter(|mark| !mark.reserved);
        let entries =
            attached.map(|it| it.listener(Some(it.namespaces().collect()), it.secret.as_ref()));
        patch.body["spec"] = json!({"listeners": Vec::from_iter(entries)});
        for (annotation, mark) in &marks {
            patch.body["metadata"]["annotations"][annotation] = json!(mark).to_string().into();
        }
        patch.mode = Mode::Patch;
        patch.role = Some(Role::Listeners);
        match index {
            Some(index) => cx.objects()[index] = patch,
            None => cx.add(patch),
        }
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
        let live = self.listeners().filter_map(|live| live["name"].as_str());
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
}

fn marked(marks: &[Mark], name: &str) -> bool {
    marks.iter().any(|mark| mark.listener.name == name)
}
