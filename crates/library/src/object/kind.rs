//! Kinds, and the names that each accepts.

use lodestate_model::{Error, Result, names};

/// The longest name that may hold dots.
const SUBDOMAIN_LIMIT: usize = 253;
/// Controllers append 11 characters to these names, to make a label's value.
const SUFFIXED_LIMIT: usize = 52;

/// A kind of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kind {
    /// Its `apiVersion`.
    pub api_version: &'static str,
    /// Its `kind`.
    pub name: &'static str,
    limit: usize,
}

impl Kind {
    /// Namespaces.
    pub const NAMESPACE: Self = Self::new("v1", "Namespace").labelled(names::LABEL_LIMIT);
    /// ConfigMaps.
    pub const CONFIG_MAP: Self = Self::new("v1", "ConfigMap");
    /// Secrets.
    pub const SECRET: Self = Self::new("v1", "Secret");
    /// PersistentVolumeClaims.
    pub const CLAIM: Self = Self::new("v1", "PersistentVolumeClaim");
    /// Services.
    pub const SERVICE: Self = Self::new("v1", "Service").labelled(names::LABEL_LIMIT);
    /// Deployments.
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment").labelled(names::LABEL_LIMIT);
    /// StatefulSets.
    pub const STATEFUL_SET: Self = Self::new("apps/v1", "StatefulSet").labelled(SUFFIXED_LIMIT);
    /// DaemonSets.
    pub const DAEMON_SET: Self = Self::new("apps/v1", "DaemonSet").labelled(names::LABEL_LIMIT);
    /// Jobs.
    pub const JOB: Self = Self::new("batch/v1", "Job").labelled(names::LABEL_LIMIT);
    /// CronJobs.
    pub const CRON_JOB: Self = Self::new("batch/v1", "CronJob").labelled(SUFFIXED_LIMIT);
    /// Native NetworkPolicies.
    pub const NETWORK_POLICY: Self = Self::new("networking.k8s.io/v1", "NetworkPolicy");
    /// The Gateway API's Gateways.
    pub const GATEWAY: Self = Self::new("gateway.networking.k8s.io/v1", "Gateway");
    /// cert-manager's Certificates.
    pub const CERTIFICATE: Self = Self::new("cert-manager.io/v1", "Certificate");

    /// A kind whose names are DNS subdomains, as those of custom resources are.
    pub const fn new(api_version: &'static str, name: &'static str) -> Self {
        Self {
            api_version,
            name,
            limit: SUBDOMAIN_LIMIT,
        }
    }

    const fn labelled(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// A derived name, shortened with a stable hash if it is too long for this kind.
    pub fn fit(&self, name: &str) -> String {
        names::shorten(name, self.limit)
    }

    /// Refuses a name that this kind cannot have.
    pub(crate) fn check(&self, name: &str) -> Result<()> {
        let kind = self.name;
        let limit = self.limit;
        if name.len() > limit {
            return Err(Error::new(format!(
                "the name `{name}` has {} characters, and a {kind} may have {limit}: shorten it",
                name.len()
            )));
        }
        let dotted = limit == SUBDOMAIN_LIMIT;
        let is_part = |part: &str| {
            part.bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
                && part.starts_with(char::is_alphanumeric)
                && part.ends_with(char::is_alphanumeric)
        };
        if !name.split('.').all(is_part) || (!dotted && name.contains('.')) {
            let inner = if dotted { "dashes or dots" } else { "dashes" };
            return Err(Error::new(format!(
                "`{name}` cannot name a {kind}: use lower-case letters and digits, with {inner} between them"
            )));
        }
        if *self == Self::SERVICE && name.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(Error::new(format!(
                "`{name}` cannot name a Service: set a `name` that starts with a letter"
            )));
        }
        Ok(())
    }
}
