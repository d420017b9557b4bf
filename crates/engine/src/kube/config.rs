//! Finding the kubeconfig as kubectl does, and cutting it down to one context.
//!
//! A kubeconfig stays untyped JSON until one context is selected. kube's `Kubeconfig`
//! reads files without a size limit, quotes them in its errors, and refuses a whole file
//! for a flaw in an entry that is not used. It also writes an exec plugin's `env` in
//! random order, and the selected text is an output that must not change from run to run.

use std::path::{Path, PathBuf};

use kube::config::Kubeconfig;
use lodestate_model::{project::Files, yaml};
use serde_json::{Value, json};

use super::credentials::oidc;
use crate::{
    disk::Disk,
    error::{Error, Result},
};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The kubeconfig in `file`, else in `KUBECONFIG`, else in the home folder, else the pod's own.
pub(crate) fn find(file: Option<&Path>) -> Result<Value> {
    if let Some(file) = file {
        return read(file);
    }
    let listed: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())
    {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect(),
    };
    // kubectl passes over the files of a list that do not exist.
    let configs = listed
        .iter()
        .filter(|file| file.is_file())
        .map(|file| read(file))
        .collect::<Result<Vec<_>>>()?;
    let merged = configs.into_iter().reduce(merge);
    let is_blank = merged
        .as_ref()
        .is_none_or(|config| config["contexts"][0].is_null());
    in_cluster().filter(|_| is_blank).or(merged).ok_or_else(|| {
        let tried: Vec<_> = listed
            .iter()
            .map(|file| file.display().to_string())
            .collect();
        Error::new(format!(
            "there is no kubeconfig at {}: pass --kubeconfig, or rehearse with --sandbox",
            tried.join(" or ")
        ))
    })
}

/// A kubeconfig's content. Its errors never quote it, since it holds credentials.
pub(crate) fn parse(origin: &str, bytes: &[u8]) -> Result<Value> {
    let documents = yaml::documents(origin, bytes).map_err(|error| {
        let place = match error.location {
            Some(at) => format!("{origin}, line {}: ", at.line),
            None if error.message.contains(origin) => String::new(),
            None => format!("{origin}: "),
        };
        let help = error
            .help
            .map(|help| format!("; {help}"))
            .unwrap_or_default();
        Error::new(format!("{place}{}{help}", error.message))
    })?;
    if !documents.iter().all(Value::is_object) {
        return Err(Error::new(format!(
            "{origin} is not a kubeconfig: it should be YAML with `clusters` and `users`"
        )));
    }
    Ok(documents
        .into_iter()
        .reduce(merge)
        .unwrap_or_else(|| json!({})))
}

/// Reads one file, and makes the paths in it absolute: they are relative to the file that has them.
fn read(file: &Path) -> Result<Value> {
    let origin = format!("the kubeconfig {}", file.display());
    let failed = |error| Error::new(format!("cannot read {origin}: {error}"));
    let mut config = parse(&origin, &Disk.read(file).map_err(failed)?)?;
    let file = std::path::absolute(file).map_err(failed)?;
    let paths = [
        ("clusters", "/cluster/certificate-authority"),
        ("users", "/user/client-certificate"),
        ("users", "/user/client-key"),
        ("users", "/user/tokenFile"),
        ("users", "/user/exec/command"),
    ];
    for (list, pointer) in paths {
        for item in config[list].as_array_mut().into_iter().flatten() {
            // A command without a slash is looked up in PATH.
            if let Some(Value::String(path)) = item.pointer_mut(pointer)
                && !path.is_empty()
                && (path.contains('/') || !pointer.ends_with("command"))
            {
                *path = file.with_file_name(&*path).display().to_string();
            }
        }
    }
    for user in config["users"].as_array_mut().into_iter().flatten() {
        let name = user["name"].clone();
        if let Some(Value::Object(settings)) = user.pointer_mut("/user/auth-provider/config") {
            settings.insert(oidc::FILE.into(), file.display().to_string().into());
            settings.insert(oidc::USER.into(), name);
        }
    }
    Ok(config)
}

/// Concatenates the lists. [`select`] takes the first match, so the first file to name
/// something wins.
fn merge(mut first: Value, second: Value) -> Value {
    for list in ["clusters", "contexts", "users"] {
        let items = [&first[list], &second[list]]
            .into_iter()
            .filter_map(Value::as_array)
            .flatten();
        first[list] = items.cloned().collect();
    }
    if first["current-context"].as_str().is_none_or(str::is_empty) {
        first["current-context"] = second["current-context"].clone();
    }
    first
}

/// A kubeconfig for the service account of the pod that this runs in.
fn in_cluster() -> Option<Value> {
    let host = std::env::var("KUBERNETES_SERVICE_HOST").ok()?;
    let port = std::env::var("KUBERNETES_SERVICE_PORT").ok()?;
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    let name = "in-cluster";
    Some(json!({
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {
            "server": format!("https://{host}:{port}"),
            "certificate-authority": format!("{SERVICE_ACCOUNT}/ca.crt"),
        }}],
        "users": [{"name": name, "user": {"tokenFile": format!("{SERVICE_ACCOUNT}/token")}}],
    }))
}

