//! A route with everything worked out, as a gateway's implementation gets it.

use lodestate_model::{Context, Error, Result};
use serde_json::{Value, json};

use super::{
    Backend, Gateway, GatewayPort, Listener, RouteArgs, RouteRule, RouteType, args::distinct, crds,
    grant::grant, shared_gateway::SharedGateway,
};
use crate::{DnsName, Kind, Slot, native::lean};

/// The capability of turning routes into the objects that one sort of gateway reads.
pub trait Router: Send + Sync {
    /// Declares the objects of `route`. Its certificates and DNS records are seen to.
    fn route(&self, cx: &mut Context<'_>, route: &Route<'_>) -> Result<()>;

    /// Whether it puts the args `allowFrom` and `basicAuth` in force. If not, a route
    /// with one of them is an error.
    fn enforces_guards(&self) -> bool {
        false
    }
}

/// A route through a gateway.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route<'a> {
    /// Its gateway.
    pub gateway: &'a Gateway,
    /// What the user wrote.
    pub args: &'a RouteArgs,
    /// The name of its object.
    pub name: String,
    /// The namespace of its objects.
    pub namespace: String,
    /// Its host names.
    pub hosts: Vec<DnsName>,
    /// The gateway's port that it comes in on.
    pub port: GatewayPort,
    /// The listeners that it needs: one at least, all of one protocol.
    pub listeners: Vec<Listener>,
    /// Where it leads; none if every rule names its own backends.
    pub backend: Option<Backend>,
}

