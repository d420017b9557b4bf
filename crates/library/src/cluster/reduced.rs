//! The component `k8s.reduced-access-cluster.v1`.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::PolicyRule;
use lodestate_model::{Context, Error, Meta, Native, Result, Unit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, ClusterOutputs, account};
use crate::{
    Kind, Metadata, Namespace, Placement, Reference, Resource, Slot,
    native::{items, joined, lean},
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(crate) struct ReducedAccess;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Args {
    /// The ServiceAccount's name. Default: the instance's.
    name: Option<String>,
    /// Its namespace, created if missing. Default: the project's, else one named as the instance.
    namespace: Option<String>,
    /// The labels and annotations of the account, its roles and their bindings.
    metadata: Option<Metadata>,
    /// A native RBAC rule, which holds in the account's namespace and in `extraNamespaces`.
    rule: Option<Native<PolicyRule>>,
    /// More rules.
    rules: Vec<Native<PolicyRule>>,
    /// What may be done with the wired `resources`, and with no others of their kinds.
    /// Default: `get`, `list` and `watch`.
    verbs: Option<Vec<String>>,
    /// More namespaces in which the rules hold, created if missing.
    extra_namespaces: Vec<Reference<Namespace>>,
    /// Whether the rules hold in every namespace, and for cluster-scoped kinds.
    cluster_wide: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// The cluster, with the right to grant all this.
    k8s_cluster: Cluster,
    /// The account's namespace, in place of the arg.
    namespace: Option<Namespace>,
    /// Objects that `verbs` are granted on.
    #[serde(default)]
    resources: Vec<Resource>,
    /// More namespaces in which the rules hold.
    #[serde(default)]
    extra_namespaces: Vec<Namespace>,
}

/// Rules by the namespace in which they hold; `None` for the whole cluster.
type Grants = BTreeMap<Option<String>, Vec<Value>>;

impl Unit for ReducedAccess {
    const META: Meta = Meta::new(
        "k8s.reduced-access-cluster.v1",
        "Reduced access",
        "The same cluster, reached as a ServiceAccount that may do only what is granted here.",
    )
    .shown("Clusters", "lock-keyhole");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = ClusterOutputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<ClusterOutputs> {
        let cluster = &inputs.k8s_cluster;
        let name = args.name.clone();
        let namespace = args.namespace.clone();
        let metadata = args.metadata.clone();
        let placement = Placement {
            name,
            namespace,
            mode: None,
            metadata,
        };
        let slot = placement.slot(
            cx,
            cluster,
            Kind::new("v1", "ServiceAccount"),
            inputs.namespace.as_ref(),
            None,
        )?;
        let account = slot.declare(cx, json!({}))?;

        let mut grants = rule_grants(cx, &args, &inputs, account.namespace())?;
        let verbs = args
            .verbs
            .as_ref()
            .map_or_else(|| json!(["get", "list", "watch"]), |verbs| json!(verbs));
        for resource in &inputs.resources {
            resource
                .require_cluster(cluster)
                .map_err(|error| error.at("inputs.resources"))?;
            grants
                .entry(resource.metadata.namespace.clone())
                .or_default()
                .push(json!({
                    "apiGroups": [resource.key().group],
                    "resources": [plural(&resource.kind)],
                    "resourceNames": [resource.name()],
                    "verbs": verbs,
                }));
        }
        if args.verbs.is_some() && inputs.resources.is_empty() {
            return Err(
                Error::new("`verbs` apply to the input `resources`, and none is wired").at("verbs"),
            );
        }
        if grants.is_empty() {
            return Err(Error::new(
                "nothing is granted: give `rules`, or wire `resources`",
            ));
        }
        let metadata = args.metadata.unwrap_or_default();
        let mut in_force = true;
        for (namespace, rules) in grants {
            in_force &= bind(
                cx,
                cluster,
                &account,
                namespace.as_deref(),
                &rules,
                &metadata,
            )?;
        }
        Ok(account::connect_as(cx, &slot, in_force)?.into())
    }
}

fn rule_grants(cx: &mut Context<'_>, args: &Args, inputs: &Inputs, own: &str) -> Result<Grants> {
    let rules: Vec<_> = joined("rule", &args.rule, &args.rules)
        .map(|(_, rule)| rule.value.clone())
        .collect();
    let mut scopes = vec![Some(own.to_owned())];
    let wired = inputs
        .extra_namespaces
        .iter()
        .cloned()
        .map(Reference::Entity);
    for namespace in args.extra_namespaces.iter().cloned().chain(wired) {
        let checked = match &namespace {
            Reference::Name(name) => Namespace::ensure(cx, &inputs.k8s_cluster, name).map(drop),
            Reference::Entity(entity) => entity.require_cluster(&inputs.k8s_cluster),
        };
        checked.map_err(|error| error.at("extraNamespaces"))?;
        scopes.push(Some(namespace.name().to_owned()));
    }
    if args.cluster_wide {
        scopes = vec![None];
    }
    Ok(scopes
        .into_iter()
        .filter(|_| !rules.is_empty())
        .map(|scope| (scope, rules.clone()))
        .collect())
}

/// Declares a role and its binding, and says whether the cluster has them already.
fn bind(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    account: &Resource,
    namespace: Option<&str>,
    rules: &[Value],
    metadata: &Metadata,
) -> Result<bool> {
    let kinds = if namespace.is_some() {
        ["Role", "RoleBinding"]
    } else {
        ["ClusterRole", "ClusterRoleBinding"]
    };
    let [role, binding] = kinds.map(|kind| Kind::new(RBAC, kind));
    // Accounts of one name in two namespaces may both be granted something in a third.
    let name = match namespace {
        Some(namespace) if namespace == account.namespace() => account.name().to_owned(),
        _ => role.fit(&format!("{}.{}", account.namespace(), account.name())),
    };
    let slot = |kind| Slot::new(cluster, kind, namespace, &name).with_metadata(metadata);
    slot(role).declare(cx, json!({"rules": rules}))?;
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role.name, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account.name(), "namespace": account.namespace()}],
    });
    slot(binding).declare(cx, fields)?;
    let (Some(live), Some(_)) = (slot(role).live(cx), slot(binding).live(cx)) else {
        return Ok(false);
    };
    Ok(rules
        .iter()
        .all(|rule| items(&live["rules"]).contains(&lean(rule.clone()))))
}

/// The resource name of a kind, by the rules of English that the API's conventions follow.
fn plural(kind: &str) -> String {
    let kind = kind.to_ascii_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if ["s", "x", "ch", "sh"]
            .iter()
            .any(|ending| kind.ends_with(ending)) =>
        {
            kind + "es"
        }
        _ => kind + "s",
    }
}
