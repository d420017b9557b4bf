//! Deciding whether a chart is rendered at all, as what, and what it keeps from before.

use std::sync::Arc;

use futures::future::{OptionFuture, try_join, try_join_all};
use lodestate_model::{
    Key, SecretScope,
    chart::{Manifest, Release},
    json::{self, text},
};
use serde_json::Value;

use super::{
    derived, leaves,
    lookup_proxy::Lookups,
    misspelt, passwords, probe,
    random::{self, Before, Randomness, Renders},
    record::Record,
    takeover,
    template::{Revision, Template},
};
use crate::{
    error::Result,
    kube::Cluster,
    state::{State, ValueKey},
};

/// The secrets of the instance that asks for a render.
pub(crate) struct Secrecy<'a> {
    pub(crate) secrets: &'a SecretScope,
    /// The chart's values with decoys in place of secrets; none if they hold no secret.
    pub(crate) decoy_values: Option<Value>,
    /// The same for the credentials that are written out in them.
    pub(crate) decoy_credentials: Option<Value>,
}

/// What is known of a release before it is rendered.
pub(super) struct ReleaseHistory<'a> {
    pub state: &'a State,
    /// Where that has its render.
    pub key: &'a ValueKey,
    /// The revision that was last applied in full.
    pub applied: Option<Revision>,
    /// Its latest render, from state or from earlier in this run.
    pub latest: Option<Arc<Record>>,
    /// Whether that render's lookups would find what they found.
    pub lookups_hold: bool,
}

/// Renders a chart whose latest render, if there is one, may no longer hold.
pub(super) async fn renew(
    template: &Template<'_>,
    cluster: Option<&Cluster>,
    past: &ReleaseHistory<'_>,
    secrecy: &Secrecy<'_>,
) -> Result<Arc<Record>> {
    if let Some(confirmed) = confirm(template, past).await? {
        return Ok(Arc::new(confirmed));
    }
    let Template {
        question, files, ..
    } = template;
    let latest = past.latest.as_deref();
    let Next {
        mut fresh,
        twin,
        lookups,
        live,
        revision,
        is_taken_over,
    } = render_next(template, cluster, past).await?;
    let has_random_values = twin
        .as_ref()
        .is_some_and(|twin| random::has_random_values(&fresh, twin));
    let probe = OptionFuture::from(has_random_values.then(|| render_probe(template, revision)));
    let render_with = |values: &Option<Value>| {
        let values = values.clone();
        OptionFuture::from(values.map(|it| template.render_otherwise(revision, it, files)))
    };
    let (probe, decoy, other_credentials) = tokio::join!(
        probe,
        render_with(&secrecy.decoy_values),
        render_with(&secrecy.decoy_credentials)
    );

    let source = || template.source();
    let made_from_secrets = |other: &Option<Release>| {
        derived::words(
            &fresh,
            twin.as_ref(),
            other.as_ref(),
            secrecy.secrets,
            source,
        )
    };
    let mut hidden = Vec::from_iter(decoy.iter().flat_map(made_from_secrets));
    let mut masked = latest.map(Record::masked_in_release).unwrap_or_default();
    masked.extend(other_credentials.iter().flat_map(made_from_secrets));
    let with_decoys = decoy.flatten().map(|decoy| {
        let all = [&fresh, twin.as_ref().unwrap_or(&fresh), &decoy];
        let [real, twin, decoy] = all.map(|it| serde_json::json!(it));
        Arc::new(derived::differences(&real, &twin, &decoy))
    });
    let mut randomness = Randomness::default();
    if let Some(twin) = &twin {
        let current = current(&fresh, live, latest);
        let renders = Renders {
            twin,
            probe: probe.as_ref().and_then(Option::as_ref),
            chart: &files.digest,
        };
        let before = Before {
            objects: &current,
            generated: latest
                .and_then(|it| it.generated.as_deref())
                .unwrap_or_default(),
            retired: &|object: &Key, path: &[String]| {
                passwords::retired(past.state, past.key, object, path)
            },
        };
        randomness = random::keep_random_values(&mut fresh, &renders, &before);
        if is_taken_over {
            random::hold_checksums(&mut fresh, &current);
        }
    }
    random::mask_notes(&mut fresh);
    fresh
        .warnings
        .extend(misspelt::warnings(&question.values, files));
    let mut record = Record::new(template, revision, fresh, lookups);
    if record.reads_secrets() {
        add_looked_up(&record, &source(), &mut randomness);
    }
    if let Some(twin) = twin.as_ref().filter(|_| has_random_values) {
        hidden.extend(derived::random_words(&record.release, twin));
    }
    hidden.extend(
        randomness
            .texts
            .into_iter()
            .filter(|it| it.len() >= random::SHORTEST),
    );
    record.hidden = hidden.into_iter().collect();
    record.masked = masked;
    record.with_decoys = with_decoys;
    record.generated = Some(randomness.generated);
    record.risks.lost_passwords = randomness.lost;
    record.risks.empty_parts = files.empty_parts();
    Ok(Arc::new(record))
}

/// The latest render, if only the cluster has changed since, and the chart comes out the same.
async fn confirm(template: &Template<'_>, past: &ReleaseHistory<'_>) -> Result<Option<Record>> {
    let inputs = || Record::inputs(template.question, &template.files.digest);
    let Some(latest) = past.latest.as_deref().filter(|it| it.inputs == inputs()) else {
        return Ok(None);
    };
    let (mut fresh, lookups) = template.render(latest.revision).await?;
    if past.lookups_hold {
        let before = current(&fresh, vec![None; fresh.manifests.len()], Some(latest));
        random::hold_checksums(&mut fresh, &before);
    }
    if fresh.manifests != latest.release.manifests {
        let (twin, _) = template.render(latest.revision).await?;
        if !random::explains(&fresh, &twin, &latest.release) {
            return Ok(None);
        }
    }
    Ok(Some(latest.confirmed(template, lookups)))
}