impl<'a> Route<'a> {
    /// An object in its namespace, under its name and `suffix`.
    pub fn slot(&self, kind: Kind, suffix: &str) -> Slot<'a> {
        let name = kind.fit(&format!("{}{suffix}", self.name));
        Slot::new(
            &self.gateway.k8s_cluster,
            kind,
            Some(&self.namespace),
            &name,
        )
    }

    /// Declares it in the Gateway API's own terms: its listeners, its route, and for
    /// HTTPS a redirect. `own` is the reference to its own backend.
    pub fn declare_standard(&self, cx: &mut Context<'_>, own: Option<&Value>) -> Result<()> {
        let rules = self.rules(cx, own)?;
        self.declare_rules(cx, &rules)
    }

    /// The same with these native `rules`.
    pub(super) fn declare_rules(&self, cx: &mut Context<'_>, rules: &[Value]) -> Result<()> {
        let gateway = self.gateway;
        let kind = self.kind();
        let served = crds::served(cx, &gateway.k8s_cluster, kind)?;
        let shared = SharedGateway::read(cx, gateway);
        for listener in &self.listeners {
            shared.attach(cx, self, listener)?;
        }
        let parents: Vec<_> = self
            .listeners
            .iter()
            .map(|listener| gateway.parent(&listener.name))
            .collect();
        let hostnames = if matches!(self.args.r#type, RouteType::Http | RouteType::Tls) {
            &self.hosts[..]
        } else {
            &[]
        };
        if self.redirects_to_https() {
            let public = Some(self.port.public()).filter(|port| *port != 443);
            let to_https = lean(json!({"scheme": "https", "port": public, "statusCode": 301}));
            let filters = json!([{"type": "RequestRedirect", "requestRedirect": to_https}]);
            // It takes only what the route takes, so that other routes can have the
            // host's other paths.
            let redirect = |rule: &Value| {
                // One that leads to another host's HTTPS does so at once.
                let own = &rule["filters"][0]["requestRedirect"];
                let is_direct = own["scheme"] == "https" && own["hostname"].is_string();
                let filters = if is_direct {
                    &rule["filters"]
                } else {
                    &filters
                };
                json!({"matches": rule["matches"], "filters": filters})
            };
            let rules: Vec<_> = rules.iter().map(redirect).collect();
            let parents = [gateway.parent(&gateway.http_listener)];
            let spec = json!({"parentRefs": parents, "hostnames": hostnames, "rules": rules});
            self.slot(served, "-redirect")
                .declare(cx, json!({"spec": spec}))?;
        }
        let spec = lean(json!({"parentRefs": parents, "hostnames": hostnames, "rules": rules}));
        self.slot(served, "")
            .with_metadata(&self.args.metadata)
            .declare(cx, json!({"spec": spec}))
            .map(drop)
    }

    /// Its rules in native form. `own` is the reference to its own backend.
    pub fn rules(&self, cx: &mut Context<'_>, own: Option<&Value>) -> Result<Vec<Value>> {
        if self.args.rules.is_empty() {
            return Ok(vec![self.rule(cx, &RouteRule::default(), own)?]);
        }
        let placed = |(index, rule)| {
            self.rule(cx, rule, own)
                .map_err(|error| error.at(&format!("rules.{index}")))
        };
        self.args.rules.iter().enumerate().map(placed).collect()
    }

    fn rule(&self, cx: &mut Context<'_>, rule: &RouteRule, own: Option<&Value>) -> Result<Value> {
        let own = |cx: &mut Context<'_>| {
            let missing = || {
                Error::new("this rule needs a backend: name one, or wire `service` or `endpoints`")
            };
            let (backend, reference) = self.backend.as_ref().zip(own).ok_or_else(missing)?;
            self.permit(cx, backend).map(|()| reference.clone())
        };
        let mut backends: Vec<Value> = rule.backend_refs.iter().cloned().map(Value::from).collect();
        for (index, weighted) in rule.backends.iter().enumerate() {
            let mut reference = match &weighted.service {
                Some(service) => {
                    let cluster = &self.gateway.k8s_cluster;
                    let port = weighted.target_port.as_ref();
                    let backend = Backend::of(cluster, service, self.args.r#type, port)
                        .map_err(|error| error.at(&format!("backends.{index}")))?;
                    self.permit(cx, &backend)?;
                    backend.reference()
                }
                None if weighted.target_port.is_some() => {
                    let message = "name the `service` too, or set the route's own `targetPort`";
                    return Err(Error::new(message).at(&format!("backends.{index}.targetPort")));
                }
                None => own(cx)?,
            };
            reference["weight"] = weighted.weight.unwrap_or(1).into();
            backends.push(reference);
        }
        if backends.is_empty()
            && !rule
                .filters
                .iter()
                .any(|filter| filter.contains_key("requestRedirect"))
        {
            backends.push(own(cx)?);
        }
        Ok(lean(json!({
            "name": rule.name,
            "matches": self.matches_of(rule),
            "filters": rule.filters,
            "backendRefs": backends,
            "timeouts": rule.timeouts,
            "retry": rule.retry,
            "sessionPersistence": rule.session_persistence,
        })))
    }

    fn matches_of(&self, rule: &RouteRule) -> Vec<Value> {
        let prefix = |path: &String| json!({"path": {"type": "PathPrefix", "value": path}});
        if rule.matches.is_empty() && self.is_http() {
            return self.paths().iter().map(prefix).collect();
        }
        rule.matches.iter().cloned().map(Value::from).collect()
    }

    /// The `matches` of the rules that `pick` picks, each once.
    pub(super) fn matchers(&self, pick: impl Fn(&RouteRule) -> bool) -> Vec<Value> {
        let default = self.args.rules.is_empty().then(RouteRule::default);
        let rules = self
            .args
            .rules
            .iter()
            .chain(&default)
            .filter(|rule| pick(rule));
        distinct(Vec::from_iter(rules.flat_map(|rule| self.matches_of(rule))).iter())
    }

    fn permit(&self, cx: &mut Context<'_>, backend: &Backend) -> Result<()> {
        let to = ("Service", backend.namespace.as_str(), backend.name.as_str());
        grant(
            cx,
            &self.gateway.k8s_cluster,
            (self.kind(), &self.namespace),
            to,
        )
    }

    fn kind(&self) -> &'static str {
        self.listeners
            .first()
            .map_or("HTTPRoute", |listener| listener.protocol.route_kind())
    }

    pub(super) fn is_http(&self) -> bool {
        self.args.r#type == RouteType::Http
    }

    /// Whether it comes with a route on the listener for plain HTTP.
    pub(super) fn redirects_to_https(&self) -> bool {
        self.is_http() && !self.args.insecure && self.port.port == self.gateway.https.port
    }

    /// Its path prefixes; `/` if it names none.
    pub(super) fn paths(&self) -> Vec<String> {
        let paths = self.args.prefixes();
        if paths.is_empty() {
            vec!["/".to_owned()]
        } else {
            paths
        }
    }
}
