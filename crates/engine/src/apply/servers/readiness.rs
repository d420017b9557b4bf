//! Waiting for nodes and control planes, and saying why they do not come up.

use std::time::Duration;

use lodestate_model::{Key, json::text, servers::NetworkPlugin};
use serde_json::Value;
use tokio::time::Instant;

use super::context::{POLL, StepContext, reference};
use crate::{
    apply::progress::Progress,
    code::Code,
    diagnose::{Diagnosis, diagnose},
    error::{Error, Result},
    kinds::{Readiness, assess},
    kube::{Resource, Selection, with_deadline},
    kubeadm::{Machine, addons, files},
};

const SYSTEM: &str = "kube-system";
/// A kubelet that has just started may still restart the API server, so that must answer for this long.
const STEADY: Duration = Duration::from_secs(5);
const DNS_PATIENCE: Duration = Duration::from_secs(45);

/// Until its Node has an address, and a subnet for its pods.
pub(super) async fn registration(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    let progress = context.progress(&machine.server.name);
    let own = reference("v1", "Node", None, &machine.node);
    let is_complete =
        |it: &Value| files::subnet_of(it).is_some() && files::address_of(it).is_some();
    let waiting = async {
        while !context.get(&own).await?.as_ref().is_some_and(is_complete) {
            progress.waiting(
                None,
                format!("Node {}: it has no subnet for pods yet", machine.node),
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    };
    progress.within_deadline(waiting).await
}

/// Until it is ready with the wanted kubelet, and its own pods of `kube-system` run.
pub(super) async fn node(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    let progress = context.progress(&machine.server.name);
    let own = reference("v1", "Node", None, &machine.node);
    let key = Key::of("", &own);
    let version = format!("v{}", context.settings().version);
    let waiting = async {
        let mut troubled_since = None;
        loop {
            let live = context.get(&own).await?.unwrap_or_default();
            let daemon = unready_daemon(context, machine).await?;
            let reason = match assess(&live, &live) {
                _ if !text(&live["status"]["nodeInfo"]["kubeletVersion"]).starts_with(&version) => {
                    "its kubelet has not reported yet".to_owned()
                }
                // It cannot be ready before the project's own plugin is there.
                _ if context.settings().network_plugin == NetworkPlugin::Custom => return Ok(()),
                Readiness::Waiting(why) | Readiness::Stuck(why) | Readiness::Failed(why)
                    if daemon.is_none() =>
                {
                    why
                }
                _ => match &daemon {
                    Some(pod) => format!("its pod {} is not ready", text(&pod["metadata"]["name"])),
                    None => return Ok(()),
                },
            };
            progress.waiting(Some(&key), format!("{key}: {reason}"));
            let diagnosis = trouble_of(context, &progress, daemon.as_ref()).await?;
            progress.caused_by(&key, diagnosis.clone());
            match diagnosis.filter(|it| it.terminal) {
                Some(diagnosis)
                    if troubled_since.get_or_insert_with(Instant::now).elapsed()
                        > progress.fail_after =>
                {
                    return Err(Error::of(Code::NotReady, diagnosis));
                }
                Some(diagnosis) => progress.tell(diagnosis.cause),
                None => {}
            }
            tokio::time::sleep(POLL).await;
        }
    };
    progress.within_deadline(waiting).await
}

/// A pod of kube-proxy or of the network plugin on `machine` that is not ready.
async fn unready_daemon(context: &StepContext<'_>, machine: &Machine) -> Result<Option<Value>> {
    let selection = &Selection {
        labels: format!("k8s-app in (kube-proxy,{})", addons::FLANNEL),
        fields: format!("spec.nodeName={}", machine.node),
        ..Selection::within(SYSTEM)
    };
    let pods = &Resource::builtin("v1", "Pod");
    let all = context
        .ask(|api| async move { api.list_stripped(pods, selection).await })
        .await?;
    Ok(all
        .into_iter()
        .find(|it| assess(it, it) != Readiness::Ready))
}

async fn trouble_of(
    context: &StepContext<'_>,
    progress: &Progress,
    live: Option<&Value>,
) -> Result<Option<Diagnosis>> {
    match live {
        Some(live) => Ok(diagnose(&*context.api().await?, live, progress.audience()).await),
        None => Ok(None),
    }
}

/// Until the API server on this very master is steadily ready, which takes its etcd too.
pub(super) async fn control_plane(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    let progress = context.progress(&machine.server.name);
    let api = context.connect(machine).await?;
    let waiting = async {
        let mut ready_since = Instant::now();
        while ready_since.elapsed() < STEADY {
            if let Err(error) = with_deadline(Instant::now(), api.fetch("/readyz", "*/*")).await {
                let cause = if error.code == 0 {
                    "it does not answer"
                } else {
                    "it is not ready"
                };
                progress.waiting(None, format!("the API server on {}: {cause}", machine.node));
                ready_since = Instant::now();
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    };
    progress.within_deadline(waiting).await
}

/// Gives CoreDNS time to start, and warns if it does not. That fails nothing, since the project may be about to mend it.
pub(super) async fn dns(context: &StepContext<'_>) {
    let progress = context.progress(&context.wanted().instance);
    let own = reference("apps/v1", "Deployment", Some(SYSTEM), "coredns");
    let end = Instant::now() + DNS_PATIENCE;
    while context.settings().network_plugin != NetworkPlugin::Custom
        && let Ok(Some(live)) = context.get(&own).await
        && assess(&live, &live) != Readiness::Ready
    {
        let diagnosis = trouble_of(context, &progress, Some(&live))
            .await
            .ok()
            .flatten();
        if Instant::now() > end || diagnosis.as_ref().is_some_and(|it| it.terminal) {
            let cause = diagnosis.map(|it| format!(": {it}")).unwrap_or_default();
            return context.outcomes.warn(&format!(
                "CoreDNS is not ready, so pods may resolve no name{cause}"
            ));
        }
        tokio::time::sleep(POLL).await;
    }
}
