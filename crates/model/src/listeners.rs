//! How projects share a Gateway. Each leaves a *mark* in its annotations for each listener
//! that it uses, and the listeners follow from the marks:
//!
//! | Marks for `https-shop.test` | The listener |
//! |---|---|
//! | `shop`, with a route in `web` | Admits `web`, and has the certificate of `shop` |
//! | Then also `blog`, with a route in `blog` | Admits both, and keeps that certificate |
//! | Then `blog` alone | Admits `blog`, and has the certificate of `blog` |

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    json::{drop_nulls, entries},
    names,
};

/// The API group of Gateways and routes.
pub const GROUP: &str = "gateway.networking.k8s.io";
/// The Gateway API's limit on one Gateway's listeners.
pub const MOST_LISTENERS: usize = 64;
/// Marks a route that serves nothing, and keeps a guarded path from a wider route.
pub const CLOSING: &str = "lodestate.dev/closing";
const PREFIX: &str = "listeners.lodestate.dev/";

/// The namespace and name of a Secret with a certificate.
pub type Certificate = (String, String);

/// One project's use of one listener.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// The project's id.
    pub project: String,
    /// The listener's name.
    pub name: String,
    /// Its port.
    pub port: u16,
    /// Its protocol, such as `HTTPS`.
    pub protocol: String,
    /// Its host; none for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The project's own certificate, whichever the listener has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Certificate>,
    /// Whether it only reserves the port, for a route that needs no listener.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reserved: bool,
    /// By a tag of their instance. A mark of state format 1 has none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub routes: BTreeMap<String, Routes>,
}

/// One instance's routes on one listener.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Routes {
    /// Where they are.
    #[serde(rename = "in")]
    pub namespaces: BTreeSet<String>,
    /// The hosts and path prefixes that they serve.
    #[serde(rename = "at", skip_serializing_if = "BTreeSet::is_empty")]
    pub places: BTreeSet<String>,
}

/// The marks on a Gateway, or on a patch of one, by their annotation.
pub fn marks(gateway: &Value) -> BTreeMap<String, Mark> {
    marks_as(gateway)
}

/// The same as a type with fewer fields. The routes are most of a mark.
pub fn marks_as<T: DeserializeOwned>(gateway: &Value) -> BTreeMap<String, T> {
    let annotations = entries(&gateway["metadata"]["annotations"]);
    let read = |(key, text): (&String, &Value)| {
        Some((key.clone(), serde_json::from_str(text.as_str()?).ok()?))
    };
    annotations
        .filter(|(key, _)| is_mark(key))
        .filter_map(read)
        .collect()
}

/// Whether this annotation holds a mark.
pub fn is_mark(annotation: &str) -> bool {
    annotation.starts_with(PREFIX)
}

/// The annotation for the mark of `owner` on `listener`.
pub fn annotation(owner: &str, listener: &str) -> String {
    format!("{PREFIX}{:.16}", names::digest(&json!([owner, listener])))
}

impl Mark {
    /// Whether a gateway could not tell its traffic from that of `other`.
    pub fn overlaps(&self, other: &Self) -> bool {
        let has_sni = |mark: &Self| matches!(mark.protocol.as_str(), "HTTPS" | "TLS");
        let by_host = self.protocol == other.protocol || (has_sni(self) && has_sni(other));
        (self.port, self.protocol == "UDP") == (other.port, other.protocol == "UDP")
            && (!by_host || self.hostname == other.hostname)
    }

    /// Whether it is for the listener of `other`, and that is of a sort that several routes can use.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        (&self.name, &self.protocol) == (&other.name, &other.protocol)
            && self.protocol.starts_with("HTTP")
    }

    /// The listener, for routes in these `namespaces`, or with none in any.
    pub fn listener(
        &self,
        namespaces: Option<BTreeSet<&String>>,
        certificate: Option<&Certificate>,
    ) -> Value {
        let tls = match certificate {
            Some((namespace, name)) => json!({
                "mode": "Terminate",
                "certificateRefs": [{"group": "", "kind": "Secret", "namespace": namespace, "name": name}],
            }),
            None if self.protocol == "TLS" => json!({"mode": "Passthrough"}),
            None => Value::Null,
        };
        let from = namespaces.map_or(json!({"from": "All"}), |names| {
            let by_name =
                json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
            json!({"from": "Selector", "selector": {"matchExpressions": [by_name]}})
        });
        let kind = format!("{}Route", self.protocol.replace("HTTPS", "HTTP"));
        let mut listener = json!({
            "name": self.name,
            "port": self.port,
            "protocol": self.protocol,
            "hostname": self.hostname,
            "tls": tls,
            "allowedRoutes": {"namespaces": from, "kinds": [{"group": GROUP, "kind": kind}]},
        });
        drop_nulls(&mut listener);
        listener
    }

    /// The namespaces of its routes.
    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.routes.values().flat_map(|routes| &routes.namespaces)
    }

    /// What its routes serve.
    pub fn places(&self) -> impl Iterator<Item = &String> {
        self.routes.values().flat_map(|routes| &routes.places)
    }
}
