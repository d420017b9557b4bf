//! Taking a release's objects out of Helm's record.

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::{Value, json};

use super::objects::Objects;
use crate::{
    error::{Error, Result},
    kube::{Deletion, Resource},
    plan::{Operation, Takeover},
    state::{Holders, StateChange, StoredValue},
};

/// Carries out the takeovers of an instance. That comes before its objects are adopted: a
/// run that is killed in between still has those to adopt, and finds what is left to do.
pub(super) async fn carry_out(objects: &Objects, instance: &str) -> Result<()> {
    let recorder = &objects.recorder;
    for takeover in recorder
        .plan
        .takeovers
        .iter()
        .filter(|it| it.instance == instance)
    {
        let api = objects.targets.clusters.api(&takeover.target).await?;
        if takeover.trimmed.is_none() {
            store(objects, takeover).await?;
        }
        // The newest goes last, so that Helm never takes an older one for the release.
        let newest = takeover.records.len() - 1;
        for (index, record) in takeover.records.iter().enumerate() {
            let resource = Resource::builtin("v1", text(&record["kind"]));
            let key = Key::of(&takeover.target.id, record);
            let written = match &takeover.trimmed {
                None => api
                    .delete(&resource, &key, Deletion::of_unchanged(record))
                    .await
                    .map(drop),
                Some(_) if index < newest => continue,
                Some(release) => {
                    let same = json!({"resourceVersion": record["metadata"]["resourceVersion"]});
                    let patch = json!({"metadata": same, "data": {"release": release}});
                    api.merge(&resource, &key, &patch, "helm").await.map(drop)
                }
            };
            written.map_err(|error| Error::from(error).about(format!("Helm's record {key}")))?;
        }
        recorder.did(Operation::Takeover(takeover));
    }
    Ok(())
}

/// Puts the records into state, beside those that a killed run has deleted already.
async fn store(objects: &Objects, takeover: &Takeover) -> Result<()> {
    let recorder = &objects.recorder;
    let instance = recorder.context.desired.instances.get(&takeover.instance);
    let holders = Holders {
        instances: vec![takeover.instance.clone()],
        protect: instance.is_some_and(|it| it.settings.protect),
        ..Holders::default()
    };
    let portable = |record: &Value| {
        let metadata = &record["metadata"];
        json!({
            "apiVersion": "v1", "kind": record["kind"], "type": record["type"], "data": record["data"],
            "metadata": {"name": metadata["name"], "namespace": metadata["namespace"], "labels": metadata["labels"]},
        })
    };
    recorder.journal.update(|state| {
        let mut records: Vec<_> = takeover.records.iter().map(|it| portable(it)).collect();
        let earlier = state
            .values
            .get(&takeover.key)
            .map_or(&[][..], |it| items(&it.value));
        let is_other = |old: &&Value| {
            records
                .iter()
                .all(|new| new["metadata"]["name"] != old["metadata"]["name"])
        };
        let earlier: Vec<_> = earlier.iter().filter(is_other).cloned().collect();
        records.extend(earlier);
        let mut records = Value::from(records);
        lodestate_model::json::drop_nulls(&mut records);
        let value = StoredValue {
            retired: Some(holders),
            ..StoredValue::new(records, false)
        };
        [StateChange::Value(takeover.key.clone(), Some(value))]
    });
    recorder.journal.commit().await
}
