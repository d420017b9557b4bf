//! Entities that differ from one another only in their kind.

use std::{borrow::Cow, fmt, ops::Deref};

use lodestate_model::{EntityType, Error, Result, entity};
use schemars::{JsonSchema, Schema, SchemaGenerator, transform::Transform};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Resource;

pub(crate) const RESOURCE: &str = "k8s.resource.v1";
pub(crate) const NAMESPACED: &str = "k8s.namespaced-resource.v1";

/// Describes the entity of a [`Handle`].
pub trait Marker: 'static {
    /// The fields of the entity: [`Resource`], or something that holds one.
    type Base: AsRef<Resource> + Clone + fmt::Debug + Serialize + de::DeserializeOwned + JsonSchema;
    /// The kinds that it stands for; none for any.
    const KINDS: &'static [&'static str];
    /// What it is, for the reference.
    const DESCRIPTION: &'static str;

    /// Its entity type.
    fn entity() -> EntityType;
}

/// The entity of an object that is known to be of the kind that `M` marks.
pub struct Handle<M: Marker>(M::Base);

/// The markers of the kinds that have no fields of their own.
pub(crate) mod marker {
    use super::{EntityType, Marker, NAMESPACED, RESOURCE, Resource, entity};

    macro_rules! markers {
        ($($name:ident: $kinds:expr, $id:expr, $color:literal, $extends:expr, $description:literal;)*) => {$(
            #[doc = $description]
            pub enum $name {}

            impl Marker for $name {
                type Base = Resource;
                const KINDS: &'static [&'static str] = &$kinds;
                const DESCRIPTION: &'static str = $description;

                fn entity() -> EntityType {
                    entity($id, $color).extends(&$extends)
                }
            }
        )*};
    }

    markers! {
        Namespaced: [], NAMESPACED, "#78909c", [RESOURCE], "An object in a namespace.";
        Namespace: ["Namespace"], "k8s.namespace.v1", "#9e9e9e", [RESOURCE], "A Namespace.";
        ConfigMap: ["ConfigMap"], "k8s.config-map.v1", "#ffb300", [NAMESPACED, RESOURCE], "A ConfigMap.";
        Secret: ["Secret"], "k8s.secret.v1", "#9c27b0", [NAMESPACED, RESOURCE], "A Secret, without its content.";
        Gateway: ["Gateway"], "k8s.gateway.v1", "#ff7043", [NAMESPACED, RESOURCE], "A Gateway.";
        Certificate: ["Certificate"], "k8s.certificate.v1", "#689f38", [NAMESPACED, RESOURCE],
            "A cert-manager Certificate.";
    }
}

/// The entity `k8s.namespaced-resource.v1`.
pub type NamespacedResource = Handle<marker::Namespaced>;
/// The entity `k8s.namespace.v1`.
pub type Namespace = Handle<marker::Namespace>;
/// The entity `k8s.config-map.v1`.
pub type ConfigMap = Handle<marker::ConfigMap>;
/// The entity `k8s.secret.v1`.
pub type Secret = Handle<marker::Secret>;

impl<M: Marker> Handle<M> {
    /// Checks the kind of `base`.
    pub fn new(base: M::Base) -> Result<Self> {
        let resource = base.as_ref();
        if !M::KINDS.is_empty() && !M::KINDS.contains(&resource.kind.as_str()) {
            return Err(Error::new(format!(
                "{resource} is not a {}",
                M::KINDS.join(" or ")
            )));
        }
        Ok(Self(base))
    }
}

impl<M: Marker> Deref for Handle<M> {
    type Target = M::Base;

    fn deref(&self) -> &M::Base {
        &self.0
    }
}

impl<M: Marker> AsRef<Resource> for Handle<M> {
    fn as_ref(&self) -> &Resource {
        self.0.as_ref()
    }
}

impl<M: Marker> Clone for Handle<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Marker> fmt::Debug for Handle<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<M: Marker> Serialize for Handle<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de, M: Marker> Deserialize<'de> for Handle<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(M::Base::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl<M: Marker> JsonSchema for Handle<M> {
    fn schema_name() -> Cow<'static, str> {
        M::entity().id.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = M::Base::json_schema(generator);
        schema.insert("description".to_owned(), M::DESCRIPTION.into());
        M::entity().transform(&mut schema);
        schema
    }
}
