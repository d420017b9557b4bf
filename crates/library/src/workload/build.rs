//! From a workload's args to its objects.

use lodestate_model::{Context, Error, Result, Role, Terminal, names};
use serde_json::{Value, json};

use super::{
    Container, Workload, WorkloadArgs, WorkloadKind, complete::complete, defaults,
    entity::selector_of, network, pod::Pod, scaling, selection::Selection,
};
use crate::{
    Kind, Selector, Service, ServiceArgs, Slot, Usage, merge, native::lean, registry,
    selector::NAME_LABEL,
};

impl Workload {
    /// Declares a workload of the slot's kind, and the objects that its args call for.
    /// The Service, if there is one, is returned beside it, since only Deployments and
    /// StatefulSets carry theirs.
    ///
    /// A patch sets only what the args give, and gets a Service only if they have `service`.
    pub fn declare(
        cx: &mut Context<'_>,
        slot: &Slot<'_>,
        args: &WorkloadArgs,
    ) -> Result<(Self, Option<Service>)> {
        let kind = WorkloadKind::of(slot.resource());
        let kind =
            kind.ok_or_else(|| Error::new(format!("{} is not a workload", slot.resource())))?;
        let creates = slot.usage() == Usage::Create;
        let mut pod = Pod::new(cx, slot);
        let mut fields = json!({});
        if slot.is_written() {
            fields = lean(json!({"spec": spec(cx, slot, kind, &mut pod, args)?}));
        }
        let (selector, ports) = selector_and_ports(cx, slot, kind, &fields);
        let derived = (creates && !ports.is_empty()).then(ServiceArgs::default);
        let service = args.service.as_ref().or(derived.as_ref());
        let service_slot = slot.sibling(Kind::SERVICE, "");
        let is_selected = creates && (service.is_some() || kind == WorkloadKind::StatefulSet);
        let selection = is_selected.then(|| Selection {
            workload: slot,
            kind,
            value: service_slot.resource().name().to_owned(),
        });

        let own_ports = service.and_then(|args| args.native_ports().ok());
        let served = own_ports.map(|own| if own.is_empty() { ports.clone() } else { own });
        let mut role = None;
        if creates {
            fields["metadata"] = json!({"labels": {NAME_LABEL: slot.resource().name()}});
            role = role_of(cx, kind, &pod, &fields["spec"]);
            if service.is_some_and(|args| !args.has_selector()) {
                let pod_spec = &kind.template(&fields["spec"])["spec"];
                network::check_port_names(pod_spec, served.as_deref().unwrap_or_default())
                    .map_err(|error| error.at("service"))?;
            }
            add_defaults(
                cx,
                slot,
                kind,
                &mut pod,
                served.as_deref(),
                &mut fields["spec"],
            )?;
        }
        if let Some(migration) = &args.before_rollout {
            let declared = migration.declare(cx, slot, kind, &pod, &fields["spec"]);
            declared.map_err(|error| error.at("beforeRollout"))?;
        }
        if let Some(selection) = &selection {
            selection.label_pods(served.as_deref().unwrap_or_default(), &mut fields["spec"]);
        }
        follow_content(cx, kind, &mut pod, &mut role, &mut fields["spec"])?;
        let more_labels = |cx: &mut Context<'_>, service: (&Slot<'_>, &[Value])| match &selection {
            Some(selection) => selection.labels(cx, service, &fields["spec"]),
            None => json!({}),
        };
        let service_labels = service
            .map(|_| more_labels(cx, (&service_slot, served.as_deref().unwrap_or_default())));
        let is_stateful = creates && kind == WorkloadKind::StatefulSet;
        let headless_labels = is_stateful.then(|| more_labels(cx, (&headless(slot), &ports)));
        scaling::declare(
            cx,
            (slot, kind),
            (&selector, kind.template(&fields["spec"])),
            args,
        )?;
        let resource = slot.declare(cx, fields)?;
        if let Some(object) = cx.objects().last_mut().filter(|_| creates) {
            object.role = role;
        }

        if let Some(labels) = headless_labels {
            network::headless(cx, &headless(slot), (&selector, labels), &ports)?;
        }
        let service = service.zip(service_labels).map(|(args, labels)| {
            network::service(cx, &service_slot, (&selector, labels), &ports, args)
        });
        let service = service.transpose().map_err(|error| error.at("service"))?;
        network::policy(
            cx,
            &pod.companion(Kind::NETWORK_POLICY, ""),
            &selector,
            args,
        )?;

