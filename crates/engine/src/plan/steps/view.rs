//! How a step reads in a plan.

use lodestate_model::names;

use super::step::{Disks, Leaving, Step, Task};
use crate::{
    hint::Hint,
    kubeadm::volumes::Volume,
    plan::diff,
    report::{Action, FieldChange},
};

/// A step as a change, before it is masked.
pub(crate) struct Description {
    pub(crate) action: Action,
    pub(crate) kind: &'static str,
    pub(crate) object: String,
    pub(crate) notes: Vec<String>,
    pub(crate) hint: Option<Hint>,
    pub(crate) fields: Vec<FieldChange>,
}

pub(crate) fn describe(step: &Step) -> Description {
    let node = &step.node;
    let say = |action, kind, object: String, notes: Vec<String>| Description {
        action,
        kind,
        object,
        notes,
        hint: None,
        fields: Vec::new(),
    };
    let on_server = |action, what: &str, note: String| {
        let notes = Vec::from_iter(Some(note).filter(|it| !it.is_empty()));
        say(action, "Server", format!("{what} on {node}"), notes)
    };
    let of_node = |action, notes| say(action, "Node", format!("Node {node}"), notes);
    let address = step.machine.as_ref().map(|it| it.address.to_string());
    let address = address.unwrap_or_default();
    match &step.task {
        Task::Install(version) => on_server(
            Action::Run,
            "the installation",
            format!("containerd, and the kubelet and kubeadm {version}"),
        ),
        Task::LoadImages(all) => on_server(
            Action::Run,
            "the import of images",
            names::count(all.len(), "archive"),
        ),
        Task::Init(version) => of_node(
            Action::Create,
            vec![format!(
                "kubeadm init: the first master, {version}, at {address}"
            )],
        ),
        Task::Join(role, version) => of_node(
            Action::Create,
            vec![format!(
                "kubeadm join: a {}, {version}, at {address}",
                role.word()
            )],
        ),
        Task::InstallAddons(names) => say(
            Action::Run,
            "Cluster",
            "the installation of add-ons".to_owned(),
            vec![names.join(", ")],
        ),
        Task::Configure(paths) if paths.is_empty() => {
            on_server(Action::Run, "the network's set-up", String::new())
        }
        Task::Configure(paths) => on_server(Action::Update, "files", paths.join(", ")),
        Task::Schedule(true) => of_node(
            Action::Update,
            vec!["the master takes pods from now on".to_owned()],
        ),
        Task::Schedule(false) => of_node(
            Action::Update,
            vec!["the master takes no new pods".to_owned()],
        ),
        Task::Uncordon => of_node(
            Action::Update,
            vec!["it is uncordoned, after a run that was cut off".to_owned()],
        ),
        Task::RenewCertificates(until) => on_server(
            Action::Update,
            "the certificates",
            format!("they end at {until}; the control plane restarts there"),
        ),
        Task::RenewKubeletCertificate => on_server(
            Action::Update,
            "the kubelet's certificate",
            "it has expired".to_owned(),
        ),
        Task::UpgradeControlPlane { from, to, .. } => Description {
            fields: diff::between(from, to),
            ..on_server(
                Action::Update,
                "the control plane",
                "it restarts there".to_owned(),
            )
        },
        Task::UpgradeKubelet { from, to, drains } => Description {
            fields: diff::between(from, to),
            ..on_server(
                Action::Update,
                "the kubelet",
                if *drains {
                    "the node is drained first"
                } else {
                    ""
                }
                .to_owned(),
            )
        },
        Task::MakeVolumes(count) => on_server(
            Action::Create,
            &names::count(*count, "spare volume"),
            String::new(),
        ),
        Task::EraseVolumes(all) => on_server(
            Action::Delete,
            &names::count(all.len(), "volume"),
            format!("the data of {}", titles(all)),
        ),
        Task::Leave(leaving) => of_node(Action::Delete, notes_on(leaving)),
        Task::Reset {
            disks: Disks::Keep, ..
        } => on_server(
            Action::Run,
            "a reset",
            "it has what is left of an earlier attempt or cluster".to_owned(),
        ),
        Task::Reset { lost, .. } => {
            let erased =
                (!lost.is_empty()).then(|| format!("the data of {} is erased", titles(lost)));
            of_node(
                Action::Delete,
                ["its server is reset".to_owned()]
                    .into_iter()
                    .chain(erased)
                    .collect(),
            )
        }
        Task::Keep(why, hint) => Description {
            hint: hint.clone(),
            ..say(
                Action::Keep,
                "Cluster",
                format!("the cluster `{node}` and its servers"),
                vec![why.clone()],
            )
        },
    }
}

fn notes_on(leaving: &Leaving) -> Vec<String> {
    let reset = match (leaving.disks, leaving.cause) {
        (Some(_), _) => Some("its server is reset"),
        (None, None) => Some("its server cannot be reached, and is not reset"),
        (None, Some(_)) => None,
    };
    let fixed = [
        leaving.cause,
        leaving.drains.then_some("it is drained"),
        leaving.member.map(|_| "its etcd member goes"),
        reset,
    ];
    let lost = (!leaving.lost.is_empty())
        .then(|| format!("{} and its data go too", titles(&leaving.lost)));
    fixed
        .into_iter()
        .flatten()
        .map(str::to_owned)
        .chain(lost)
        .collect()
}

fn titles(volumes: &[Volume]) -> String {
    Vec::from_iter(volumes.iter().map(Volume::title)).join(", ")
}
