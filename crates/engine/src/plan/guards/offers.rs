//! What other projects rely on: the hosts of a certificate that serves their routes, and outputs.

use lodestate_model::{
    Key,
    json::{items, text},
    listeners,
};
use serde_json::Value;
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem};

use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    kinds::routes,
    object::secret_value,
    plan::{
        context::Context,
        delete_check::{self, routes::writer_of_outputs},
        operations::Plan,
    },
    report::Action,
};

/// A refusal for each certificate that would lose a host of another project.
pub(super) async fn refusals(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let mut refusals = Vec::new();
    for decision in plan.objects.values().filter(|it| it.action.is_some()) {
        let (wanted, key) = (&decision.wanted, decision.wanted.key());
        let Some(live) = decision.live() else {
            continue;
        };
        let (Some(before), Some(after)) = (dns_names(key, live), dns_names(key, wanted.body()))
        else {
            continue;
        };
        if before.iter().all(|it| after.contains(it))
            || context.permits.replace.allows(&wanted.instance)
        {
            continue;
        }
        let secrets = routes::certificates(key, live);
        let cluster = context.observed.cluster(wanted.target()).await?;
        let gateways = delete_check::routes::list(&*cluster, "Gateway").await?;
        let refusal = |message: String| {
            Error::of(Code::Conflict, message).hint(Hint::Accept {
                instance: wanted.instance.clone(),
                what: "that its HTTPS fails",
            })
        };
        if gateways.is_none() && writer_of_outputs(context).is_some() {
            let lost = before.iter().find(|it| !covers(&after, it));
            refusals.extend(lost.map(|name| refusal(format!(
                "{key} would no longer be valid for {name}. Another project may serve that with it, and Gateways \
                 may not be listed. Keep it in `dnsNames`"
            ))));
        }
        let mut marks = gateways
            .iter()
            .flatten()
            .flat_map(|it| listeners::marks(it).into_values());
        let lost = marks.find_map(|mark| {
            let ((namespace, name), host) = (mark.secret?, mark.hostname?);
            let is_served = namespace == key.namespace && secrets.contains(&name.as_str());
            let is_lost = covers(&before, &host) && !covers(&after, &host);
            (is_served && is_lost && mark.project != context.owner.project())
                .then_some((host, mark.project))
        });
        refusals.extend(lost.map(|(host, project)| {
            let message = format!(
                "{key} would no longer be valid for {host}, which the project `{project}` serves with it. \
                 Keep that in `dnsNames` until the route has moved"
            );
            refusal(message)
        }));
    }
    Ok(refusals)
}

/// Those of a Certificate, or of the certificate in a Secret, as far as they are known.
fn dns_names(key: &Key, object: &Value) -> Option<Vec<String>> {
    if key.is("cert-manager.io", "Certificate") {
        let names = items(&object["spec"]["dnsNames"]).iter();
        return Some(names.map(|it| text(it).to_owned()).collect());
    }
    let pem = secret_value(object, "tls.crt").filter(|_| key.is("", "Secret"))?;
    let (_, block) = parse_x509_pem(&pem).ok()?;
    let certificate = block.parse_x509().ok()?;
    let alternatives = certificate.subject_alternative_name().ok()??;
    let names = alternatives
        .value
        .general_names
        .iter()
        .filter_map(|it| match it {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            _ => None,
        });
    Some(names.collect())
}

/// A wildcard stands for one label.
fn covers(names: &[String], host: &str) -> bool {
    let wildcard = host
        .split_once('.')
        .map(|(_, parent)| format!("*.{parent}"));
    names
        .iter()
        .any(|it| it == host || Some(it) == wildcard.as_ref())
}

/// Nothing tells who reads a project's outputs, so its owner is told what they are in for.
pub(super) fn warning(context: &Context, plan: &Plan) -> Option<String> {
    let writer = writer_of_outputs(context)?;
    let mut removals = plan.removals.values();
    let mut written = plan.objects.values();
    let deletes_data = plan
        .removals
        .values()
        .any(|it| it.action == Some(Action::Delete) && !it.at_stake.is_empty());
    let fate = if removals.any(|it| it.action == Some(Action::Delete) && it.instance() == writer) {
        match deletes_data {
            true => {
                "outputs are withdrawn. Projects that use them can no longer be applied, and lose what they keep in a database that is deleted here"
            }
            false => "outputs are withdrawn. Projects that use them can no longer be applied",
        }
    } else if written.any(|it| it.action == Some(Action::Update) && it.wanted.instance == *writer) {
        "outputs change. Projects that use them go on with the old values, passwords too, until they are applied again"
    } else {
        return None;
    };
    Some(fate.to_owned())
}