        let shell = args
            .terminal
            .as_ref()
            .and_then(|terminal| terminal.shell.clone());
        cx.surface()
            .terminals
            .push(Terminal::new(resource.key(), shell));
        let carried = service.clone().filter(|_| kind.is_exposable());
        let endpoints = carried
            .iter()
            .flat_map(|service| service.endpoints.clone())
            .collect();
        Ok((
            Self {
                resource,
                selector,
                service: carried,
                endpoints,
            },
            service,
        ))
    }
}

/// What selects the workload's pods, and a Service port for each of theirs, once it has
/// these `fields`.
fn selector_and_ports(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    kind: WorkloadKind,
    fields: &Value,
) -> (Selector, Vec<Value>) {
    match slot.outcome(cx, fields) {
        Some(object) if slot.usage() == Usage::Create && kind.is_batch() => {
            (own_selector(slot), ports_of(kind, &object))
        }
        Some(object) => (selector_of(kind, &object["spec"]), ports_of(kind, &object)),
        None => {
            // The placeholder for a port is also a valid label value, which the one for
            // text is not.
            let later = cx.later_port();
            (
                Selector::labels([(NAME_LABEL, later.to_string())]),
                vec![json!({"port": later})],
            )
        }
    }
}

/// Makes the pods roll, or the Job run again, when a Secret or ConfigMap of theirs changes.
fn follow_content(
    cx: &mut Context<'_>,
    kind: WorkloadKind,
    pod: &mut Pod<'_>,
    role: &mut Option<Role>,
    spec: &mut Value,
) -> Result<()> {
    if !kind.template(spec)["spec"].is_object() {
        return Ok(());
    }
    let template = kind.template_mut(spec);
    // Each run of a CronJob reads the content anew, and a Job cannot be patched.
    if !kind.is_batch() || role.is_some() {
        let followed = pod.follow_names(cx, &template["spec"])?;
        if let Some(Role::Job { named, .. }) = role {
            *named = followed;
        }
    }
    pod.stamp(cx, template);
    Ok(())
}

/// `spec` is as the user has described it, with none of the defaults yet.
fn role_of(cx: &mut Context<'_>, kind: WorkloadKind, pod: &Pod<'_>, spec: &Value) -> Option<Role> {
    match kind {
        WorkloadKind::CronJob => None,
        WorkloadKind::Job => {
            let mut spec = spec.clone();
            pod.stamp(cx, kind.template_mut(&mut spec));
            Some(Role::Job {
                described: spec.into(),
                named: None,
            })
        }
        _ => Some(Role::Rollout),
    }
}

/// `served` are the ports of its Service, if it has one.
fn add_defaults(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    kind: WorkloadKind,
    pod: &mut Pod<'_>,
    served: Option<&[Value]>,
    spec: &mut Value,
) -> Result<()> {
    let pod_spec = &mut kind.template_mut(spec)["spec"];
    pod.name_by_content(cx, pod_spec)?;
    defaults::switch_off_service_links(pod_spec);
    if let Some(ports) = served {
        defaults::add_probes(pod_spec, ports, &pod.unprobed);
        defaults::add_drain(kind, slot.cluster(), spec);
    }
    defaults::add_min_ready(kind, spec);
    if kind.is_exposable() && !pod.exclusive_storage {
        defaults::spread(kind, spec);
    }
    Ok(())
}

fn own_selector(slot: &Slot<'_>) -> Selector {
    Selector::labels([(NAME_LABEL, slot.resource().name())])
}

fn headless<'a>(slot: &Slot<'a>) -> Slot<'a> {
    slot.sibling(Kind::SERVICE, "-headless")
}

fn ports_of(kind: WorkloadKind, object: &Value) -> Vec<Value> {
    network::service_ports(&kind.template(&object["spec"])["spec"])
}

