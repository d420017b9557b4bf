//! The component `project.outputs.v1`.

use lodestate_model::{
    Context, Error, Meta, Result, Unit,
    clients::Guarded,
    names,
    offers::{self, MOCKS, PUBLIC, ReadOffer},
    project::StateSettings,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{entities, mocks};
use crate::Cluster;

pub(super) struct Reader;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Args {
    /// The project's name.
    project: String,
    /// Its environment, if it has those.
    environment: Option<String>,
    /// The namespace of its state. Default: `lodestate`.
    state_namespace: Option<String>,
    /// Values for `render`, which has no cluster to read from. Any other output is a placeholder there.
    #[serde(default)]
    mocks: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// The cluster that has its state.
    k8s_cluster: Cluster,
    /// Any other clusters that its entities are in.
    #[serde(default)]
    other_clusters: Vec<Cluster>,
}

impl Unit for Reader {
    const META: Meta = Meta::new(
        offers::READER,
        "Another project's outputs",
        "Reads the `outputs` of another project, as that last applied them. They are this instance's outputs, \
         for references and inputs alike.",
    )
    .shown("Clusters", "import");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Map<String, Value>;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Self::Outputs> {
        let cluster = &inputs.k8s_cluster;
        let namespace = args.state_namespace.as_deref();
        let used = cx.referenced().iter();
        let question = ReadOffer {
            target: cluster.target(),
            namespace: namespace
                .unwrap_or(StateSettings::DEFAULT_NAMESPACE)
                .to_owned(),
            project: project_id(cx, &args)?,
            used: used
                .map(|path| Some(path.first()?.as_str()?.to_owned()))
                .collect(),
        };
        let Some(offer) = cx.ask(&question)? else {
            let mut outputs = args.mocks;
            outputs.insert(
                MOCKS.to_owned(),
                mocks::all(cx, cluster, &question.project)?,
            );
            return Ok(outputs);
        };
        offer.secrets.iter().for_each(|secret| cx.conceal(secret));
        for host in offer.header.servers {
            let server = Guarded {
                cluster: cluster.id.clone(),
                host,
                password: String::new(),
                is_foreign: true,
            };
            cx.share(Guarded::TOPIC, json!(server));
        }
        let mut clusters = vec![(offer.header.cluster.as_str(), cluster)];
        clusters.extend(inputs.other_clusters.iter().map(|it| (it.id.as_str(), it)));
        let mut outputs = offer.values;
        for value in outputs.values_mut() {
            entities::connect(value, &clusters);
        }
        outputs.insert(PUBLIC.to_owned(), offer.public.into());
        Ok(outputs)
    }
}

fn project_id(cx: &Context<'_>, args: &Args) -> Result<String> {
    let given = [
        ("project", Some(&args.project)),
        ("environment", args.environment.as_ref()),
        ("stateNamespace", args.state_namespace.as_ref()),
    ];
    for (arg, name) in given {
        if let Some(name) = name.filter(|it| !names::is_label(it)) {
            return Err(
                Error::new(format!("`{name}` cannot be a name: {}", names::LABEL_RULE)).at(arg),
            );
        }
    }
    let id = match &args.environment {
        Some(environment) => format!("{}.{environment}", args.project),
        None => args.project.clone(),
    };
    if id == cx.project() {
        let message = "this is the project itself: refer to its instances instead";
        return Err(Error::new(message).at("project"));
    }
    Ok(id)
}
