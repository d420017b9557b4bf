//! The components and implementations that one binary knows.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Component, Error, Result, Unit};

/// Names who implements a capability, with that implementation's own data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImplRef {
    /// The name that the implementation is registered under.
    pub name: String,
    /// What the implementation needs to know; opaque to everyone else.
    #[serde(default)]
    pub data: Value,
}

/// Units by type id, and implementations of capabilities by name.
#[derive(Clone, Default)]
pub struct Registry {
    components: BTreeMap<&'static str, Arc<Component>>,
    implementations: HashMap<(TypeId, String), Arc<dyn Any + Send + Sync>>,
}

impl Registry {
    /// Adds a unit, in place of any other with its type id.
    pub fn add<U: Unit>(&mut self) -> &mut Self {
        self.components
            .insert(U::META.id, Arc::new(Component::of::<U>()));
        self
    }

    /// Adds an implementation of the capability `C`, a trait object type.
    pub fn implement<C: ?Sized + Send + Sync + 'static>(
        &mut self,
        name: &str,
        implementation: Box<C>,
    ) -> &mut Self {
        self.implementations.insert(
            (TypeId::of::<C>(), name.to_owned()),
            Arc::new(implementation),
        );
        self
    }

    /// The unit with this type id.
    #[doc(hidden)]
    pub fn component(&self, id: &str) -> Option<&Arc<Component>> {
        self.components.get(id)
    }

    /// Every unit that a project can name, ordered by type id.
    #[doc(hidden)]
    pub fn components(&self) -> impl Iterator<Item = &Arc<Component>> {
        let all = self.components.values();
        all.filter(|it| it.meta.id != crate::offers::WRITER)
    }

    /// The implementation of the capability `C` that has this name.
    pub fn implementation<C: ?Sized + 'static>(&self, name: &str) -> Result<&C> {
        let found = self
            .implementations
            .get(&(TypeId::of::<C>(), name.to_owned()));
        found
            .and_then(|any| any.downcast_ref::<Box<C>>())
            .map(AsRef::as_ref)
            .ok_or_else(|| {
                let capability = std::any::type_name::<C>()
                    .rsplit("::")
                    .next()
                    .unwrap_or_default();
                Error::new(format!(
                    "this binary has no {capability} implementation named `{name}`"
                ))
            })
    }
}