fn spec(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    kind: WorkloadKind,
    pod: &mut Pod<'_>,
    args: &WorkloadArgs,
) -> Result<Value> {
    if args.replicas.is_some() && !kind.is_exposable() {
        return Err(Error::new(format!(
            "a {kind:?} has no replicas: remove them, or change `kind`"
        ))
        .at("replicas"));
    }
    if args.schedule.is_some() && kind != WorkloadKind::CronJob {
        return Err(
            Error::new(format!("a {kind:?} has no schedule: set `kind: CronJob`")).at("schedule"),
        );
    }
    let mut spec = lean(json!({"replicas": args.replicas, "schedule": args.schedule}));
    let pod_spec = pod_spec(cx, slot, kind, pod, args)?;
    if slot.usage() == Usage::Create {
        merge(&mut spec, skeleton(slot, kind));
    }
    if pod_spec != json!({}) {
        merge(kind.template_mut(&mut spec), json!({"spec": pod_spec}));
    }
    merge(
        &mut spec,
        lean(json!({"volumeClaimTemplates": pod.claim_templates})),
    );
    if let Some(native) = &args.spec {
        merge(&mut spec, native.of_kind(kind)?);
    }
    if slot.usage() == Usage::Create {
        complete(kind, pod, args, &mut spec)?;
    }
    if kind.template(&spec)["spec"].is_object() {
        let template = kind.template_mut(&mut spec);
        pod.enable_tun(&mut template["spec"]);
        pod.move_secrets(cx, template)?;
    }
    Ok(spec)
}

/// What a new workload has before its pods are described.
fn skeleton(slot: &Slot<'_>, kind: WorkloadKind) -> Value {
    let mut spec = json!({});
    if !kind.is_batch() {
        spec["selector"] = own_selector(slot).native();
    }
    if kind == WorkloadKind::StatefulSet {
        spec["serviceName"] = headless(slot).resource().name().into();
    }
    let template = kind.template_mut(&mut spec);
    template["metadata"] = json!({"labels": {NAME_LABEL: slot.resource().name()}});
    if kind.is_batch() {
        template["spec"] = json!({"restartPolicy": "Never"});
    }
    spec
}

fn pod_spec(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    kind: WorkloadKind,
    pod: &mut Pod<'_>,
    args: &WorkloadArgs,
) -> Result<Value> {
    let mounts = pod.add_files(cx, &args.files, &args.files_from, &args.other_mount_paths());
    pod.mounts = mounts.map_err(|error| error.at("files"))?;
    for (path, storage) in &args.storage {
        pod.add_storage(cx, kind, path, storage)
            .map_err(|error| error.at(path).at("storage"))?;
    }
    let unnamed = args
        .main_containers()
        .next()
        .is_none_or(|(_, first)| first.name().is_none());
    let needed = args.main_containers().next().is_some() || !pod.mounts.is_empty();
    let main = if unnamed && needed {
        main_container(cx, slot, kind)
    } else {
        slot.resource().name().to_owned()
    };

    let mut taken = Vec::new();
    let mut build = |base: &str, listed: Vec<(String, &Container)>| {
        let container = |(index, (path, container)): (usize, (String, &Container))| {
            let default = if index == 0 {
                base.to_owned()
            } else {
                format!("{base}-{}", index + 1)
            };
            let name = container.name().map_or_else(
                || names::shorten(&default, names::LABEL_LIMIT),
                str::to_owned,
            );
            if taken.contains(&name) {
                return Err(
                    Error::new(format!("two containers are named `{name}`: rename one")).at(&path),
                );
            }
            taken.push(name.clone());
            container
                .build(cx, pod, &name)
                .map_err(|error| error.at(&path))
        };
        listed
            .into_iter()
            .enumerate()
            .map(container)
            .collect::<Result<Vec<_>>>()
    };
    let mut containers = build(&main, args.main_containers().collect())?;
    let init = build("init", args.init_containers().collect())?;
    if containers.is_empty() && needed && slot.usage() == Usage::Patch {
        containers.push(json!({"name": main}));
    }
    let pull = registry::pull_secrets(cx, &pod.companion(Kind::SECRET, "-pull"), &args.registries)?;
    let mut spec = lean(json!({
        "initContainers": init, "containers": containers, "volumes": pod.volumes, "imagePullSecrets": pull,
    }));
    pod.mount_shared(&mut spec);
    Ok(spec)
}

/// The name of a container that is given none. In a patch, that means the workload's first.
fn main_container(cx: &mut Context<'_>, slot: &Slot<'_>, kind: WorkloadKind) -> String {
    let own = slot.resource().name();
    if slot.usage() == Usage::Create {
        return own.to_owned();
    }
    let Some(live) = slot.live(cx) else {
        return cx.later_port().to_string();
    };
    kind.template(&live["spec"])["spec"]["containers"][0]["name"]
        .as_str()
        .unwrap_or(own)
        .to_owned()
}
