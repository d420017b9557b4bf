//! Routes through a controller of Ingresses.

mod limits;
mod routes;
mod unit;

pub(super) use limits::check;
pub(super) use routes::{IngressRoutes, NAME, addresses, secret_for};
pub(super) use unit::IngressController;
