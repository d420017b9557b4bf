//! Database servers, and the typed connections to them.

mod login;
mod postgresql;
mod server;
mod valkey;

use lodestate_model::Registry;
pub use postgresql::PostgresqlConnection;
pub use valkey::ValkeyConnection;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .add::<postgresql::ServerUnit>()
        .add::<postgresql::ConnectionUnit>()
        .add::<postgresql::DatabaseUnit>()
        .add::<valkey::ValkeyUnit>();
}
