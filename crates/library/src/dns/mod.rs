//! DNS names, providers and records.

mod cloudflare;
mod cluster;
mod name;
mod provider;
mod record_set;
mod records;
mod rfc2136;

use lodestate_model::Registry;
pub use name::DnsName;
pub(crate) use name::by_longest_zone;
pub use provider::{Dns01Solver, DnsProvider, RecordSet, RecordWriter};
pub(crate) use records::RECORDED;
pub use records::Records;
pub(crate) use records::publishable;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .add::<record_set::RecordSetUnit>()
        .add::<cluster::ClusterDns>();
    rfc2136::register(registry);
    cloudflare::register(registry);
}
