//! The component `restic.repository.v1`.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1 as core;
use lodestate_model::{
    Context, Error, Meta, Native, Result, SecretText, Unit, backups::RESTIC, json::text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::repository::{PATH, Repository, RepositoryVolume};
use crate::{
    Claim, Kind, Placement, Reference, Secret, Slot, Storage, claim, helper, merge, native::lean,
    registry, registry::PodInputs, selector::NAME_LABEL,
};

const IMAGE: &str = "restic/restic:0.18.1";
const SCRIPT: &str = include_str!("scripts/open.sh");
/// The key under which its Secret has the earlier passwords, the last one first.
const FORMER: &str = "FORMER_PASSWORDS";
/// So many applies in a row may fail to change the password.
const MOST_FORMER: usize = 5;
const DEADLINE_SECONDS: i64 = 1800;

pub(crate) struct RepositoryUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    /// What the backups are encrypted with. Keep a copy outside the cluster: without it they are lost.
    password: SecretText,
    /// The claim that it is on: a size such as `10Gi`, a new claim's details, or `{claim}`.
    storage: Option<Storage>,
    /// The bucket that it is in, in place of `storage`.
    s3: Option<Bucket>,
    /// Which of each instance's snapshots are kept. Default: the last 10, and one for each of 7 days, 4 weeks and 6 months.
    retention: Option<Retention>,
    /// An image with a shell and restic 0.18 or later. Default: `restic/restic:0.18.1`.
    image: Option<String>,
    /// The requests and limits of restic's containers.
    resources: Option<Native<core::ResourceRequirements>>,
    /// The name of its objects. Default: the instance's.
    name: Option<String>,
    /// Its namespace, created if missing. Default: the project's, else one named as the instance.
    namespace: Option<String>,
}

/// A bucket at any service that speaks S3.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Bucket {
    /// The service, such as `https://s3.eu-central-1.amazonaws.com`.
    endpoint: String,
    /// The bucket's name. It is created if missing.
    bucket: String,
    /// A folder in it.
    path: Option<String>,
    /// Its region, if the service does not tell.
    region: Option<String>,
    /// The id of an access key.
    access_key_id: SecretText,
    /// The secret access key.
    secret_access_key: SecretText,
}

/// A snapshot stays if any of these keeps it.
#[derive(Deserialize, JsonSchema)]
struct Retention {
    /// How many of the newest snapshots to keep.
    last: Option<u32>,
    /// For how many hours to keep the last snapshot of each. Hours without one do not count.
    hourly: Option<u32>,
    /// For how many days to keep the last snapshot of each.
    daily: Option<u32>,
    /// For how many weeks to keep the last snapshot of each.
    weekly: Option<u32>,
    /// For how many months to keep the last snapshot of each.
    monthly: Option<u32>,
    /// For how many years to keep the last snapshot of each.
    yearly: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The repository, for the input `resticRepo` of databases and workloads.
    repository: Repository,
}

impl Unit for RepositoryUnit {
    const META: Meta = Meta::new(
        "restic.repository.v1",
        "Backup repository",
        "Keeps encrypted backups with restic, on a claim or in S3. Each database or workload that it is wired to is \
         backed up on a schedule.",
    )
    .shown("Data", "archive");
    type Args = Args;
    type Inputs = PodInputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: PodInputs) -> Result<Outputs> {
        let placement = Placement {
            name: args.name.clone(),
            namespace: args.namespace.clone(),
            ..Placement::default()
        };
        let slot = placement.slot(
            cx,
            &inputs.k8s_cluster,
            Kind::JOB,
            inputs.namespace.as_ref(),
            None,
        )?;
        let repository = args.repository(cx, &slot)?;

        let secret = slot.sibling(Kind::SECRET, "-restic");
        let mut content = repository.content();
        content.text.insert(
            FORMER.to_owned(),
            former_passwords(cx, &secret, args.password()?),
        );
        let secret = Secret::declare(cx, &secret, &content)?;
        let mut spec = repository.job(&secret, SCRIPT, false, DEADLINE_SECONDS);
        helper::follow(&mut spec, &secret);
        // A new claim of the same name is empty, and needs a new repository.
        let claims = repository
            .volume
            .iter()
            .map(|it| Slot::new(slot.cluster(), Kind::CLAIM, Some(&it.namespace), &it.claim));
        let mut variables =
            Vec::from_iter(claims.map(|it| helper::variable("VOLUME", &claim::uid(cx, &it))));
        variables.extend(cx.is_preview().then(|| helper::variable("PREVIEW", "true")));
        let pull =
            registry::pull_secrets(cx, &slot.sibling(Kind::SECRET, "-pull"), &inputs.registries)?;
        let pod = lean(
            json!({"containers": [lean(json!({"name": RESTIC, "env": variables}))], "imagePullSecrets": pull}),
        );
        merge(
            &mut spec["template"],
            json!({"metadata": {"labels": {NAME_LABEL: slot.resource().name()}}, "spec": pod}),
        );
        slot.declare(cx, json!({"spec": spec}))?;
        Ok(Outputs { repository })
    }
}

impl Args {
    /// As restic reads it from a file.
    fn password(&self) -> Result<&str> {
        let password = self.password.expose().trim();
        match password.is_empty() || password.contains(['\n', '\r']) {
            true => Err(Error::new("the password must be one line of text").at("password")),
            false => Ok(password),
        }
    }

