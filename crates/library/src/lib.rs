//! Lodestate's standard components and Kubernetes builders.
//!
//! A builder takes a [`Slot`], which says which object is meant and whether it is
//! created, patched, read or wrapped. It declares what is needed and returns the object's
//! entity.
//!
//! Use it as `lodestate::library`. On its own, this crate is not a stable API.

mod access;
mod backups;
mod claim;
mod cluster;
mod components;
mod data;
mod databases;
mod dns;
mod files;
mod helm;
mod helper;
mod native;
mod object;
mod offers;
mod policy;
mod registry;
mod script;
mod selector;
mod service;
mod tls;
mod workload;

pub use access::{
    AccessPoint, Backend, BackendTls, Gateway, GatewayFeatures, GatewayPort, Listener,
    ListenerProtocol, Route, RouteArgs, RouteRule, RouteType, Router, Routes, Upstream,
    WeightedBackend,
};
pub use backups::Repository;
pub use claim::{Claim, ClaimArgs, ClaimDetails};
pub use cluster::{ApiAccess, Cluster, DnsServer, ExternalServiceType, Quirks, TunDevicePolicy};
pub use data::Content;
pub use databases::{PostgresqlConnection, ValkeyConnection};
pub use dns::{Dns01Solver, DnsName, DnsProvider, RecordSet, RecordWriter, Records};
pub use files::FileSource;
pub use helm::{ChartArgs, ChartObjects, ChartRelease, Patch, PatchTarget};
#[doc(no_inline)]
pub use indexmap::IndexMap;
#[doc(no_inline)]
pub use k8s_openapi;
pub use lodestate_model::flattened;
pub use lodestate_model::servers::{Server, Ssh};
use lodestate_model::{
    Registry,
    network::{Endpoint, L4Endpoint, L7Endpoint},
};
pub use native::{Fields, NameOrNumber, Port, merge};
pub use object::{
    ConfigMap, Handle, Kind, Marker, Metadata, Namespace, NamespacedResource, Placement, Reference,
    Resource, ResourceMetadata, Secret, Slot, Usage,
};
pub use policy::{
    EgressRule, IngressRule, NetworkPolicy, Peer, PolicyArgs, PolicyPort, PolicyTranslator,
    PortRange, Rule,
};
pub use registry::ImageRegistry;
pub use script::{Distribution, Script, ScriptEnvironment};
pub use selector::Selector;
pub use service::{Service, ServiceArgs, ServiceOrigin, ServicePort};
pub use tls::{Certificate, CertificateIssuer, CertificateRequest, TlsIssuer};
pub use workload::{
    Autoscale, BeforeRollout, Container, CronJob, DaemonSet, Deployment, DisruptionBudget, EnvFile,
    EnvironmentSource, ExposableWorkload, Job, NetworkInterface, Probe, StatefulSet, Storage,
    TerminalArgs, Variable, VariableSource, Volume, VolumeMount, Workload, WorkloadArgs,
    WorkloadKind, WorkloadSpec,
};

/// What tells one kind's [`Handle`] from another's.
pub mod marker {
    pub use crate::{object::marker::*, workload::marker::*};
}

/// The standard components and implementations.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    registry
        .add::<cluster::ExistingCluster>()
        .add::<cluster::KubeadmCluster>()
        .add::<components::ExistingServer>()
        .add::<cluster::ClusterPatch>()
        .add::<cluster::ReducedAccess>()
        .add::<components::ClaimUnit>()
        .add::<components::ConfigMapUnit>()
        .add::<components::EndpointFilter>()
        .add::<components::EndpointUnit<Endpoint>>()
        .add::<components::EndpointUnit<L4Endpoint>>()
        .add::<components::EndpointUnit<L7Endpoint>>()
        .add::<components::Kustomization>()
        .add::<components::Manifests>()
        .add::<components::NamespaceUnit>()
        .add::<components::SecretUnit>()
        .add::<policy::PolicyUnit>()
        .add::<registry::RegistryUnit>()
        .add::<script::ScriptUnit>()
        .add::<service::ServiceUnit>()
        .add::<workload::WorkloadUnit>();
    policy::register(&mut registry);
    registry.add::<helm::HelmChartUnit>();
    registry.add::<helm::RenderedChartUnit>();
    registry.add::<backups::RepositoryUnit>();
    offers::register(&mut registry);
    databases::register(&mut registry);
    access::register(&mut registry);
    dns::register(&mut registry);
    tls::register(&mut registry);
    registry
}

#[cfg(test)]
mod tests;
