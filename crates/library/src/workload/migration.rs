//! `beforeRollout`: a Job that is made from the workload's own pod.

use lodestate_model::{Context, Error, Hook, HookDeletion, HookPhase, Result, pods};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{WorkloadKind, pod::Pod};
use crate::{Kind, Slot, Usage, native::items};

/// A command that runs with a container's image, variables and mounts.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BeforeRollout {
    /// The program and its arguments, in place of the container's `command` and `args`.
    pub command: Vec<String>,
    /// The container's name. Default: the first.
    pub container: Option<String>,
}

impl BeforeRollout {
    /// Declares the Job for the workload of `slot`, which has this `spec` and this `pod`.
    pub(super) fn declare(
        &self,
        cx: &mut Context<'_>,
        slot: &Slot<'_>,
        kind: WorkloadKind,
        pod: &Pod<'_>,
        spec: &Value,
    ) -> Result<()> {
        self.check(slot, kind, spec)?;
        let template = pods::one_off(
            kind.template(spec),
            self.container.as_deref(),
            &self.command,
        );
        let mut template = template.map_err(|error| error.at("container"))?;
        if pod.exclusive_storage {
            // The volume is attached to the old pod's node. With no such pod, the scheduler lets
            // a pod that matches its own term go anywhere.
            let beside =
                json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": spec["selector"]});
            let terms = &mut template["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            *terms = items(terms).iter().cloned().chain([beside]).collect();
        }

        let job = slot.sibling(Kind::JOB, "-before-rollout");
        let mut own = Pod::new(cx, &job);
        own.move_secrets(cx, &mut template)?;
        own.name_by_content(cx, &mut template["spec"])?;
        job.declare(
            cx,
            json!({"spec": {"backoffLimit": 0, "template": template}}),
        )?;
        if let Some(object) = cx.objects().last_mut() {
            object.hook = Some(Hook {
                phases: vec![HookPhase::BeforeRollout],
                weight: 0,
                deletions: vec![HookDeletion::BeforeHookCreation],
            });
        }
        Ok(())
    }

    fn check(&self, slot: &Slot<'_>, kind: WorkloadKind, spec: &Value) -> Result<()> {
        let fault = if slot.usage() != Usage::Create {
            "only a workload that the project creates can have a migration"
        } else if kind.is_batch() {
            "a Job or CronJob does not roll out: make the command an `initContainer`, or a Job that it depends on"
        } else if !items(&spec["volumeClaimTemplates"]).is_empty() {
            "each pod of this StatefulSet has a volume of its own, which one migration cannot reach: make the \
             command an `initContainer`"
        } else if self.command.is_empty() {
            return Err(Error::new("the command is empty").at("command"));
        } else {
            return Ok(());
        };
        Err(Error::new(fault))
    }
}
