//! The unit behind a project's `outputs`.

use std::collections::BTreeSet;

use lodestate_model::{
    Context, Meta, Result, Unit,
    clients::{Client, Guarded},
    credentials,
    json::any_text,
    offers::{self, ANNOTATION, FORMAT, Header, SECRETS_KEY, VALUE_KEY},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::entities;
use crate::{Cluster, Kind, Namespace, Slot};

pub(super) struct Writer;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The namespace of the state.
    namespace: String,
    /// Those of all outputs. One without a value is not among the `outputs`.
    names: Vec<String>,
    /// With their tags.
    outputs: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// The cluster of the state.
    k8s_cluster: Cluster,
}

impl Unit for Writer {
    const META: Meta = Meta::new(
        offers::WRITER,
        "Outputs",
        "Offers values to other projects.",
    );
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Map<String, Value>;

    fn run(cx: &mut Context<'_>, mut args: Args, inputs: Inputs) -> Result<Self::Outputs> {
        let cluster = &inputs.k8s_cluster;
        Namespace::ensure(cx, cluster, &args.namespace)?;
        let slot = |kind, name: &str| Slot::new(cluster, kind, Some(&args.namespace), name);
        let mut whole = Map::new();
        let mut data = Map::new();
        for name in args.names {
            let mut value = args.outputs.remove(&name).unwrap_or_default();
            entities::prepare(cx, &mut value).map_err(|error| error.at(&name).at("outputs"))?;
            let mut public = value.clone();
            let mut secrets = BTreeSet::new();
            withhold(cx, &name, &mut public, &mut secrets);
            if !secrets.is_empty() {
                secrets.iter().for_each(|it| cx.conceal(it));
                let content =
                    json!({VALUE_KEY: value.to_string(), SECRETS_KEY: json!(secrets).to_string()});
                slot(Kind::SECRET, &offers::secret_name(cx.project(), &name))
                    .declare(cx, json!({"stringData": content}))?;
            }
            data.insert(name.clone(), format!("{public:#}").into());
            whole.insert(name, offers::untagged(value));
        }
        let header = Header {
            format: FORMAT,
            cluster: cluster.id.clone(),
            servers: admit_clients(cx, &whole)?,
        };
        let annotations = json!({ANNOTATION: serde_json::to_string(&header)?});
        slot(Kind::CONFIG_MAP, &offers::config_map_name(cx.project())).declare(
            cx,
            json!({"metadata": {"annotations": annotations}, "data": data}),
        )?;
        Ok(whole)
    }
}

/// Takes all that holds a secret out of `value`, which stands under the key `field`, and adds
/// those to `secrets`. A credential that was written out counts too.
fn withhold(cx: &Context<'_>, field: &str, value: &mut Value, secrets: &mut BTreeSet<String>) {
    let found = match &mut *value {
        Value::String(text) => secrets_of(cx, field, text),
        Value::Number(number) if credentials::is_name(field) => vec![number.to_string()],
        Value::Array(items) => {
            return items
                .iter_mut()
                .for_each(|item| withhold(cx, field, item, secrets));
        }
        Value::Object(fields) => {
            for (name, part) in fields.iter_mut().filter(|it| !offers::is_tag(it.0)) {
                withhold(cx, name, part, secrets);
            }
            return;
        }
        _ => return,
    };
    if !found.is_empty() {
        secrets.extend(found);
        *value = offers::withheld("");
    }
}

fn secrets_of(cx: &Context<'_>, field: &str, text: &str) -> Vec<String> {
    let written = credentials::within(text).into_iter();
    let mut found = Vec::from_iter(written.map(|span| text[span].to_owned()));
    let is_secret = cx.is_secret_in(field, text);
    if is_secret {
        found.extend(cx.secrets_in(text));
    }
    if found.is_empty() && !text.is_empty() && (is_secret || credentials::is_name(field)) {
        found.push(text.to_owned());
    }
    found
}

/// Has each database server that `outputs` lead to admit other projects' clients, and gives their hosts.
fn admit_clients(cx: &mut Context<'_>, outputs: &Map<String, Value>) -> Result<Vec<String>> {
    let mut hosts = BTreeSet::new();
    for fact in cx.shared(Guarded::TOPIC).iter() {
        let server = Guarded::deserialize(&fact.value)?;
        let leads_to_it = |value| any_text(value, &mut |text| server.is_marked_in(text));
        if outputs.values().any(leads_to_it) && hosts.insert(server.host.clone()) {
            let anywhere = Client {
                namespace: None,
                labels: json!({server.label(): "true"}),
                is_on_host: false,
            };
            cx.share(&server.clients(), json!(anywhere));
        }
    }
    Ok(Vec::from_iter(hosts))
}
