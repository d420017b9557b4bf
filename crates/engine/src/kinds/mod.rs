//! What the engine knows about particular kinds. Planning and applying ask the table.

mod controlled;
mod crds;
pub(crate) mod data;
pub(crate) mod databases;
mod identity;
pub(crate) mod jobs;
mod nodeless;
pub(crate) mod pods;
mod preparation;
pub(crate) mod readiness;
pub(crate) mod rollout;
pub(crate) mod routes;
pub(crate) mod scaling;
mod service;
mod table;
#[cfg(test)]
mod tests;
mod volumes;

pub(crate) use controlled::keep_live;
pub(crate) use crds::fit_crd;
pub(crate) use identity::{
    exclusive, has_content, is_api_service, is_cluster_scoped, is_crd, is_in_every_namespace,
    is_namespace, is_permanent, is_pvc, is_remade_role, is_transient, issued_for, mirrors_service,
    namespace_of, rival_records,
};
pub(crate) use preparation::{Preparation, keep_grown_templates};
pub(crate) use readiness::conditions::Readiness;
pub(crate) use table::{Holds, Lifetime, ReadyBy, assess, assess_by, of, rank};
pub(crate) use volumes::keep_growth;
