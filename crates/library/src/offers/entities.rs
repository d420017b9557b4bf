//! What entities lose on their way to another project, and get back there.

use lodestate_model::{
    Context, Error, Result,
    json::text,
    offers::{self, ENTITY},
    servers::Server,
};
use serde_json::{Value, json};

use crate::{AccessPoint, Cluster};

const CLUSTER: &str = "k8s.cluster.v1";
/// The entities that are nothing without their credentials, and what those are.
const NEVER_OFFERED: [(&str, &str); 3] = [
    ("dns.provider.v1", "a DNS provider's credentials"),
    ("common.tls-issuer.v1", "the means to issue certificates"),
    (Server::TYPE, "the login of a server"),
];

/// Makes the tagged `value` fit to be offered.
pub(super) fn prepare(cx: &mut Context<'_>, value: &mut Value) -> Result<()> {
    let mut outcome = Ok(());
    offers::each_part(value, &mut |part| {
        if outcome.is_ok() {
            outcome = prepare_part(cx, part);
        }
    });
    outcome
}

fn prepare_part(cx: &mut Context<'_>, part: &mut Value) -> Result<()> {
    // A cluster is named as in each user's kubeconfig.
    if part.get("clusterId").is_some() && part.get("clusterName").is_some() {
        part["clusterName"] = "".into();
    }
    let Some(entity) = offers::entity_of(part) else {
        return Ok(());
    };
    if let Some((id, what)) = NEVER_OFFERED.iter().find(|(id, _)| entity.is(id)) {
        return Err(Error::new(format!(
            "this has a `{id}`, which would hand {what} to other projects. Offer an access point, or the one \
             field that they need"
        )));
    }
    if entity.is(CLUSTER) {
        *part = json!({ENTITY: part[ENTITY], "id": part["id"]});
    } else if entity.is(AccessPoint::TYPE) {
        AccessPoint::offer(cx, part)?;
    } else if let Some(fields) = part.as_object_mut()
        && entity.is("postgresql.connection.v1")
    {
        // To others it is a server that runs elsewhere, and not one whose namespace their Jobs run in.
        fields.shift_remove("server");
    }
    Ok(())
}

/// Puts the reader's own `clusters` into `value`. Each comes with the id that the other project has for it.
pub(super) fn connect(value: &mut Value, clusters: &[(&str, &Cluster)]) {
    let own = |id: &Value| clusters.iter().find(|it| it.0 == text(id)).map(|it| it.1);
    offers::each_part(value, &mut |part| {
        if offers::entity_of(part).is_some_and(|it| it.is(CLUSTER)) {
            *part = match own(&part["id"]) {
                Some(cluster) => offers::tagged::<Cluster>(json!(cluster)),
                None => offers::withheld(&format!(
                    "is in another cluster, whose id is {}: wire that one to the input `otherClusters`",
                    text(&part["id"])
                )),
            };
        } else if part.get("clusterName").is_some()
            && let Some(id) = part.get("clusterId")
        {
            let [id, name] = own(id)
                .map_or([text(id); 2], |it| [&*it.id, &*it.name])
                .map(str::to_owned);
            part["clusterId"] = id.into();
            part["clusterName"] = name.into();
        }
    });
}
