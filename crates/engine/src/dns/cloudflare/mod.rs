//! Records at Cloudflare. Each names its owners in its comment.

mod api;
mod reader;

use std::{collections::BTreeMap, sync::Arc};

use futures::future::BoxFuture;
use lodestate_model::{Key, Target};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::{
    api::{Api, Settings},
    reader::{OWNERS, Reader, Record, canonical},
};
use crate::{
    dns::{
        connection::settings,
        record_set::{RecordSet, same},
    },
    error::{Error, Result},
    provider::{Provider, Stored},
};

const FREE_COMMENT_LIMIT: usize = 100;
/// The most that the list of zones allows.
const ZONES_PER_PAGE: u64 = 50;

#[derive(Default)]
pub(super) struct Cloudflare {
    accounts: Mutex<Vec<Arc<Account>>>,
}

impl Cloudflare {
    fn account(&self, settings: Settings) -> Result<Arc<Account>> {
        let mut accounts = self.accounts.lock();
        if let Some(known) = accounts
            .iter()
            .find(|account| account.api.settings == settings)
        {
            return Ok(known.clone());
        }
        let account = Arc::new(Account {
            api: Api::new(settings)?,
            zones: OnceCell::new(),
        });
        accounts.push(account.clone());
        Ok(account)
    }
}

impl Provider for Cloudflare {
    fn read<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Stored>>> {
        Box::pin(async move { stored(&self.account(settings(target)?)?.records(key).await?) })
    }

    fn write<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
        before: Option<&'a Stored>,
        after: Option<&'a Stored>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.account(settings(target)?)?
                .write(&[], key, before, after)
                .await
        })
    }

    fn replace<'a>(
        &'a self,
        target: &'a Target,
        old: &'a [(Key, Stored)],
        key: &'a Key,
        new: &'a Stored,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.account(settings(target)?)?
                .write(old, key, None, Some(new))
                .await
        })
    }

    /// The question is a connection's settings; the answer, the names of its zones, or
    /// null offline.
    fn answer<'a>(&'a self, question: &'a Value, offline: bool) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async move {
            if offline {
                return Ok(Value::Null);
            }
            let account = self.account(Settings::deserialize(question)?)?;
            Ok(account.zones().await?.keys().cloned().collect())
        })
    }
}

/// What one token sees.
struct Account {
    api: Api,
    /// By name.
    zones: OnceCell<BTreeMap<String, Reader>>,
}

#[derive(Deserialize)]
struct Zone {
    id: String,
    name: String,
    #[serde(default)]
    status: String,
}

/// A token for several accounts may see a zone in each of them, and only the active one
/// answers queries.
fn ids_by_name(mut zones: Vec<Zone>) -> BTreeMap<String, String> {
    zones.sort_by_key(|zone| zone.status == "active");
    zones
        .into_iter()
        .map(|zone| (canonical(&zone.name), zone.id))
        .collect()
}

impl Account {
    async fn zones(&self) -> Result<&BTreeMap<String, Reader>> {
        let list = || async {
            let ids = ids_by_name(self.api.list("zones", &[], ZONES_PER_PAGE).await?);
            Ok(ids
                .into_iter()
                .map(|(name, id)| (name, Reader::new(&id)))
                .collect())
        };
        self.zones.get_or_try_init(list).await
    }

    async fn reader(&self, zone: &str) -> Result<&Reader> {
        self.zones().await?.get(zone).ok_or_else(|| {
            Error::new(format!(
                "the Cloudflare token does not see the zone {zone}; give it access to that zone"
            ))
        })
    }

    async fn records(&self, key: &Key) -> Result<Vec<Record>> {
        self.reader(&key.namespace)
            .await?
            .records(&self.api, key)
            .await
    }

