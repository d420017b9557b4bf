//! The component `k8s.kubeadm-cluster.v1`. The engine does the work on the servers.

use lodestate_model::{
    Context, Error, Meta, Result, SecretText, Unit, names,
    servers::{Kubeadm, Provision, Server},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::{ClusterOutputs, Quirks, connection};

/// The first with version `v1beta4` of kubeadm's settings.
const OLDEST_MINOR: u32 = 31;
/// The size of the subnet that each node gets for its pods.
const NODE_PREFIX: u8 = 24;
/// Fields of the `ClusterConfiguration`, each with the arg that sets it.
const OWN_FIELDS: [(&str, &str); 6] = [
    ("/kubernetesVersion", "version"),
    ("/controlPlaneEndpoint", "controlPlaneEndpoint"),
    ("/imageRepository", "images.repository"),
    ("/networking/podSubnet", "podSubnet"),
    ("/networking/serviceSubnet", "serviceSubnet"),
    ("/networking/dnsDomain", "quirks.clusterDomain"),
];
const PATCH_TARGETS: [&str; 6] = [
    "corednsdeployment",
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubeletconfiguration",
];

pub(crate) struct KubeadmCluster;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    settings: Kubeadm,
    /// How the cluster differs from others.
    #[serde(default)]
    quirks: Quirks,
    /// Your own notes about the cluster, for components to read.
    #[serde(default)]
    metadata: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Inputs {
    /// The servers of the control plane. With three, the cluster outlives the loss of one.
    masters: Vec<Server>,
    /// The other servers.
    workers: Vec<Server>,
}

impl Unit for KubeadmCluster {
    const META: Meta = Meta::new(
        "k8s.kubeadm-cluster.v1",
        "Cluster from servers",
        "Makes a cluster of Debian or Ubuntu servers with kubeadm, over SSH. It adds and removes nodes, upgrades \
         them and renews their certificates.",
    )
    .shown("Clusters", "server")
    .connects();
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = ClusterOutputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<ClusterOutputs> {
        let mut question = Provision {
            instance: cx.instance().to_owned(),
            owner: format!("{}/{}", cx.project(), cx.name()),
            masters: inputs.masters,
            workers: inputs.workers,
            settings: args.settings,
        };
        check_servers(&question)?;
        check_settings(&question)?;
        if let Some(domain) = &args.quirks.cluster_domain {
            let own = &mut question.settings.kubeadm.cluster_configuration;
            own.insert("networking".into(), json!({"dnsDomain": domain}));
        }
        if question.endpoints().is_empty() {
            cx.warn(
                "it has no workers and `scheduleOnMastersPolicy: never`, so no workload can run",
            );
        }
        if question.masters.len() == 2 {
            cx.warn("with two masters, the loss of either stops the API: use one or three");
        }

        let mut answer = cx.ask(&question)?;
        if answer.pending {
            answer.connected.kubeconfig = SecretText::new(cx.later_text());
        }
        let mut cluster = connection::cluster(cx, answer.connected, answer.pending)?;
        cluster.quirks = args.quirks;
        cluster.metadata = args.metadata;
        let addresses = answer.endpoints.iter().filter_map(|it| it.host.address());
        cluster.external_ips = addresses.collect();
        cluster.endpoints = answer.endpoints;
        cluster.address_hint =
            Some("none of its servers that run pods has one as its `endpoint`".into())
                .filter(|_| cluster.external_ips.is_empty());
        cluster.network_policy_impl_ref = connection::cilium_if_served(cx, &cluster)?;
        Ok(cluster.into())
    }
}

fn check_servers(question: &Provision) -> Result<()> {
    if question.masters.is_empty() {
        return Err(Error::new(
            "a cluster needs a master: set `inputs: {masters: [SERVER]}`",
        ));
    }
    let all = Vec::from_iter(question.masters.iter().chain(&question.workers));
    for (index, server) in all.iter().enumerate() {
        if all[..index].iter().any(|it| it.name == server.name) {
            return Err(Error::new(format!(
                "`{}` is listed twice. To run pods on a master, set `scheduleOnMastersPolicy: always`",
                server.name
            )));
        }
    }
    Ok(())
}

fn check_settings(question: &Provision) -> Result<()> {
    let settings = &question.settings;
    let Kubeadm {
        pod_subnet,
        service_subnet,
        ..
    } = settings;
    let fail = |field: &str, message: String| Err(Error::new(message).at(field));
    if settings.version.minor < OLDEST_MINOR {
        return fail(
            "version",
            format!("the oldest version that can be installed is 1.{OLDEST_MINOR}"),
        );
    }
    for (field, subnet) in [("podSubnet", pod_subnet), ("serviceSubnet", service_subnet)] {
        if subnet.trunc() != *subnet {
            return fail(
                field,
                format!("{subnet} is no subnet: did you mean {}?", subnet.trunc()),
            );
        }
    }
    if pod_subnet.contains(service_subnet) || service_subnet.contains(pod_subnet) {
        return fail(
            "podSubnet",
            format!("{pod_subnet} overlaps the Services' {service_subnet}"),
        );
    }
    let count = question.masters.len() + question.workers.len();
    if pod_subnet
        .subnets(NODE_PREFIX)
        .map_or(0, |all| all.take(count).count())
        < count
    {
        return fail(
            "podSubnet",
            format!("{pod_subnet} is too small: each node takes a /{NODE_PREFIX} of it"),
        );
    }
    for (registry, url) in &settings.images.mirrors {
        let is_host = Url::parse(&format!("https://{registry}")).is_ok()
            && !registry.contains('/')
            && !registry.starts_with('.');
        let is_url = Url::parse(url).is_ok_and(|it| matches!(it.scheme(), "http" | "https"));
        if !is_host || !is_url {
            let message = "write a registry and its mirror's URL, as in `docker.io: https://mirror.example.com`";
            return Err(Error::new(message).at("images.mirrors"));
        }
    }
    check_overrides(settings).map_err(|error| error.at("kubeadm"))
}

fn check_overrides(settings: &Kubeadm) -> Result<()> {
    let own = Value::Object(settings.kubeadm.cluster_configuration.clone());
    let fail = |message: String| Err(Error::new(message).at("clusterConfiguration"));
    if let Some((_, arg)) = OWN_FIELDS.iter().find(|(it, _)| own.pointer(it).is_some()) {
        return fail(format!("set the arg `{arg}` instead"));
    }
    if let Some(field) = ["/certificatesDir", "/etcd/external"]
        .iter()
        .find(|it| own.pointer(it).is_some())
    {
        return fail(format!(
            "`{}` is not supported",
            field[1..].replace('/', ".")
        ));
    }
    for name in settings.kubeadm.patches.keys() {
        let is_plain = name.split('+').all(names::is_label);
        if !is_plain || !PATCH_TARGETS.iter().any(|it| name.starts_with(it)) {
            let message = format!(
                "a patch's name starts with one of {}",
                PATCH_TARGETS.join(", ")
            );
            return Err(Error::new(message).at(name).at("patches"));
        }
    }
    Ok(())
}
