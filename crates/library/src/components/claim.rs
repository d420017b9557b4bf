//! The component `k8s.persistent-volume-claim.v1`.

use lodestate_model::{Context, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Claim, ClaimArgs, Kind, Placement, native::natives_last, object::ObjectInputs};

pub(crate) struct ClaimUnit;

#[derive(Deserialize, JsonSchema)]
#[schemars(transform = natives_last)]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    placement: Placement,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    claim: ClaimArgs,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outputs {
    /// The PersistentVolumeClaim, for a workload's `storage` or a container's `volumeMount`.
    persistent_volume_claim: Claim,
}

impl Unit for ClaimUnit {
    const META: Meta = Meta::new(
        "k8s.persistent-volume-claim.v1",
        "Volume claim",
        "Creates, patches or reads a PersistentVolumeClaim. A new one is ReadWriteOnce unless `accessModes` \
         says otherwise, and is deleted only under `--delete-data`.",
    )
    .shown("Kubernetes", "hard-drive");
    type Args = Args;
    type Inputs = ObjectInputs<Claim>;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Self::Inputs) -> Result<Outputs> {
        let slot = inputs.slot(cx, Kind::CLAIM, &args.placement)?;
        slot.refuse_unused(args.claim.size.is_some() || !args.claim.native.values.is_empty())?;
        Ok(Outputs {
            persistent_volume_claim: Claim::declare(cx, &slot, &args.claim)?,
        })
    }
}
