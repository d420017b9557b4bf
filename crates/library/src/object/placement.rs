//! How a component's args and inputs name an object and its namespace.

use lodestate_model::{Context, Error, Mode, Object, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Kind, Metadata, Namespace, Resource, Slot, Usage};
use crate::Cluster;

impl Namespace {
    /// The namespace of an instance: its arg `namespace` or its input of that name, else
    /// the project's, else one named as the instance. Unless it is wired, it is created
    /// if missing.
    pub fn resolve(
        cx: &mut Context<'_>,
        cluster: &Cluster,
        arg: Option<&str>,
        input: Option<&Self>,
    ) -> Result<Self> {
        let namespace = Self::choose(cx, cluster, arg, input)?;
        if input.is_none() {
            Self::ensure(cx, cluster, namespace.name())
        } else {
            Ok(namespace)
        }
    }

    /// A namespace that is created if missing, shared with other instances that name it,
    /// and used without being owned if it is someone else's.
    pub fn ensure(cx: &mut Context<'_>, cluster: &Cluster, name: &str) -> Result<Self> {
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        cx.add(Object::new(&cluster.target(), Mode::Ensure, body));
        Self::named(cluster, name)
    }

    /// The entity of a namespace, with nothing declared.
    pub fn named(cluster: &Cluster, name: &str) -> Result<Self> {
        Kind::NAMESPACE.check(name)?;
        Self::new(Resource::new(cluster, "v1", "Namespace", None, name))
    }

    fn choose(
        cx: &Context<'_>,
        cluster: &Cluster,
        arg: Option<&str>,
        input: Option<&Self>,
    ) -> Result<Self> {
        match (arg, input) {
            (Some(_), Some(_)) => Err(Error::new(
                "`namespace` is both an arg and an input: remove one",
            )
            .at("namespace")),
            (None, Some(input)) => {
                input
                    .require_cluster(cluster)
                    .map_err(|error| error.at("inputs.namespace"))?;
                Ok(input.clone())
            }
            (Some(name), None) => Self::named(cluster, name).map_err(|error| error.at("namespace")),
            (None, None) => Self::named(cluster, cx.default_namespace()),
        }
    }
}

/// The args that name a component's object, for `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Placement {
    /// The object's name. Default: the instance's.
    pub name: Option<String>,
    /// Its namespace, created if missing. Default: the project's, else one named as the instance.
    pub namespace: Option<String>,
    /// What is done with it. Default: `patch` when the input `existing` is wired, else `create`.
    pub mode: Option<Usage>,
    /// Its labels and annotations.
    pub metadata: Option<Metadata>,
}

impl Placement {
    /// The object that these args, and the inputs `namespace` and `existing`, mean.
    pub fn slot<'a>(
        &self,
        cx: &mut Context<'_>,
        cluster: &'a Cluster,
        kind: Kind,
        namespace: Option<&Namespace>,
        existing: Option<&Resource>,
    ) -> Result<Slot<'a>> {
        let slot = match existing {
            Some(existing) => self.existing(cx, cluster, namespace, existing)?,
            None => self.named(cx, cluster, kind, namespace)?,
        };
        slot.refuse_unused(self.metadata.is_some())?;
        Ok(self.metadata.iter().fold(slot, Slot::with_metadata))
    }

    fn named<'a>(
        &self,
        cx: &mut Context<'_>,
        cluster: &'a Cluster,
        kind: Kind,
        input: Option<&Namespace>,
    ) -> Result<Slot<'a>> {
        let usage = self.mode.unwrap_or(Usage::Create);
        let name = self.name.clone().unwrap_or_else(|| kind.fit(&cx.name()));
        if usage == Usage::Create {
            kind.check(&name).map_err(|error| error.at("name"))?;
        }
        let namespace = match usage {
            _ if kind == Kind::NAMESPACE => None,
            Usage::Create => Some(Namespace::resolve(
                cx,
                cluster,
                self.namespace.as_deref(),
                input,
            )?),
            _ => Some(Namespace::choose(
                cx,
                cluster,
                self.namespace.as_deref(),
                input,
            )?),
        };
        Ok(Slot::new(
            cluster,
            kind,
            namespace.as_ref().map(|namespace| namespace.name()),
            &name,
        )
        .using(usage))
    }

    fn existing<'a>(
        &self,
        cx: &Context<'_>,
        cluster: &'a Cluster,
        input: Option<&Namespace>,
        existing: &Resource,
    ) -> Result<Slot<'a>> {
        let usage = self.mode.unwrap_or(Usage::Patch);
        if usage == Usage::Create {
            let message =
                format!("`existing` is wired to {existing}, so `mode` must be `patch` or `get`");
            return Err(Error::new(message).at("mode"));
        }
        let slot = Slot::of(cluster, existing).map_err(|error| error.at("inputs.existing"))?;
        let differs = |arg| {
            Error::new(format!(
                "`{arg}` disagrees with `existing`, which is {existing}"
            ))
            .at(arg)
        };
        if self
            .name
            .as_ref()
            .is_some_and(|name| name != existing.name())
        {
            return Err(differs("name"));
        }
        if (self.namespace.is_some() || input.is_some())
            && Namespace::choose(cx, cluster, self.namespace.as_deref(), input)?.name()
                != existing.namespace()
        {
            return Err(differs("namespace"));
        }
        Ok(slot.using(usage))
    }
}

/// The inputs of a component that manages one namespaced object, whose entity is `E`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectInputs<E> {
    /// The cluster.
    pub(crate) k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    pub(crate) namespace: Option<Namespace>,
    /// An object to patch or read instead of creating one.
    pub(crate) existing: Option<E>,
}

impl<E: AsRef<Resource>> ObjectInputs<E> {
    pub(crate) fn slot(
        &self,
        cx: &mut Context<'_>,
        kind: Kind,
        placement: &Placement,
    ) -> Result<Slot<'_>> {
        let existing = self.existing.as_ref().map(AsRef::as_ref);
        placement.slot(
            cx,
            &self.k8s_cluster,
            kind,
            self.namespace.as_ref(),
            existing,
        )
    }
}
