//! Services, and the endpoints that they give.

mod args;
mod endpoints;
mod entity;
mod unit;

pub use args::ServiceArgs;
pub use entity::{Service, ServiceOrigin, ServicePort};
pub(crate) use unit::ServiceUnit;
