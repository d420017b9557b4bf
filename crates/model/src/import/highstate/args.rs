//! Maps args where the two libraries differ. Any other arg keeps its name, and is pruned
//! if it does not fit.

use serde_json::{Map, Value, json};

use super::{Notes, format::Instance};
use crate::network::Endpoint;

/// The size of the PersistentVolumeClaims that Highstate makes for Valkey and for `dataPath`.
const CLAIM_SIZE: &str = "100Mi";

pub(super) struct Mapper<'a> {
    /// The instance's Highstate id, and its name here.
    pub id: &'a str,
    pub name: &'a str,
    pub instance: &'a Instance,
    pub inputs: &'a Map<String, Value>,
    pub notes: &'a mut Notes,
    pub secrets: &'a mut Map<String, Value>,
}

/// Args on their way from one library to the other.
struct Args {
    theirs: Map<String, Value>,
    ours: Value,
}

impl Args {
    fn take(&mut self, name: &str) -> Option<Value> {
        self.theirs.shift_remove(name)
    }

    /// Sets the field at a dotted path, if there is a value.
    fn set(&mut self, path: &str, value: Option<Value>) {
        let Some(value) = value else { return };
        let place = path.split('.').fold(&mut self.ours, |place, key| {
            if !place.is_object() {
                *place = json!({});
            }
            &mut place[key]
        });
        *place = value;
    }

    fn rename(&mut self, from: &str, to: &str) {
        let value = self.take(from);
        self.set(to, value);
    }

    /// Drops an arg that only asks for what happens anyway.
    fn usual(&mut self, name: &str, usual: Value) {
        if self.theirs.get(name) == Some(&usual) {
            self.take(name);
        }
    }

    /// Moves the fields of `scheduling`, which are those of a pod, under a dotted path.
    fn scheduling(&mut self, path: &str) {
        if let Some(Value::Object(fields)) = self.theirs.get("scheduling").cloned() {
            self.take("scheduling");
            fields
                .into_iter()
                .for_each(|(name, field)| self.set(&format!("{path}.{name}"), Some(field)));
        }
    }
}