    fn repository(&self, cx: &mut Context<'_>, slot: &Slot<'_>) -> Result<Repository> {
        let mut credentials = BTreeMap::from([("RESTIC_PASSWORD", self.password()?)]);
        let (location, volume) = match (&self.storage, &self.s3) {
            (Some(storage), None) => (
                PATH.to_owned(),
                Some(volume(cx, slot, storage).map_err(|it| it.at("storage"))?),
            ),
            (None, Some(bucket)) => {
                credentials.insert("AWS_ACCESS_KEY_ID", bucket.access_key_id.expose().trim());
                credentials.insert(
                    "AWS_SECRET_ACCESS_KEY",
                    bucket.secret_access_key.expose().trim(),
                );
                (bucket.location().map_err(|it| it.at("s3"))?, None)
            }
            _ => {
                return Err(Error::new(
                    "say where the repository is: give either `storage` or `s3`",
                ));
            }
        };
        credentials.values().for_each(|it| cx.conceal(it));
        Ok(Repository {
            location,
            credentials: credentials
                .into_iter()
                .map(|(name, it)| (name.to_owned(), SecretText::new(it)))
                .collect(),
            image: self.image.as_deref().unwrap_or(IMAGE).to_owned(),
            region: self.s3.as_ref().and_then(|it| it.region.clone()),
            volume,
            retention: self
                .retention
                .as_ref()
                .unwrap_or(&Retention::DEFAULT)
                .flags()?,
            resources: self.resources.as_ref().map(|it| it.value.clone()),
        })
    }
}

fn volume(cx: &mut Context<'_>, slot: &Slot<'_>, storage: &Storage) -> Result<RepositoryVolume> {
    let namespace = slot.resource().namespace();
    let claim = match storage {
        Storage::HostPath { .. } | Storage::Scratch { .. } => {
            return Err(Error::new(
                "backups have to outlast a pod and be found from any node: give a size, or `{claim}`",
            ));
        }
        Storage::Details {
            claim: Some(claim), ..
        } => {
            if let Reference::Entity(claim) = &**claim {
                claim.require_beside(slot.cluster(), namespace)?;
            }
            claim.name().to_owned()
        }
        _ => {
            let own = slot.sibling(Kind::CLAIM, &format!("-{}", storage.name(PATH)?));
            Claim::declare(cx, &own, &storage.claim())?
                .name()
                .to_owned()
        }
    };
    Ok(RepositoryVolume {
        cluster_id: slot.cluster().id.clone(),
        namespace: namespace.to_owned(),
        claim,
    })
}

/// The passwords that the live `secret` has or has had, a line for each. The repository opens with
/// one of those until its Job has changed that to `password`.
fn former_passwords(cx: &mut Context<'_>, secret: &Slot<'_>, password: &str) -> String {
    let live = secret.live(cx).unwrap_or_default();
    let [last, earlier] = ["RESTIC_PASSWORD", FORMER].map(|key| {
        let bytes = STANDARD
            .decode(text(&live["data"][key]))
            .unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    if !last.is_empty() && last != password {
        cx.warn("the repository gets a new password, and the old one will no longer open it");
    }
    let all = last
        .lines()
        .chain(earlier.lines())
        .filter(|it| *it != password);
    let all = Vec::from_iter(all.take(MOST_FORMER));
    all.iter().for_each(|it| cx.conceal(it));
    all.join("\n")
}

impl Bucket {
    fn location(&self) -> Result<String> {
        let endpoint = self.endpoint.trim_end_matches('/');
        let endpoint = if endpoint.contains("://") {
            endpoint.to_owned()
        } else {
            format!("https://{endpoint}")
        };
        let is_service = |it: url::Url| {
            matches!(it.scheme(), "http" | "https") && it.path() == "/" && it.username().is_empty()
        };
        if !url::Url::parse(&endpoint).is_ok_and(is_service) {
            let message = "write the service's address without the bucket, such as `https://s3.eu-central-1.amazonaws.com`";
            return Err(Error::new(message).at("endpoint"));
        }
        if self.bucket.is_empty() || self.bucket.contains('/') {
            return Err(
                Error::new("this is the bucket's name alone: a folder in it is `path`")
                    .at("bucket"),
            );
        }
        let path = self.path.as_deref().unwrap_or_default().trim_matches('/');
        Ok(format!("s3:{endpoint}/{}/{path}", self.bucket)
            .trim_end_matches('/')
            .to_owned())
    }
}

impl Retention {
    const DEFAULT: Self = Self {
        last: Some(10),
        hourly: None,
        daily: Some(7),
        weekly: Some(4),
        monthly: Some(6),
        yearly: None,
    };

    fn flags(&self) -> Result<Vec<String>> {
        let rules = [
            ("last", self.last),
            ("hourly", self.hourly),
            ("daily", self.daily),
            ("weekly", self.weekly),
            ("monthly", self.monthly),
            ("yearly", self.yearly),
        ];
        let flag = |(name, count): (&str, Option<u32>)| {
            Some(format!("--keep-{name}={}", count.filter(|it| *it > 0)?))
        };
        let flags = Vec::from_iter(rules.into_iter().filter_map(flag));
        match flags.is_empty() {
            true => Err(Error::new(
                "this would keep no snapshot: give a count, such as `daily: 7`",
            )
            .at("retention")),
            false => Ok(flags),
        }
    }
}