/// A release's next revision, as the chart renders it.
struct Next {
    fresh: Release,
    /// A second render, which differs in what is random.
    twin: Option<Release>,
    lookups: Lookups,
    /// Each of its objects as it is in the cluster, if there is a twin.
    live: Vec<Option<Value>>,
    revision: Revision,
    /// Whether Helm has deployed it so far.
    is_taken_over: bool,
}

async fn render_next(
    template: &Template<'_>,
    cluster: Option<&Cluster>,
    past: &ReleaseHistory<'_>,
) -> Result<Next> {
    let question = &template.question;
    let render = async |revision| -> Result<Next> {
        let ((fresh, lookups), twin) =
            render_twice(template, revision, past.latest.is_none()).await?;
        let mut reads = Vec::new();
        for manifest in fresh.manifests.iter().filter(|_| twin.is_some()) {
            reads.push(live(cluster, manifest, &question.namespace));
        }
        Ok(Next {
            live: try_join_all(reads).await?,
            fresh,
            twin,
            lookups,
            revision,
            is_taken_over: false,
        })
    };
    let upgrade = |number| Revision {
        number,
        upgrade: true,
    };
    if let Some(applied) = past.applied {
        return render(upgrade(applied.number + 1)).await;
    }
    // Keeping Helm's revision keeps the pods whose templates show it.
    if let Some(cluster) = cluster.filter(|_| question.installed)
        && let Some(number) = takeover::helms_revision(cluster, question).await?
    {
        let mut next = render(upgrade(number)).await?;
        let mut objects = next.live.iter().flatten();
        next.is_taken_over = objects.any(|it| takeover::is_helms(it, question));
        if next.is_taken_over {
            return Ok(next);
        }
    }
    render(Revision::INSTALL).await
}

/// The render and its twin. The first render of a release needs none unless it may have
/// a random password.
async fn render_twice(
    template: &Template<'_>,
    revision: Revision,
    is_first: bool,
) -> Result<((Release, Lookups), Option<Release>)> {
    let render = || template.render(revision);
    if revision.upgrade || !is_first {
        let (fresh, (twin, _)) = try_join(render(), render()).await?;
        return Ok((fresh, Some(twin)));
    }
    let (fresh, lookups) = render().await?;
    let source = template.source();
    let may_be_random = probe::of(&source) != source
        || fresh.manifests.iter().any(|it| leaves::is_secret(&it.body));
    let twin = OptionFuture::from(may_be_random.then(render))
        .await
        .transpose()?;
    Ok(((fresh, lookups), twin.map(|(twin, _)| twin)))
}

/// The chart without its randomness. A text that is random even there, as a certificate
/// is, tells nothing and is left out.
async fn render_probe(template: &Template<'_>, revision: Revision) -> Option<Release> {
    let files = template.files.rewritten(probe::of);
    let mut values = template.question.values.clone();
    json::for_each_text(&mut values, &mut |text| *text = probe::of(text));
    let render = || template.render_otherwise(revision, values.clone(), &files);
    let (probe, twin) = tokio::join!(render(), render());
    let mut probe = probe?;
    random::drop_random_values(&mut probe, &twin?);
    Some(probe)
}

/// A chart that looks its password up renders it alike every time. It shows by being
/// neither in the chart's `source` nor in its values.
fn add_looked_up(record: &Record, source: &str, randomness: &mut Randomness) {
    for place in record.secret_keys() {
        let content = record.content(&place).unwrap_or_default();
        let text = String::from_utf8_lossy(&content);
        let mut known = randomness.generated.iter();
        if !source.contains(&*text)
            && !known.any(|it| it.object == place.object && it.path == place.path)
        {
            let is_word = !text.contains(|it: char| it.is_whitespace() || ".:".contains(it));
            randomness.texts.extend(is_word.then(|| text.into_owned()));
            randomness.generated.push(place);
        }
    }
}

async fn live(
    cluster: Option<&Cluster>,
    manifest: &Manifest,
    namespace: &str,
) -> Result<Option<Value>> {
    let (Some(cluster), false) = (cluster, manifest.is_from_crds()) else {
        return Ok(None);
    };
    let body = &manifest.body;
    let discovery = cluster.discovery();
    let Some(resource) = discovery.exact(text(&body["apiVersion"]), text(&body["kind"])) else {
        return Ok(None);
    };
    let metadata = &body["metadata"];
    let key = resource.key(
        &cluster.id,
        metadata["namespace"].as_str().unwrap_or(namespace),
        text(&metadata["name"]),
    );
    Ok(cluster
        .live(resource, &key)
        .await?
        .map(Arc::unwrap_or_clone))
}

/// Each object as it is in the cluster, or else as it was last rendered.
fn current(
    fresh: &Release,
    live: Vec<Option<Value>>,
    latest: Option<&Record>,
) -> Vec<Option<Value>> {
    let rendered = |manifest| random::counterpart(&latest?.release, manifest).cloned();
    fresh
        .manifests
        .iter()
        .zip(live)
        .map(|(manifest, live)| live.or_else(|| rendered(manifest)))
        .collect()
}
