//! PostgreSQL: a server, a connection to any, and a database on that.

mod connection;
mod database;
mod server;

pub(super) use connection::ConnectionUnit;
pub use connection::PostgresqlConnection;
pub(super) use database::DatabaseUnit;
pub(super) use server::ServerUnit;