/// A kubeconfig with only `context`, or the current one, and its cluster and user.
pub(crate) fn select(config: &Value, context: Option<&str>) -> Result<Value> {
    let items = |list: &str| config[list].as_array().into_iter().flatten();
    let named = |list: &str, name: &Value| items(list).find(|item| item["name"] == *name);
    let known = || {
        let names: Vec<_> = items("contexts")
            .filter_map(|item| item["name"].as_str())
            .collect();
        if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        }
    };
    let name = context
        .or(config["current-context"].as_str())
        .filter(|name| !name.is_empty())
        .ok_or_else(|| {
            Error::new(format!(
                "the kubeconfig has no current context: pass --context (it has {})",
                known()
            ))
        })?;
    let context = named("contexts", &name.into()).ok_or_else(|| {
        Error::new(format!(
            "the kubeconfig has no context `{name}` (it has {})",
            known()
        ))
    })?;
    let cluster = named("clusters", &context["context"]["cluster"]).ok_or_else(|| {
        Error::new(format!(
            "the context `{name}` names a cluster that the kubeconfig lacks"
        ))
    })?;
    let mut cluster = cluster.clone();
    if let Some(Value::String(server)) = cluster.pointer_mut("/cluster/server")
        && !server.is_empty()
        && !server.contains("://")
    {
        server.insert_str(0, "https://");
    }
    let users: Vec<_> = named("users", &context["context"]["user"])
        .into_iter()
        .collect();
    Ok(json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "contexts": [context], "clusters": [cluster], "users": users,
    }))
}

/// The credentials that are written in a kubeconfig itself, and so must be masked.
pub(crate) fn credentials(selected: &Value) -> impl Iterator<Item = &str> {
    let user = &selected["users"][0]["user"];
    let tokens = &user["auth-provider"]["config"];
    [
        &user["token"],
        &user["password"],
        &user["client-key-data"],
        &tokens["id-token"],
        &tokens["refresh-token"],
        &tokens["client-secret"],
    ]
    .into_iter()
    .filter_map(Value::as_str)
}

/// What a client needs of a selected kubeconfig.
pub(super) struct Settings {
    /// Of the user, it has only whom that impersonates.
    pub(super) server: kube::Config,
    pub(super) user: Value,
    /// The cluster, as an exec plugin is told of it.
    pub(super) for_plugin: Value,
}

pub(super) async fn settings(selected: &Value) -> Result<Settings> {
    let invalid = |error: &dyn std::fmt::Display| {
        Error::new(format!("the kubeconfig is not usable: {error}"))
    };
    let mut selected = selected.clone();
    for pointer in ["/clusters/0/cluster", "/users/0/user"] {
        // To kubectl an empty field is a missing one.
        if let Some(Value::Object(fields)) = selected.pointer_mut(pointer) {
            fields.retain(|_, field| *field != "");
        }
    }
    let user = selected["users"][0]["user"].clone();
    let proxy = selected["clusters"][0]["cluster"]["proxy-url"]
        .as_str()
        .map(str::parse::<http::Uri>);
    let kubeconfig: Kubeconfig =
        serde_json::from_value(selected).map_err(|error| invalid(&without_value(&error)))?;
    let options = kube::config::KubeConfigOptions::default();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(|error| invalid(&error))?;
    // As in kubectl, NO_PROXY does not apply to `proxy-url`, nor HTTPS_PROXY to a loopback address.
    let host = config
        .cluster_url
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let is_local = host == "localhost"
        || host
            .parse::<std::net::IpAddr>()
            .is_ok_and(|ip| ip.is_loopback());
    if proxy.is_some() || is_local {
        config.proxy_url = proxy.transpose().map_err(|error| invalid(&error))?;
    }
    config.connect_timeout = Some(std::time::Duration::from_secs(10));
    let own = std::mem::take(&mut config.auth_info);
    config.auth_info.impersonate = own.impersonate;
    config.auth_info.impersonate_uid = own.impersonate_uid;
    config.auth_info.impersonate_groups = own.impersonate_groups;
    config.auth_info.impersonate_user_extra = own.impersonate_user_extra;
    Ok(Settings {
        server: config,
        user,
        for_plugin: json!(own.exec.and_then(|plugin| plugin.cluster)),
    })
}

/// serde's message for a value of the wrong type quotes the value, which may be a credential.
fn without_value(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(", expected ") {
        Some((_, expected)) => {
            format!("a field of the context, its cluster or its user should be {expected}")
        }
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_CLUSTER: &str = "
current-context: it
clusters: [{name: it, cluster: {server: 'https://cluster.test'}}]
contexts: [{name: it, context: {cluster: it, user: me}}]
";

    fn selected(yaml: &str) -> Value {
        select(&parse("test", yaml.as_bytes()).unwrap(), None).unwrap()
    }

    #[tokio::test]
    async fn an_empty_current_context_and_flaws_in_unused_entries_are_passed_over() {
        let first =
            "current-context: ''\ncontexts: [{name: unfinished, context: {namespace: shop}}]";
        let config = settings(&selected(&format!("{first}\n---{ONE_CLUSTER}")))
            .await
            .unwrap();
        assert_eq!(config.server.cluster_url.host(), Some("cluster.test"));
    }

    #[tokio::test]
    async fn a_credential_of_the_wrong_type_is_not_quoted() {
        for user in ["{password: 8675309}", "token-8675309"] {
            let config = selected(&format!("{ONE_CLUSTER}users: [{{name: me, user: {user}}}]"));
            let message = settings(&config).await.err().unwrap().to_string();
            assert!(
                message.contains("should be") && !message.contains("8675309"),
                "{message}"
            );
        }
    }
}
