//! From a bare server to a node that takes pods.

use std::sync::Arc;

use lodestate_model::json::text;

use super::{
    context::{StepContext, architecture, reference},
    readiness,
};
use crate::{
    code::Code,
    error::{Error, Result},
    kubeadm::{
        self, MASTER_ROLE, Machine, Record, Role, addons,
        config::{self, JoinCredentials},
        files::Files,
        programs::{Archive, Program},
        scripts, volumes,
    },
    plan::servers::peers,
};

pub(super) async fn install(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    let script = scripts::step(scripts::PACKAGES)
        .with("owner", &context.wanted().owner)
        .with("id", &context.site.id)
        .with("node", &machine.node);
    context.run(machine, &script).await?;
    for program in Program::all(context.settings(), architecture(machine)) {
        context.upload(machine, &program).await?;
    }
    configure(context, machine).await
}

/// Writes the node's files, for the cluster as it is now.
pub(super) async fn configure(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    let nodes = match context.leader() {
        Ok(_) => {
            context
                .ask(|api| async move { kubeadm::nodes(&api).await })
                .await?
        }
        Err(_) => Default::default(),
    };
    let files = Files::of(context.settings(), machine, &peers(context.site, nodes))?;
    let edited = machine.found.files.iter().filter(|(_, it)| *it == "edited");
    let repository = context.settings().images.repository.as_deref();
    let script = scripts::step(scripts::CONFIGURE)
        .with("repository", repository.unwrap_or_default())
        .with(
            "edited",
            Vec::from_iter(edited.map(|(it, _)| it.as_str())).join(" "),
        )
        .with_list("paths", files.0.keys())
        .with_list("contents", files.0.values())
        .with_list("digests", files.digests().values());
    context.run(machine, &script).await.map(drop)
}

/// The same, and then waits until a new node is ready.
pub(super) async fn set_up(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    configure(context, machine).await?;
    if context.site.has_node(machine) && machine.found.mark("ready").is_some() {
        return Ok(());
    }
    // The run that made the cluster may have been killed before it could record its first master.
    context.write(&Record::object(machine)).await?;
    readiness::node(context, machine).await?;
    context.mark(machine, "ready", "").await
}

pub(super) async fn load_images(
    context: &StepContext<'_>,
    machine: &Machine,
    archives: &[Archive],
) -> Result<()> {
    for archive in archives {
        let script = scripts::step(scripts::LOAD_IMAGE).with("sha256", &archive.sha256);
        let loaded = context
            .run_with(machine, &script, Some(&archive.path))
            .await;
        loaded.map_err(|error| error.about(archive.path.display()))?;
    }
    Ok(())
}

pub(super) async fn init(context: &StepContext<'_>, machine: &Arc<Machine>) -> Result<()> {
    let config = config::init(context.wanted(), machine, context.settings().version);
    let command = ["init", "--skip-token-print", "--skip-certificate-key-print"];
    enter(context, machine, &command, &config).await?;
    context.masters.lock().push(machine.clone());
    context.save_pins(true);
    context.write(&Record::object(machine)).await?;
    readiness::registration(context, machine).await
}

pub(super) async fn join(context: &StepContext<'_>, machine: &Arc<Machine>) -> Result<()> {
    context.write(&Record::object(machine)).await?;
    // A master may have joined since it was installed.
    configure(context, machine).await?;
    let invitation = invite(context, machine.role).await?;
    let config = config::join(context.wanted(), machine, &invitation);
    let joined = enter(context, machine, &["join"], &config).await;
    let (id, _) = invitation.token.split_once('.').unwrap_or_default();
    let token = reference(
        "v1",
        "Secret",
        Some("kube-system"),
        &format!("bootstrap-token-{id}"),
    );
    let revoked = context.delete(&token).await;
    joined.and(revoked)?;
    if machine.role == Role::Master {
        context.masters.lock().push(machine.clone());
        context
            .delete(&reference(
                "v1",
                "Secret",
                Some("kube-system"),
                "kubeadm-certs",
            ))
            .await?;
        readiness::control_plane(context, machine).await?;
    }
    readiness::registration(context, machine).await
}

async fn invite(context: &StepContext<'_>, role: Role) -> Result<JoinCredentials> {
    let leader = context.leader()?;
    let config = (role == Role::Master)
        .then(|| config::init(context.wanted(), &leader, context.settings().version));
    let script = scripts::step(scripts::INVITE).with("config", config.unwrap_or_default());
    let answer = context.run(&leader, &script).await?;
    let after = |flag: &str| {
        let value = answer
            .split_whitespace()
            .skip_while(|it| *it != flag)
            .nth(1);
        let missing = || {
            Error::of(
                Code::Server,
                format!("kubeadm has printed a join command with no {flag}"),
            )
        };
        value.map(str::to_owned).ok_or_else(missing)
    };
    let invitation = JoinCredentials {
        token: after("--token")?,
        ca_cert_hash: after("--discovery-token-ca-cert-hash")?,
        certificate_key: answer.lines().nth(1).map(str::to_owned),
    };
    let secrets = invitation.certificate_key.iter().chain([&invitation.token]);
    secrets.for_each(|it| context.conceal(it));
    Ok(invitation)
}

/// Runs kubeadm, after marking the server with what it is about to be.
async fn enter(
    context: &StepContext<'_>,
    machine: &Machine,
    command: &[&str],
    config: &str,
) -> Result<()> {
    let settings = context.settings();
    let mut marks = vec![
        ("role", machine.role.word().to_owned()),
        ("address", machine.address.to_string()),
        ("kubelet", config::of_kubelet(settings).to_string()),
    ];
    if machine.role == Role::Master {
        marks.push(("fixed", config::fixed(settings).to_string()));
        marks.push((
            "control-plane",
            config::of_control_plane(settings).to_string(),
        ));
    }
    let script = scripts::step(scripts::ENTER)
        .with("config", config)
        .with_list("command", command)
        .with_list("mark_names", marks.iter().map(|(name, _)| name))
        .with_list("mark_values", marks.iter().map(|(_, value)| value));
    context.run(machine, &script).await.map(drop)
}

pub(super) async fn install_addons(context: &StepContext<'_>) -> Result<()> {
    for object in addons::objects(context.settings()) {
        context.write(&object).await?;
    }
    Ok(())
}

/// Lets a master take pods, or stops that.
pub(super) async fn schedule(
    context: &StepContext<'_>,
    machine: &Machine,
    is_open: bool,
) -> Result<()> {
    let taint = format!("{MASTER_ROLE}{}", if is_open { "-" } else { ":NoSchedule" });
    context
        .kubectl(&["taint", "node", &machine.node, &taint, "--overwrite"])
        .await
}

/// The folders come first, so that no claim is bound to a volume that is not there.
pub(super) async fn make_volumes(
    context: &StepContext<'_>,
    machine: &Machine,
    count: usize,
) -> Result<()> {
    let all = Vec::from_iter((0..count).map(|_| volumes::spare(machine)));
    let script = scripts::step(scripts::VOLUMES)
        .with_list("made", all.iter().map(|it| text(&it["metadata"]["name"])))
        .with_list("erased", [""; 0]);
    context.run(machine, &script).await?;
    for volume in &all {
        context.write(volume).await?;
    }
    Ok(())
}
