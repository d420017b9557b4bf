//! Reaching a cluster as a ServiceAccount.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{Context, Error, Result, SecretText, yaml};
use serde_json::{Value, json};

use super::Cluster;
use crate::{Kind, Resource, Slot};

/// Declares a long-lived token for the account in `slot`, and returns its cluster as seen
/// through that.
pub(super) fn connect_as(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    rights_in_force: bool,
) -> Result<Cluster> {
    let account = slot.resource();
    let secret = slot.sibling(Kind::SECRET, "-token");
    let fields = json!({
        "metadata": {"annotations": {"kubernetes.io/service-account.name": account.name()}},
        "type": "kubernetes.io/service-account-token",
    });
    secret.declare(cx, fields)?;

    let mut cluster = slot.cluster().clone();
    let can_act = rights_in_force && !cluster.pending;
    if let Some((uid, token)) = secret
        .live(cx)
        .and_then(|live| issued(&live))
        .filter(|_| can_act)
    {
        cx.conceal(&token);
        cluster.connection_id = uid;
        cluster.kubeconfig = kubeconfig(&cluster, account, &token)?;
    } else {
        cluster.pending = true;
        cluster.connection_id = cx.later_text().to_owned();
        // The bare placeholder must not be concealed, or every unknown value would count
        // as a secret.
        cluster.kubeconfig = SecretText::new(format!("kubeconfig {}", cx.later_text()));
    }
    cx.conceal(cluster.kubeconfig.expose());
    Ok(cluster)
}

/// The account's uid and token, once the controller has filled them in.
fn issued(secret: &Value) -> Option<(String, String)> {
    let uid = secret["metadata"]["annotations"]["kubernetes.io/service-account.uid"].as_str()?;
    let token = STANDARD.decode(secret["data"]["token"].as_str()?).ok()?;
    Some((uid.to_owned(), String::from_utf8(token).ok()?))
}

/// A kubeconfig that takes from the cluster's own only how the server is reached.
fn kubeconfig(cluster: &Cluster, account: &Resource, token: &str) -> Result<SecretText> {
    const REACH: [&str; 5] = [
        "server",
        "certificate-authority-data",
        "tls-server-name",
        "insecure-skip-tls-verify",
        "proxy-url",
    ];
    // The parser's error is dropped, because it would quote the credentials.
    let documents = yaml::documents("kubeconfig", cluster.kubeconfig.expose().as_bytes());
    let own = documents.unwrap_or_default().pop().unwrap_or_default();
    let mut server = own["clusters"][0]["cluster"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    server.retain(|field, value| REACH.contains(&field.as_str()) && !value.is_null());
    if !server.contains_key("server") {
        return Err(Error::new(format!(
            "the kubeconfig of cluster `{}` names no server",
            cluster.name
        )));
    }
    let name = &cluster.name;
    let user = account.name();
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": user, "namespace": account.namespace()}}],
        "current-context": name,
    });
    Ok(SecretText::new(config.to_string()))
}
