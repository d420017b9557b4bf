//! Reading what other projects [offer](lodestate_model::offers).

use std::collections::{BTreeMap, BTreeSet};

use lodestate_model::{
    json::{entries, text},
    names,
    offers::{
        self, ANNOTATION, ENTITY, FORMAT, Header, Offer, ReadOffer, SECRETS_KEY, VALUE_KEY,
        WITHHELD,
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{
    code::Code,
    error::{Error, Result},
    kube::{Api, ApiError, Resource, Selection},
    targets::Targets,
};

/// Outputs by the namespace and id of their project.
pub(crate) type Values = BTreeMap<String, Map<String, Value>>;

/// The *plain* outputs that a run has used: those with no entity and no secret in them.
///
/// A rollback takes these as they were, like vars. The others are addresses and credentials,
/// which only today's will do for.
#[derive(Default)]
pub(crate) struct Offers {
    replayed: Values,
    used: Mutex<Values>,
}

impl Offers {
    pub(crate) fn replaying(replayed: Values) -> Self {
        Self {
            replayed,
            used: Mutex::default(),
        }
    }

    pub(crate) fn used(&self) -> Values {
        self.used.lock().clone()
    }

    pub(super) async fn answer(&self, question: &ReadOffer, targets: &Targets) -> Result<Offer> {
        let api = targets.clusters.api(&question.target).await?;
        let source = Source {
            question,
            api: &api,
        };
        let mut offer = source.public().await?;
        let id = format!("{}/{}", question.namespace, question.project);
        for (name, then) in self.replayed.get(&id).into_iter().flatten() {
            if offer.public.get(name).is_none_or(is_plain) {
                offer.public.insert(name.clone(), then.clone());
            }
        }
        offer.values = offer.public.clone();
        let mut plain = Map::new();
        for (name, value) in &mut offer.values {
            if question
                .used
                .as_ref()
                .is_some_and(|all| !all.contains(name))
            {
                continue;
            }
            if offers::withheld_within(value).is_some() {
                offer.secrets.extend(source.complete(name, value).await?);
            } else if is_plain(value) {
                plain.insert(name.clone(), value.clone());
            }
        }
        self.used.lock().entry(id).or_default().extend(plain);
        Ok(offer)
    }
}

fn is_plain(value: &Value) -> bool {
    match value {
        Value::Object(fields) if fields.contains_key(ENTITY) || fields.contains_key(WITHHELD) => {
            false
        }
        Value::Object(fields) => fields.values().all(is_plain),
        Value::Array(items) => items.iter().all(is_plain),
        _ => true,
    }
}

/// The objects of one project's outputs.
struct Source<'a> {
    question: &'a ReadOffer,
    api: &'a Api,
}

impl Source<'_> {
    async fn get(&self, kind: &str, name: &str) -> Result<Option<Value>, ApiError> {
        let ReadOffer {
            target, namespace, ..
        } = self.question;
        let resource = Resource::builtin("v1", kind);
        let key = resource.key(&target.id, namespace, name);
        self.api.get(&resource, &key).await
    }

    async fn public(&self) -> Result<Offer> {
        let ReadOffer {
            project, namespace, ..
        } = self.question;
        let name = offers::config_map_name(project);
        let found = self.get("ConfigMap", &name).await.map_err(|error| {
            match error.is_forbidden() {
                true => Error::of(Code::Forbidden, format!(
                    "you may not read the outputs of `{project}`. Check `project`, `environment` and \
                     `stateNamespace`, or ask for the right to get the ConfigMap {namespace}/{name}"
                )),
                false => Error::from(error).about(format!("cannot read the outputs of `{project}`")),
            }
        })?;
        let Some(config_map) = found else {
            return Err(self.missing().await);
        };
        let header: Header =
            self.parse(text(&config_map["metadata"]["annotations"][ANNOTATION]).as_bytes())?;
        if header.format > FORMAT {
            let message = format!(
                "the outputs of `{project}` were written by a newer Lodestate: upgrade to read them"
            );
            return Err(Error::of(Code::NewerFormat, message));
        }
        let mut public = Map::new();
        for (name, value) in entries(&config_map["data"]) {
            public.insert(name.clone(), self.parse(text(value).as_bytes())?);
        }
        Ok(Offer {
            header,
            public,
            ..Offer::default()
        })
    }

    /// Puts its secrets into the `value` of `output`, and returns them. If they cannot be had it
    /// puts the reason there, since the parts that are used may be others.
    async fn complete(&self, output: &str, value: &mut Value) -> Result<Vec<String>> {
        let ReadOffer {
            project, namespace, ..
        } = self.question;
        let name = offers::secret_name(project, output);
        let reason = match self.get("Secret", &name).await {
            Ok(Some(secret)) => {
                let bytes = |key| crate::object::secret_value(&secret, key).unwrap_or_default();
                *value = self.parse(&bytes(VALUE_KEY))?;
                return self.parse(&bytes(SECRETS_KEY));
            }
            Ok(None) => format!(
                "has a secret, whose Secret {namespace}/{name} is missing: apply `{project}` again"
            ),
            Err(error) if error.is_forbidden() => {
                format!("has a secret, and so takes the right to get the Secret {namespace}/{name}")
            }
            Err(error) => {
                return Err(Error::from(error)
                    .about(format!("cannot read the output `{output}` of `{project}`")));
            }
        };
        offers::each_part(value, &mut |part| {
            if part.get(WITHHELD).is_some() {
                *part = offers::withheld(&reason);
            }
        });
        Ok(Vec::new())
    }

    /// The error does not quote `json`, which may be a Secret's.
    fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T> {
        serde_json::from_slice(json).map_err(|_| {
            let project = &self.question.project;
            let message =
                format!("the outputs of `{project}` are damaged: apply that project again");
            Error::of(Code::StateDamaged, message)
        })
    }

    /// Says what there is instead, as far as the user may see that.
    async fn missing(&self) -> Error {
        let ReadOffer {
            project, namespace, ..
        } = self.question;
        let selection = Selection {
            metadata_only: true,
            ..Selection::within(namespace)
        };
        let config_maps = Resource::builtin("v1", "ConfigMap");
        let all = self
            .api
            .list(&config_maps, &selection)
            .await
            .unwrap_or_default();
        let names = || all.iter().map(|it| text(&it["metadata"]["name"]));
        let prefix = offers::config_map_name("");
        let offering = BTreeSet::from_iter(names().filter_map(|it| it.strip_prefix(&prefix)));
        let own = project.split('.').next().unwrap_or_default();
        let environments = offering
            .iter()
            .filter_map(|it| it.strip_prefix(own)?.strip_prefix('.'));
        let environments = Vec::from_iter(environments).join(" or ");
        let way_on = if names().any(|it| it.strip_prefix("lodestate-") == Some(project)) {
            "That project has state there, so see that it has `outputs`, and apply it".to_owned()
        } else if !environments.is_empty() {
            format!("Set `environment` to {environments}")
        } else if offering.contains(own) {
            "That project has no environments, so remove `environment`".to_owned()
        } else if let Some(meant) = names::nearest(project, offering) {
            format!("Did you mean `{meant}`?")
        } else {
            "Apply that project first, or check `project`, `environment` and `stateNamespace`"
                .to_owned()
        };
        let message = format!("the namespace {namespace} has no outputs of `{project}`");
        Error::of(Code::NotFound, message).advise(way_on)
    }
}
