//! Entities: typed, versioned data that flows along the graph's edges.

use schemars::{Schema, transform::Transform};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

/// The schema keyword that marks a type as an entity.
const KEYWORD: &str = "x-entity";

/// Marks a struct as an entity, by writing its type into its JSON Schema.
///
/// ```
/// # use lodestate_model::entity;
/// /// A database that applications can be wired to.
/// #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// #[schemars(transform = entity("acme.database.v1", "#4caf50"))]
/// struct Database {
///     /// Where it listens.
///     host: String,
/// }
/// ```
pub fn entity(id: &str, color: &str) -> EntityType {
    EntityType {
        id: id.to_owned(),
        color: color.to_owned(),
        extends: Vec::new(),
        includes: Vec::new(),
    }
}

/// What an entity is, and where else it is accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[non_exhaustive]
pub struct EntityType {
    /// The type id, such as `k8s.cluster.v1`.
    pub id: String,
    /// The colour of its ports in the designer, as `#rrggbb`.
    pub color: String,
    /// Every type whose fields this one has too, ancestors of ancestors included.
    pub extends: Vec<String>,
    /// The entities that it carries in its fields.
    #[doc(hidden)]
    pub includes: Vec<Inclusion>,
}

/// An entity, or a list of them, held in a field of another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[non_exhaustive]
pub struct Inclusion {
    /// The field that holds it.
    pub field: String,
    /// The type ids that the field's content is accepted as.
    pub types: Vec<String>,
}

/// How an entity comes to be accepted where a type is wanted, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    /// It is of that type.
    Exact,
    /// It extends that type.
    Extended,
    /// One of its fields holds entities of that type.
    Included,
}

impl Closeness {
    /// The candidates that fit best. The bare name of an instance means an output only if
    /// one is left.
    pub fn best<T>(candidates: impl IntoIterator<Item = (Self, T)>) -> Vec<T> {
        let candidates: Vec<_> = candidates.into_iter().collect();
        let best = candidates.iter().map(|(closeness, _)| *closeness).min();
        let closest = candidates
            .into_iter()
            .filter(|(closeness, _)| Some(*closeness) == best);
        closest.map(|(_, candidate)| candidate).collect()
    }
}

impl EntityType {
    /// Accepts this entity, as it is, wherever one of `types` is wanted.
    #[must_use]
    pub fn extends(mut self, types: &[&str]) -> Self {
        self.extends.extend(types.iter().map(|id| (*id).to_owned()));
        self
    }

    /// Accepts this entity wherever one of `types` is wanted, by passing on its `field`.
    #[must_use]
    pub fn includes(mut self, field: &str, types: &[&str]) -> Self {
        let types = types.iter().map(|id| (*id).to_owned()).collect();
        self.includes.push(Inclusion {
            field: field.to_owned(),
            types,
        });
        self
    }

    /// Whether this entity is, or extends, the type `id`.
    #[doc(hidden)]
    pub fn is(&self, id: &str) -> bool {
        self.id == id || self.extends.iter().any(|parent| parent == id)
    }

    /// Every type id that this entity is accepted as, best first.
    #[doc(hidden)]
    pub fn accepted_as(&self) -> impl Iterator<Item = (&str, Closeness)> {
        let extended = self
            .extends
            .iter()
            .map(|id| (id.as_str(), Closeness::Extended));
        let included = self.includes.iter().flat_map(|inclusion| &inclusion.types);
        let included = included.map(|id| (id.as_str(), Closeness::Included));
        [(self.id.as_str(), Closeness::Exact)]
            .into_iter()
            .chain(extended)
            .chain(included)
    }

    /// How this entity is accepted where the type `id` is wanted, if it is.
    #[doc(hidden)]
    pub fn closeness(&self, id: &str) -> Option<Closeness> {
        self.accepted_as()
            .find(|(accepted, _)| *accepted == id)
            .map(|(_, closeness)| closeness)
    }

    /// The field that holds entities of the type `id`.
    #[doc(hidden)]
    pub fn field_of(&self, id: &str) -> Option<&str> {
        let holds = |inclusion: &&Inclusion| inclusion.types.iter().any(|held| held == id);
        self.includes
            .iter()
            .find(holds)
            .map(|inclusion| inclusion.field.as_str())
    }

    /// The entity that a schema describes, if it describes one.
    pub(crate) fn of(schema: &Value) -> Option<Self> {
        Self::deserialize(schema.get(KEYWORD)?).ok()
    }
}

impl Transform for EntityType {
    fn transform(&mut self, schema: &mut Schema) {
        schema.insert(KEYWORD.to_owned(), serde_json::json!(self));
    }
}
