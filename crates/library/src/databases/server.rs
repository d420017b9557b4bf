//! What the database servers have in common: one pod of a StatefulSet, a password, and a policy
//! that admits only their clients.

use indexmap::IndexMap;
use k8s_openapi::api::core::v1 as core;
use lodestate_model::{
    Context, Error, Native, Result, SecretText,
    clients::{Client, Guarded},
    data,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::login;
use crate::{
    Cluster, Content, ImageRegistry, IngressRule, Kind, Metadata, Namespace, Placement, PolicyArgs,
    Repository, Secret, Service, ServiceArgs, Slot, Storage, Workload, WorkloadArgs, WorkloadSpec,
    backups::BackupArgs, claim, helper, merge, native::lean,
};

/// Where the volume is mounted. The official images declare volumes of their own elsewhere.
pub(super) const DATA: &str = "/data";
/// The key of the password in a server's Secret.
pub(super) const PASSWORD: &str = "password";
/// On the pods that look after a server's databases, with its name.
pub(super) const ADMIN_LABEL: &str = "lodestate.dev/administers";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ServerArgs {
    /// The administrator's password, which the server gets whenever it starts. Default: a generated one.
    password: Option<SecretText>,
    /// The requests and limits of its container.
    pub(super) resources: Option<Native<core::ResourceRequirements>>,
    /// Its Service.
    service: Option<ServiceArgs>,
    /// More rules for its network policy, which admits the instances that refer to it.
    network_policy: Option<PolicyArgs>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    pub(super) backup: BackupArgs,
    /// The name of its objects. Default: the instance's.
    name: Option<String>,
    /// Its namespace, created if missing. Default: the project's, else one named as the instance.
    namespace: Option<String>,
    /// Native fields of the StatefulSet's spec, merged over the generated ones.
    #[schemars(with = "Option<crate::workload::StatefulSpec>")]
    spec: Option<WorkloadSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// The cluster.
    k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    namespace: Option<Namespace>,
    /// Where it is backed up.
    pub(super) restic_repo: Option<Repository>,
    /// The registries whose credentials its image is pulled with.
    #[serde(default)]
    registries: Vec<ImageRegistry>,
}

/// A server that is about to be declared.
pub(super) struct Server<'a> {
    pub(super) slot: Slot<'a>,
    pub(super) password: String,
    pub(super) secret: Secret,
    args: &'a ServerArgs,
    inputs: &'a Inputs,
}

/// What is particular to one program.
pub(super) struct Program<'a> {
    /// A native container, without ports and resources.
    pub(super) container: Value,
    pub(super) files: IndexMap<String, String>,
    pub(super) port: u16,
    pub(super) user: u32,
    pub(super) storage: Option<&'a Storage>,
}

/// A server that has been declared.
pub(super) struct Running {
    pub(super) workload: Workload,
    pub(super) service: Service,
    /// The name of the PersistentVolumeClaim that has its data.
    pub(super) claim: Option<String>,
}

impl<'a> Server<'a> {
    /// Declares its namespace and its password.
    pub(super) fn new(
        cx: &mut Context<'_>,
        args: &'a ServerArgs,
        inputs: &'a Inputs,
    ) -> Result<Self> {
        let placement = Placement {
            name: args.name.clone(),
            namespace: args.namespace.clone(),
            mode: None,
            metadata: Some(Metadata {
                annotations: [(data::SETS_PASSWORD.to_owned(), "true".to_owned())].into(),
                ..Metadata::default()
            }),
        };
        let slot = placement.slot(
            cx,
            &inputs.k8s_cluster,
            Kind::STATEFUL_SET,
            inputs.namespace.as_ref(),
            None,
        )?;
        let password = login::password(cx, args.password.as_ref())?;
        let content = Content::text([(PASSWORD, &password)]);
        let secret = Secret::declare(cx, &slot.sibling(Kind::SECRET, "-password"), &content)?;
        Ok(Self {
            slot,
            password,
            secret,
            args,
            inputs,
        })
    }

    /// A variable that has the password.
    pub(super) fn password_as(&self, name: &str) -> Value {
        helper::secret_variable(name, self.secret.name(), PASSWORD)
    }

