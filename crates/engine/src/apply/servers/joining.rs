//! From a bare server to a node that takes pods.

use std::sync::Arc;

use lodestate_model::json::text;

use super::{
    crew::{Crew, architecture, reference},
    readiness,
};
use crate::{
    code::Code,
    error::{Error, Result},
    kubeadm::{
        self, MASTER_ROLE, Machine, Record, Role, addons,
        config::{self, Invitation},
        files::Files,
        programs::{Archive, Program},
        scripts, volumes,
    },
    plan::servers::peers,
};

pub(super) async fn install(crew: &Crew<'_>, machine: &Machine) -> Result<()> {
    let script = scripts::step(scripts::PACKAGES)
        .with("owner", &crew.wanted().owner)
        .with("id", &crew.site.id)
        .with("node", &machine.node);
    crew.run(machine, &script).await?;
    for program in Program::all(crew.settings(), architecture(machine)) {
        crew.upload(machine, &program).await?;
    }
    configure(crew, machine).await
}

/// Writes the node's files, for the cluster as it is now.
pub(super) async fn configure(crew: &Crew<'_>, machine: &Machine) -> Result<()> {
    let nodes = match crew.leader() {
        Ok(_) => {
            crew.ask(|api| async move { kubeadm::nodes(&api).await })
                .await?
        }
        Err(_) => Default::default(),
    };
    let files = Files::of(crew.settings(), machine, &peers(crew.site, nodes))?;
    let edited = machine.found.files.iter().filter(|(_, it)| *it == "edited");
    let repository = crew.settings().images.repository.as_deref();
    let script = scripts::step(scripts::CONFIGURE)
        .with("repository", repository.unwrap_or_default())
        .with(
            "edited",
            Vec::from_iter(edited.map(|(it, _)| it.as_str())).join(" "),
        )
        .with_list("paths", files.0.keys())
        .with_list("contents", files.0.values())
        .with_list("digests", files.digests().values());
    crew.run(machine, &script).await.map(drop)
}

/// The same, and then waits until a new node is ready.
pub(super) async fn set_up(crew: &Crew<'_>, machine: &Machine) -> Result<()> {
    configure(crew, machine).await?;
    if crew.site.has_node(machine) && machine.found.mark("ready").is_some() {
        return Ok(());
    }
    // The run that made the cluster may have been killed before it could record its first master.
    crew.write(&Record::object(machine)).await?;
    readiness::node(crew, machine).await?;
    crew.mark(machine, "ready", "").await
}

pub(super) async fn load_images(
    crew: &Crew<'_>,
    machine: &Machine,
    archives: &[Archive],
) -> Result<()> {
    for archive in archives {
        let script = scripts::step(scripts::LOAD_IMAGE).with("sha256", &archive.sha256);
        let loaded = crew.run_with(machine, &script, Some(&archive.path)).await;
        loaded.map_err(|error| error.about(archive.path.display()))?;
    }
    Ok(())
}

pub(super) async fn init(crew: &Crew<'_>, machine: &Arc<Machine>) -> Result<()> {
    let config = config::init(crew.wanted(), machine, crew.settings().version);
    let command = ["init", "--skip-token-print", "--skip-certificate-key-print"];
    enter(crew, machine, &command, &config).await?;
    crew.masters.lock().push(machine.clone());
    crew.save_pins(true);
    crew.write(&Record::object(machine)).await?;
    readiness::registration(crew, machine).await
}

pub(super) async fn join(crew: &Crew<'_>, machine: &Arc<Machine>) -> Result<()> {
    crew.write(&Record::object(machine)).await?;
    // A master may have joined since it was installed.
    configure(crew, machine).await?;
    let invitation = invite(crew, machine.role).await?;
    let config = config::join(crew.wanted(), machine, &invitation);
    let joined = enter(crew, machine, &["join"], &config).await;
    let (id, _) = invitation.token.split_once('.').unwrap_or_default();
    let token = reference(
        "v1",
        "Secret",
        Some("kube-system"),
        &format!("bootstrap-token-{id}"),
    );
    let revoked = crew.delete(&token).await;
    joined.and(revoked)?;
    if machine.role == Role::Master {
        crew.masters.lock().push(machine.clone());
        crew.delete(&reference(
            "v1",
            "Secret",
            Some("kube-system"),
            "kubeadm-certs",
        ))
        .await?;
        readiness::control_plane(crew, machine).await?;
    }
    readiness::registration(crew, machine).await
}

async fn invite(crew: &Crew<'_>, role: Role) -> Result<Invitation> {
    let leader = crew.leader()?;
    let config = (role == Role::Master)
        .then(|| config::init(crew.wanted(), &leader, crew.settings().version));
    let script = scripts::step(scripts::INVITE).with("config", config.unwrap_or_default());
    let answer = crew.run(&leader, &script).await?;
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
    let invitation = Invitation {
        token: after("--token")?,
        authority_hash: after("--discovery-token-ca-cert-hash")?,
        certificate_key: answer.lines().nth(1).map(str::to_owned),
    };
    let secrets = invitation.certificate_key.iter().chain([&invitation.token]);
    secrets.for_each(|it| crew.conceal(it));
    Ok(invitation)
}

/// Runs kubeadm, after marking the server with what it is about to be.
async fn enter(crew: &Crew<'_>, machine: &Machine, command: &[&str], config: &str) -> Result<()> {
    let settings = crew.settings();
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
    crew.run(machine, &script).await.map(drop)
}

pub(super) async fn install_addons(crew: &Crew<'_>) -> Result<()> {
    for object in addons::objects(crew.settings()) {
        crew.write(&object).await?;
    }
    Ok(())
}

/// Lets a master take pods, or stops that.
pub(super) async fn schedule(crew: &Crew<'_>, machine: &Machine, is_open: bool) -> Result<()> {
    let taint = format!("{MASTER_ROLE}{}", if is_open { "-" } else { ":NoSchedule" });
    crew.kubectl(&["taint", "node", &machine.node, &taint, "--overwrite"])
        .await
}

/// The folders come first, so that no claim is bound to a volume that is not there.
pub(super) async fn make_volumes(crew: &Crew<'_>, machine: &Machine, count: usize) -> Result<()> {
    let all = Vec::from_iter((0..count).map(|_| volumes::spare(machine)));
    let script = scripts::step(scripts::VOLUMES)
        .with_list("made", all.iter().map(|it| text(&it["metadata"]["name"])))
        .with_list("erased", [""; 0]);
    crew.run(machine, &script).await?;
    for volume in &all {
        crew.write(volume).await?;
    }
    Ok(())
}
