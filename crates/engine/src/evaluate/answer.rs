//! Answering units' questions.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::BoxFuture;
use lodestate_model::{
    Key, Question,
    chart::Render,
    question::{Connect, Documents, Get, List, Listed, Versions},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Error, Result, documents, helm,
    kinds::text,
    kube::Selection,
    nodeless,
    run::{Reach, Run},
};

/// The answer for the instance with this index; `None` if the run may not reach that far.
pub(super) fn answer<'a>(
    run: &'a Arc<Run>,
    index: usize,
    topic: &'a str,
    question: &'a Value,
) -> BoxFuture<'a, Result<Option<Arc<Value>>>> {
    fn known(answer: impl Serialize) -> Result<Option<Value>> {
        Ok(Some(serde_json::to_value(answer)?))
    }
    Box::pin(async move {
        let answer = match topic {
            Connect::TOPIC => known(run.connect(Connect::deserialize(question)?).await?)?,
            Get::TOPIC => return Ok(Some(get(run, Get::deserialize(question)?).await?.unwrap_or_default())),
            List::TOPIC => known(list(run, List::deserialize(question)?).await?)?,
            Versions::TOPIC => known(versions(run, &Versions::deserialize(question)?)?)?,
            Documents::TOPIC => {
                documents::load(run, Documents::deserialize(question)?).await?.map_or(Ok(None), known)?
            }
            Render::TOPIC => return helm::answer(run, index, question).await,
            provider => {
                let offline = run.reach != Reach::Clusters || run.options.sandbox;
                Some(run.provider(provider)?.answer(question, offline).await?)
            }
        };
        Ok(answer.map(Arc::new))
    })
}

async fn get(run: &Run, Get { target, object }: Get) -> Result<Option<Arc<Value>>> {
    let (cluster, key) = (run.cluster(&target)?, Key::of(&target.id, &object));
    let Some(resource) = cluster.discovery().nearest(&key, text(&object["apiVersion"]))? else {
        return Ok(None);
    };
    let key = resource.key(&target.id, &key.namespace, &key.name);
    let mut live = cluster.live(&resource, &key).await.map_err(|error| Error::from(error).about(&key))?;
    if let Some(live) = live.as_mut().filter(|_| run.options.sandbox) {
        nodeless::assign_addresses(&key, Arc::make_mut(live));
    }
    Ok(live)
}

async fn list(run: &Run, question: List) -> Result<Listed> {
    if run.reach != Reach::Clusters {
        return Ok(Listed::Offline);
    }
    let discovery = run.cluster(&question.target)?.discovery();
    let Some(resource) = discovery.exact(&question.api_version, &question.kind) else {
        return Ok(Listed::Items(Vec::new()));
    };
    let selection = Selection::within(question.namespace.as_deref().unwrap_or_default());
    match run.api(&question.target).await?.list(resource, &selection).await {
        Ok(items) => Ok(Listed::Items(items)),
        Err(error) if error.is_forbidden() => Ok(Listed::Forbidden),
        Err(error) => Err(Error::from(error).about(format!("cannot list {}", resource.plural))),
    }
}

fn versions(run: &Run, question: &Versions) -> Result<Option<BTreeSet<String>>> {
    if run.reach != Reach::Clusters {
        return Ok(None);
    }
    let discovery = run.cluster(&question.target)?.discovery();
    Ok(Some(
        discovery
            .versions(&question.group, &question.kind)
            .map(|resource| resource.version().to_owned())
            .collect(),
    ))
}