    pub(super) fn declare(&self, cx: &mut Context<'_>, program: Program<'_>) -> Result<Running> {
        let Program {
            mut container,
            files,
            port,
            user,
            storage,
        } = program;
        let resources = self.args.resources.as_ref().map(|it| &it.value);
        merge(
            &mut container,
            lean(json!({"port": port, "resources": resources})),
        );
        let pod = json!({
            "securityContext": {"fsGroup": user, "fsGroupChangePolicy": "OnRootMismatch"},
            "terminationGracePeriodSeconds": 120,
            "volumes": [{"name": helper::SCRATCH, "emptyDir": {}}],
        });
        let mut spec = json!({"template": {"metadata": {"annotations": {"lodestate.dev/password": self.secret.checksum}}, "spec": pod}});
        merge(
            &mut spec,
            self.args.spec.as_ref().map_or(json!({}), |it| json!(it.0)),
        );
        if spec["replicas"].as_u64() > Some(1) {
            let message =
                "more pods would be as many separate servers. For failover, use an operator";
            return Err(Error::new(message).at("spec.replicas"));
        }
        let mut args: WorkloadArgs =
            serde_json::from_value(json!({"replicas": 1, "container": container, "spec": spec}))?;
        let scratch = || serde_json::from_value(json!({"emptyDir": {}}));
        args.storage =
            IndexMap::from([(DATA.to_owned(), storage.cloned().map_or_else(scratch, Ok)?)]);
        args.files = files;
        args.service.clone_from(&self.args.service);
        args.registries.clone_from(&self.inputs.registries);
        args.network_policy = Some(self.policy(cx, port)?);

        let (workload, service) = Workload::declare(cx, &self.slot, &args)?;
        let service =
            service.ok_or_else(|| Error::new("the server has no Service").at("service"))?;
        service.advertise(cx);
        let body = self
            .slot
            .declared(cx)
            .map(|it| it.clone())
            .unwrap_or_default();
        Ok(Running {
            workload,
            service,
            claim: claim_of(&body),
        })
    }

    fn policy(&self, cx: &mut Context<'_>, port: u16) -> Result<PolicyArgs> {
        let resource = self.slot.resource();
        let cluster = self.slot.cluster();
        let guarded = Guarded {
            cluster: cluster.id.clone(),
            host: format!(
                "{}.{}.svc.{}",
                resource.name(),
                resource.namespace(),
                cluster.domain()
            ),
            password: self.password.clone(),
            is_foreign: false,
        };
        cx.share(Guarded::TOPIC, json!(guarded));
        let has_own_rules = self.args.network_policy.is_some();
        if self
            .args
            .service
            .as_ref()
            .is_some_and(ServiceArgs::is_exposed)
            && !has_own_rules
        {
            let message = "its network policy admits only the project's own pods: say who else may connect, as in \
                           `networkPolicy: {ingressRule: {fromCidr: 192.0.2.0/24}}`";
            return Err(Error::new(message).at("service"));
        }
        let rule = |namespace: Option<&str>, labels: &Value| {
            let rule = json!({"fromNamespace": namespace, "fromSelector": labels, "toPort": port});
            IngressRule::deserialize(rule).map(|rule| IngressRule {
                is_from_any_namespace: namespace.is_none(),
                ..rule
            })
        };
        let own_labels = json!({ADMIN_LABEL: resource.name()});
        let mut rules = vec![rule(Some(resource.namespace()), &own_labels)?];
        for fact in cx.shared(&guarded.clients()).iter() {
            let client = Client::deserialize(&fact.value)?;
            if !client.is_on_host {
                rules.push(rule(client.namespace.as_deref(), &client.labels)?);
            } else if !has_own_rules {
                return Err(Error::new(format!(
                    "its client `{}` is in the host network, which no selector matches: admit the nodes, as in \
                     `networkPolicy: {{ingressRule: {{fromCidr: 192.0.2.0/24}}}}`",
                    fact.instance
                )));
            }
        }
        let mut policy = self.args.network_policy.clone().unwrap_or_default();
        let own = policy.ingress_rules.get_or_insert_default();
        own.extend(rules);
        Ok(policy)
    }
}

/// The claim that the server of the StatefulSet `body` has its data on.
pub(super) fn claim_of(body: &Value) -> Option<String> {
    let container = &body["spec"]["template"]["spec"]["containers"][0];
    let mut mounts = container["volumeMounts"].as_array()?.iter();
    let volume = mounts.find(|it| it["mountPath"] == DATA)?["name"].as_str()?;
    claim::of_volume(body["metadata"]["name"].as_str()?, &body["spec"], volume)
}

/// Fails for one of `settings` that cannot be a name, or that is `ours` to set.
pub(super) fn check_settings(settings: &IndexMap<String, String>, ours: &[&str]) -> Result<()> {
    for (name, value) in settings {
        let is_name = name.starts_with(char::is_alphabetic)
            && name
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
        let fault = if !is_name {
            "is not the name of a setting"
        } else if ours.contains(&name.to_lowercase().as_str()) {
            "is set by the component itself"
        } else if value.contains(char::is_control) {
            "must be one line of text"
        } else {
            continue;
        };
        return Err(Error::new(format!("`{name}` {fault}"))
            .at(name)
            .at("settings"));
    }
    Ok(())
}