    /// The same transaction deletes the `rivals`.
    async fn write(
        &self,
        rivals: &[(Key, Stored)],
        key: &Key,
        before: Option<&Stored>,
        after: Option<&Stored>,
    ) -> Result<()> {
        let mut records = self.records(key).await?;
        let now = stored(&records)?;
        if same(now.as_ref(), after) {
            return Ok(());
        }
        let mut is_as_read = same(now.as_ref(), before);
        for (rival, before) in rivals {
            let old = self.records(rival).await?;
            is_as_read &= same(stored(&old)?.as_ref(), Some(before));
            records.extend(old);
        }
        if !is_as_read {
            return Err(Error::new(
                "Cloudflare has other records than when they were read; apply again",
            ));
        }
        let path = format!("{}/batch", self.reader(&key.namespace).await?.path);
        let Err(error) = self.api.post(&path, &batch(key, records, after)?).await else {
            return Ok(());
        };
        // A batch fails when it is sent again after its first reply was lost.
        let Ok(now) = self.records(key).await.and_then(|records| stored(&records)) else {
            return Err(error);
        };
        let only_unowned_remain = now.as_ref().is_some_and(|now| now.owners.is_empty());
        if same(now.as_ref(), after) || (after.is_none() && only_unowned_remain) {
            Ok(())
        } else if comment(after).len() > FREE_COMMENT_LIMIT {
            Err(error.advise(format!(
                "Its owners take {} characters of its comment, and the free plan allows {FREE_COMMENT_LIMIT}: share it among fewer projects",
                comment(after).len()
            )))
        } else {
            Err(error)
        }
    }
}

fn comment(stored: Option<&Stored>) -> String {
    let owners = stored.map(|stored| stored.owners.join(" "));
    format!("{OWNERS} {}", owners.unwrap_or_default())
}

fn stored(records: &[Record]) -> Result<Option<Stored>> {
    let Some(first) = records.first() else {
        return Ok(None);
    };
    // Where one record was edited by hand, no declared spec may match: 0 is no valid TTL here.
    let uniform = records
        .iter()
        .all(|record| (record.ttl, record.proxied) == (first.ttl, first.proxied));
    let set = RecordSet {
        values: records.iter().map(Record::value).collect(),
        ttl: if uniform { first.ttl } else { 0 },
        proxied: Some(first.proxied),
    };
    set.owned_by(
        records
            .iter()
            .flat_map(Record::owners)
            .map(str::to_owned)
            .collect(),
    )
    .map(Some)
}

/// One transaction that turns `records` into `after`. Records are changed in place where
/// they can be, since changes spread one by one and the name must resolve meanwhile.
///
/// From `[a, b, c]` to `[a, d]`: `a` keeps its value, `c` is patched to `d`, and `b` is deleted.
fn batch(key: &Key, records: Vec<Record>, after: Option<&Stored>) -> Result<Value> {
    let wanted = RecordSet::of(after)?;
    let comment = comment(after);
    let (records, rivals): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|it| it.kind == key.kind);
    let (kept, mut spare): (Vec<_>, Vec<_>) = records
        .into_iter()
        .partition(|record| wanted.values.contains(&record.value()));
    let mut patches = Vec::new();
    let mut posts = Vec::new();
    for value in &wanted.values {
        let mut record = json!({
            "type": key.kind, "name": key.name, "content": value,
            "ttl": wanted.ttl, "proxied": wanted.proxied.unwrap_or_default(), "comment": comment,
        });
        let same_value = kept
            .iter()
            .find(|record| record.value() == *value)
            .map(|record| record.id.clone());
        match same_value.or_else(|| spare.pop().map(|record| record.id)) {
            Some(id) => {
                record["id"] = id.into();
                patches.push(record);
            }
            None => posts.push(record),
        }
    }
    let deletes: Vec<_> = spare
        .iter()
        .chain(&rivals)
        .map(|record| json!({"id": record.id}))
        .collect();
    Ok(json!({"deletes": deletes, "patches": patches, "posts": posts}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn international_names_are_compared_in_their_ascii_form() {
        assert_eq!(canonical("*.Bücher.test"), "*.xn--bcher-kva.test");
        assert_eq!(canonical("*.xn--bcher-kva.test"), "*.xn--bcher-kva.test");
        assert_eq!(canonical("LB.example.com."), "lb.example.com");
    }

    #[test]
    fn of_two_zones_with_one_name_the_active_one_is_used() {
        let zone = |status: &str| Zone {
            id: status.into(),
            name: "bücher.test".into(),
            status: status.into(),
        };
        for statuses in [["active", "moved"], ["pending", "active"]] {
            assert_eq!(
                ids_by_name(statuses.map(zone).into())["xn--bcher-kva.test"],
                "active"
            );
        }
    }
}
