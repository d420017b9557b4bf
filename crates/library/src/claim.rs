//! PersistentVolumeClaims.

use std::ops::Deref;

use k8s_openapi::api::core::v1::PersistentVolumeClaimSpec;
use lodestate_model::{Context, EntityType, Error, Result, entity, quantity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Fields, Handle, Marker, Resource, Slot, Usage, merge,
    native::{items, lean, natives_last},
    object::{NAMESPACED, RESOURCE},
};

/// The entity `k8s.persistent-volume-claim.v1`.
pub type Claim = Handle<ClaimDetails>;

/// The fields of a [`Claim`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimDetails {
    /// The object.
    #[serde(flatten)]
    pub resource: Resource,
    /// How its volume can be mounted.
    #[serde(default)]
    pub access_modes: Vec<String>,
}

/// A native PersistentVolumeClaim spec, with a short way to give its size.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(transform = natives_last)]
#[non_exhaustive]
pub struct ClaimArgs {
    /// The native fields of the spec.
    #[serde(flatten)]
    pub native: Fields<PersistentVolumeClaimSpec>,
    /// How much it holds, such as `10Gi`. A larger size grows it, if its storage class allows that.
    pub size: Option<String>,
}

impl ClaimArgs {
    /// The native spec. A new PersistentVolumeClaim needs a size, and is ReadWriteOnce by default.
    pub(crate) fn spec(&self, new: bool) -> Result<Value> {
        let mut spec = if new {
            json!({"accessModes": ["ReadWriteOnce"]})
        } else {
            json!({})
        };
        if let Some(size) = &self.size {
            if !is_size(size) {
                return Err(Error::new(format!(
                    "`{size}` is not a size: write it like `500Mi` or `10Gi`"
                ))
                .at("size"));
            }
            spec["resources"] = json!({"requests": {"storage": size}});
        }
        merge(&mut spec, self.native.to_value());
        if new && spec["resources"]["requests"]["storage"].is_null() {
            return Err(Error::new("a claim needs a `size`, such as `10Gi`"));
        }
        Ok(spec)
    }
}

/// `100m` is a quantity too, but whoever writes it here means `100M`.
fn is_size(text: &str) -> bool {
    !text.ends_with(['n', 'u', 'm'])
        && quantity::parse(text).is_some_and(|bytes| bytes.is_finite() && bytes > 0.0)
}

impl Claim {
    /// Declares a PersistentVolumeClaim.
    pub fn declare(cx: &mut Context<'_>, slot: &Slot<'_>, args: &ClaimArgs) -> Result<Self> {
        let fields = lean(json!({"spec": args.spec(slot.usage() == Usage::Create)?}));
        let access_modes = match slot.outcome(cx, &fields) {
            Some(claim) => Vec::deserialize(&claim["spec"]["accessModes"]).unwrap_or_default(),
            None => vec![cx.later_text().to_owned()],
        };
        Self::new(ClaimDetails {
            resource: slot.declare(cx, fields)?,
            access_modes,
        })
    }
}

/// The claim behind a `volume` of the `workload` that has this `spec`; of a template, the first pod's.
pub(crate) fn of_volume(workload: &str, spec: &Value, volume: &str) -> Option<String> {
    let mut templates = items(&spec["volumeClaimTemplates"]).iter();
    if templates.any(|it| it["metadata"]["name"] == volume) {
        let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
        return Some(format!("{volume}-{workload}-{first}"));
    }
    let mut volumes = items(&spec["template"]["spec"]["volumes"]).iter();
    let source = &volumes.find(|it| it["name"] == volume)?["persistentVolumeClaim"];
    source["claimName"].as_str().map(str::to_owned)
}

/// What tells the claim of `slot` from an earlier one of its name, and so from that one's data.
pub(crate) fn uid(cx: &mut Context<'_>, slot: &Slot<'_>) -> String {
    if slot.cluster().nodeless {
        return "none".to_owned();
    }
    let live = slot.live(cx).unwrap_or_default();
    live["metadata"]["uid"]
        .as_str()
        .unwrap_or_else(|| cx.later_text())
        .to_owned()
}

impl ClaimDetails {
    /// Whether pods on several nodes can mount it at once.
    pub(crate) fn is_shareable(&self) -> bool {
        self.access_modes.iter().any(|mode| mode.ends_with("Many"))
    }
}

impl Marker for ClaimDetails {
    type Base = Self;
    const KINDS: &'static [&'static str] = &["PersistentVolumeClaim"];
    const DESCRIPTION: &'static str = "A PersistentVolumeClaim.";

    fn entity() -> EntityType {
        entity("k8s.persistent-volume-claim.v1", "#795548").extends(&[NAMESPACED, RESOURCE])
    }
}

impl Deref for ClaimDetails {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.resource
    }
}

impl AsRef<Resource> for ClaimDetails {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}