impl Mapper<'_> {
    /// The instance's args for the component `type_id`.
    pub(super) fn args(mut self, type_id: &str) -> Map<String, Value> {
        let says_something = |value: &Value| ![json!(null), json!([]), json!({})].contains(value);
        let given = self
            .instance
            .args
            .iter()
            .filter(|(_, value)| says_something(value));
        let theirs = given
            .map(|(name, value)| (name.clone(), escaped(value)))
            .collect();
        let mut args = Args {
            theirs,
            ours: json!({}),
        };
        match type_id {
            "k8s.existing-cluster.v1" => self.cluster(&mut args),
            "k8s.cluster-patch.v1" => self.cluster_patch(&mut args),
            "k8s.apps.workload.v1" => self.workload(&mut args),
            "k8s.apps.traefik.v1" => self.traefik(&mut args),
            "k8s.apps.postgresql.v1" => self.database_server(&mut args),
            "k8s.apps.valkey.v1" => {
                args.ours["storage"] = CLAIM_SIZE.into();
                self.database_server(&mut args);
            }
            "postgresql.connection.v1" => self.connection(&mut args),
            "postgresql.database.v1" => self.database(&mut args),
            "restic.repository.v1" => {
                args.ours["password"] = self.secret("password");
                self.note("it is a new repository, without Highstate's backups: give it `storage` or `s3` in place of rclone's settings");
            }
            "k8s.cert-manager.v1" => self.chart(&mut args),
            "k8s.dns01-issuer.v1" => self.issuer(&mut args),
            "k8s.reduced-access-cluster.v1" => args.rename("serviceAccountName", "name"),
            "network.l7-endpoint.v1" => args.usual("protocol", json!("infer")),
            "cloudflare.connection.v1" => args.ours["apiToken"] = self.secret("apiToken"),
            "k8s.gateway-api.v1" => {
                args.usual("channel", json!("stable"));
                args.ours["channel"] = args.take("channel").unwrap_or(json!("standard"));
                if let Some(Value::String(version)) = args.theirs.get_mut("version") {
                    *version = format!("v{}", version.trim_start_matches('v'));
                }
            }
            "dns.record-set.v1" => {
                args.ours["fqdn"] = args.take("recordName").unwrap_or(json!(self.instance.name));
                args.usual("endpointFilter", json!(r#"type != "hostname""#));
            }
            _ => {}
        }
        let mut ours = if let Value::Object(ours) = args.ours {
            ours
        } else {
            Map::new()
        };
        ours.extend(args.theirs);
        ours
    }

    fn note(&mut self, message: impl Into<String>) {
        self.notes.add(Some(self.id), message);
    }

    fn leave_out(&mut self, args: &mut Args, name: &str, reason: &str) {
        if args.take(name).is_some() {
            self.note(format!("the arg `{name}` is left out: {reason}"));
        }
    }

    /// A reference to a new secret, in place of one in Highstate's database.
    fn secret(&mut self, name: &str) -> Value {
        let key =
            format!("{}-{name}", self.name).replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let variable = key.to_uppercase().replace('-', "_");
        if self
            .secrets
            .insert(key.clone(), json!({"env": variable}))
            .is_none()
        {
            self.note(format!(
                "the secret `{name}` is not in the file: set the environment variable {variable}"
            ));
        }
        json!(format!("${{{{ secrets.{key} }}}}"))
    }

    fn cluster(&mut self, args: &mut Args) {
        self.note("its kubeconfig is not in the file, so kubectl's current context is used: set `context` or `kubeconfig`");
        for (list, addition) in [
            ("externalIps", "autoDetectExternalIps"),
            ("endpoints", "useExternalIpsAsEndpoints"),
        ] {
            let is_given = args.theirs.contains_key(list);
            if is_given && args.theirs.get(addition) != Some(&json!(false)) {
                self.note(format!(
                    "`{list}` replaces what is detected, where Highstate adds to it"
                ));
            }
            args.usual(addition, json!(true));
            args.usual(addition, json!(!is_given));
        }
        args.usual("useKubeconfigApiEndpoint", json!(true));
        self.leave_out(
            args,
            "apiEndpoints",
            "add a `k8s.cluster-patch.v1` with these",
        );
    }

    fn cluster_patch(&self, args: &mut Args) {
        for list in ["endpoints", "apiEndpoints"] {
            if args.theirs.contains_key(list) || self.inputs.contains_key(list) {
                args.set(&format!("{list}PatchMode"), Some(json!("replace")));
            }
        }
    }

    fn chart(&mut self, args: &mut Args) {
        self.leave_out(
            args,
            "patches",
            "rewrite it as `values`, or as `patches` with a `target` each",
        );
    }

    fn traefik(&mut self, args: &mut Args) {
        self.chart(args);
        let name = args.take("appName").unwrap_or(json!("traefik"));
        args.set("releaseName", Some(name.clone()));
        args.set("namespace", Some(name));
        args.rename("values", "values");
        args.scheduling("values");
        let skips = args
            .take("installCrds")
            .filter(|installs| *installs == false);
        args.set("skipCrds", skips.map(|_| json!(true)));
        args.usual("enableTraefikCrds", json!(true));
        if args.take("enableGatewayApi") != Some(json!(true)) {
            self.note(
                "routes always use the Gateway API here, so Traefik must come after a `k8s.gateway-api.v1`",
            );
        }
    }

    fn database_server(&mut self, args: &mut Args) {
        self.note("it is a new server, with a new password and no data: load a dump of Highstate's before its clients move");
        self.leave_out(args, "appName", "the old server keeps that name");
        args.usual("external", json!(false));
        args.rename("service", "service");
        args.rename("external", "service.external");
        args.scheduling("spec.template.spec");
    }

    fn connection(&mut self, args: &mut Args) {
        if let Some([only]) = args
            .theirs
            .get("endpoints")
            .and_then(Value::as_array)
            .map(Vec::as_slice)
            && let Some(Ok(endpoint)) = only.as_str().map(str::parse::<Endpoint>)
        {
            args.take("endpoints");
            args.ours["host"] = endpoint.host.to_string().into();
            args.set("port", endpoint.port.map(Value::from));
        }
        args.rename("username", "user");
        args.ours["password"] = self.secret("password");
    }

    fn database(&mut self, args: &mut Args) {
        args.ours["database"] = args
            .take("databaseName")
            .unwrap_or(json!(self.instance.name));
        args.rename("username", "user");
        self.note("where Highstate has made it on the same server, set `adopt: true`, which gives its role a new password");
    }

    fn issuer(&mut self, args: &mut Args) {
        let Some(server) = args.take("acmeServer") else {
            return;
        };
        match server["type"].as_str() {
            Some("letsencrypt") => {}
            Some("custom") => args.set("server", server.get("url").cloned()),
            Some("zerossl") => {
                args.set("server", Some(json!("https://acme.zerossl.com/v2/DV90")));
                self.note(
                    "ZeroSSL's key is not in the file: add `externalAccountBinding` under `spec`",
                );
            }
            _ => self.note("the arg `acmeServer` is left out: set `server` to the directory's URL"),
        }
    }

    fn workload(&mut self, args: &mut Args) {
        let name = args.take("appName").unwrap_or(json!("workload"));
        let existing = args.take("existingNamespace");
        let own = args.take("namespace");
        if !self.inputs.contains_key("existing") {
            args.set("name", Some(name.clone()));
            args.set("namespace", existing.or(own).or(Some(name.clone())));
        } else if existing.or(own).is_some() {
            self.note("its namespace is left out: it is that of the workload that it patches");
        }
        for (from, to) in [
            ("type", "kind"),
            ("image", "container.image"),
            ("command", "container.command"),
        ] {
            args.rename(from, to);
        }
        args.usual("external", json!(false));
        if let Some(port) = args.take("port") {
            args.set(
                "container.ports",
                Some(json!([{"name": "http", "containerPort": port}])),
            );
            args.rename("service", "service");
            args.rename("external", "service.external");
            if self.inputs.contains_key("accessPoint") {
                args.rename("fqdn", "route.fqdn");
            }
        }
        for name in ["service", "external", "fqdn"] {
            self.leave_out(
                args,
                name,
                "it has no effect without a `port`, and `fqdn` none without an access point",
            );
        }
        if let Some(Value::String(path)) = args.theirs.get("dataPath").cloned() {
            args.take("dataPath");
            args.set("storage", Some(json!({path: CLAIM_SIZE})));
            let claim = format!("{}-data", name.as_str().unwrap_or_default());
            self.note(format!("`storage` makes a claim of its own: to keep the data, write `{{claim: {claim}}}` for its size"));
        }
        args.scheduling("spec.template.spec");
        self.environment(args);
    }

    fn environment(&mut self, args: &mut Args) {
        let Some(Value::Object(variables)) = args.theirs.get("env").cloned() else {
            return;
        };
        let config = args.take("config").unwrap_or_default();
        let mut environment = Map::new();
        let mut used = Vec::new();
        args.take("env");
        for (name, source) in &variables {
            let value = if let Some(key) = source["configKey"].as_str() {
                used.push(key);
                config.get(key).map(|value| {
                    if value.is_string() {
                        value.clone()
                    } else {
                        json!(value.to_string())
                    }
                })
            } else if let Some(key) = source["secretKey"].as_str() {
                Some(self.secret(key))
            } else {
                Some(source.clone()).filter(|value| !value.is_object())
            };
            match value {
                Some(value) => drop(environment.insert(name.clone(), value)),
                None => self.note(format!(
                    "the variable `{name}` is left out: set it in `container.environment`"
                )),
            }
        }
        for key in config
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .filter(|key| !used.contains(&key.as_str()))
        {
            self.note(format!("`config.{key}` is left out: no variable uses it"));
        }
        args.set("container.environment", Some(environment.into()));
    }
}

/// `value` with no text that would be read as a reference.
fn escaped(value: &Value) -> Value {
    let escape = |text: &str| text.replace("${{", "$${{");
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (escape(key), escaped(field)))
            .collect(),
        other => other.clone(),
    }
}
