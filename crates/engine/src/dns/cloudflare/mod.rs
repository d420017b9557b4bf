//! Records at Cloudflare. Each names its owners in its comment.

mod api;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use futures::future::BoxFuture;
use lodestate_model::{Key, Target};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::api::{Api, Settings};
use crate::{
    dns::{
        connection::settings,
        record_set::{RecordSet, same},
    },
    error::{Error, Result},
    provider::{Provider, Stored},
};

/// Starts the comment that lists a record's owners. Short, since the free plan allows 100
/// characters.
const OWNERS: &str = "lodestate:";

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
                .write(key, before, after)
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
    /// Ids by name.
    zones: OnceCell<BTreeMap<String, String>>,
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

/// A name as projects write it. Cloudflare gives an international one in Unicode, however
/// it was given.
fn canonical(name: &str) -> String {
    let name = name.trim_end_matches('.');
    url::Host::parse(name).map_or_else(|_| name.to_lowercase(), |host| host.to_string())
}

#[derive(Deserialize)]
struct Record {
    id: String,
    name: String,
    #[serde(rename = "type")]
    kind: String,
    content: String,
    ttl: u32,
    #[serde(default)]
    proxied: bool,
    comment: Option<String>,
}

impl Record {
    fn owners(&self) -> impl Iterator<Item = &str> {
        let list = self
            .comment
            .as_deref()
            .and_then(|comment| comment.strip_prefix(OWNERS));
        list.into_iter().flat_map(str::split_whitespace)
    }

    fn value(&self) -> String {
        self.content
            .parse::<IpAddr>()
            .map_or_else(|_| canonical(&self.content), |address| address.to_string())
    }
}

impl Account {
    async fn zones(&self) -> Result<&BTreeMap<String, String>> {
        let list = || async { self.api.list("zones", &[]).await.map(ids_by_name) };
        self.zones.get_or_try_init(list).await
    }

    async fn records_path(&self, zone: &str) -> Result<String> {
        let id = self.zones().await?.get(zone).ok_or_else(|| {
            Error::new(format!(
                "the Cloudflare token does not see the zone {zone}; give it access to that zone"
            ))
        })?;
        Ok(format!("zones/{id}/dns_records"))
    }

    /// The records of a set. If any has an owner, those without one are left out, so that
    /// a record that was added by hand is left alone.
    async fn records(&self, key: &Key) -> Result<Vec<Record>> {
        let filter = [
            ("type", key.kind.as_str()),
            ("name.exact", key.name.as_str()),
        ];
        let mut records: Vec<Record> = self
            .api
            .list(&self.records_path(&key.namespace).await?, &filter)
            .await?;
        // An API that ignored the filter must not get the rest of the zone deleted.
        records.retain(|record| record.kind == key.kind && canonical(&record.name) == key.name);
        let marked = |record: &Record| record.owners().next().is_some();
        if records.iter().any(marked) {
            records.retain(marked);
        }
        Ok(records)
    }

    async fn write(
        &self,
        key: &Key,
        before: Option<&Stored>,
        after: Option<&Stored>,
    ) -> Result<()> {
        let records = self.records(key).await?;
        let now = stored(&records)?;
        if same(now.as_ref(), after) {
            return Ok(());
        }
        if !same(now.as_ref(), before) {
            return Err(Error::new(
                "Cloudflare has other records than when they were read; apply again",
            ));
        }
        let path = format!("{}/batch", self.records_path(&key.namespace).await?);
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
        } else {
            Err(error)
        }
    }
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
    let comment = format!(
        "{OWNERS} {}",
        after
            .map(|after| after.owners.join(" "))
            .unwrap_or_default()
    );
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
