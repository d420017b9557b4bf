//! Which pods a workload's Services select. A chart's pods can have the workload's
//! `app.kubernetes.io/name` too, so its own get a label that nothing else sets.

use lodestate_model::{Context, json::entries, pods::SERVICE_LABEL};
use serde_json::{Value, json};

use super::{WorkloadKind, defaults::target_of};
use crate::{
    Slot, merge,
    native::{items, lean},
    selector::PORT_LABEL,
};

/// The Services of one new workload.
pub(crate) struct Selection<'a> {
    pub(crate) workload: &'a Slot<'a>,
    pub(crate) kind: WorkloadKind,
    /// The name of its main Service, which no other workload of the namespace can have.
    pub(crate) value: String,
}

impl Selection<'_> {
    /// `ports` are those of the main Service.
    pub(super) fn label_pods(&self, ports: &[Value], spec: &mut Value) {
        merge(
            &mut self.kind.template_mut(spec)["metadata"]["labels"],
            self.own(ports),
        );
    }

    fn own(&self, ports: &[Value]) -> Value {
        let number = ports.iter().find_map(|port| target_of(port).as_u64());
        lean(json!({SERVICE_LABEL: self.value, PORT_LABEL: number.map(|it| it.to_string())}))
    }

    /// The labels to add to the selector of `service`, given the `ports` that it is to
    /// have and the workload's `spec`.
    ///
    /// A Service that is there already may lead to pods without the label, as after an
    /// adoption, or to a port that only the old pods have. Then the label's value is
    /// unknown until those are replaced, which holds back every change to the Service.
    pub(crate) fn labels(
        &self,
        cx: &mut Context<'_>,
        (service, ports): (&Slot<'_>, &[Value]),
        spec: &Value,
    ) -> Value {
        // Members of a StatefulSet must find each other whatever their ports.
        let is_main = service.resource().name() == self.value;
        let own = self.own(if is_main { ports } else { &[] });
        let has_own = |labels: &Value| entries(&own).all(|(name, value)| labels[name] == *value);
        let Some(service) = service.live(cx) else {
            return own;
        };
        let is_wide = !has_own(&service["spec"]["selector"]);
        let is_lost = |old: &Value| ports.iter().all(|port| target_of(port) != target_of(old));
        let loses_port = items(&service["spec"]["ports"]).iter().any(is_lost);
        let live = (is_wide || loses_port)
            .then(|| self.workload.live(cx))
            .flatten();
        let has_old_pods = live.is_some_and(|live| {
            let template = self.kind.template(&live["spec"]);
            let is_current = has_own(&template["metadata"]["labels"])
                && (!loses_port || listened_on(template) == listened_on(self.kind.template(spec)));
            self.serves_old_pods(&live, is_current)
        });
        let strategy = &spec["updateStrategy"];
        let keeps_old_pods = strategy["type"] == "OnDelete"
            || strategy["rollingUpdate"]["partition"].as_u64() > Some(0)
            || spec["paused"] == true;
        match (has_old_pods, keeps_old_pods) {
            // The placeholder for a port is also a valid label value.
            (true, false) => json!({SERVICE_LABEL: cx.later_port().to_string()}),
            (true, true) if is_wide => json!({}),
            _ => own,
        }
    }

    /// `is_current` tells whether the `live` workload has the wanted template.
    fn serves_old_pods(&self, live: &Value, is_current: bool) -> bool {
        let status = &live["status"];
        let [ready, updated, all] = match self.kind {
            WorkloadKind::DaemonSet => [
                "numberReady",
                "updatedNumberScheduled",
                "currentNumberScheduled",
            ],
            _ => ["readyReplicas", "updatedReplicas", "replicas"],
        }
        .map(|count| status[count].as_u64().unwrap_or(0));
        let has_rolled = is_current
            && status["observedGeneration"] == live["metadata"]["generation"]
            && updated == all;
        ready > 0 && !has_rolled
    }
}

/// The ports that a pod template's containers declare, or are probed on.
fn listened_on(template: &Value) -> Vec<&Value> {
    let containers = items(&template["spec"]["containers"]).iter();
    let ports = containers.flat_map(|container| {
        let declared = items(&container["ports"])
            .iter()
            .map(|it| &it["containerPort"]);
        declared.chain([&container["readinessProbe"]["tcpSocket"]["port"]])
    });
    ports.filter(|port| port.is_number()).collect()
}
