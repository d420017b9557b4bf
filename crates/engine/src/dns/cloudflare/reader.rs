//! Reading records. Cloudflare allows a user 1,200 requests in five minutes, so when many
//! names are asked for at once, one listing of their zone answers them all.

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use lodestate_model::Key;
use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};

use super::api::Api;
use crate::error::Result;

/// Starts the comment that lists a record's owners.
pub(super) const OWNERS: &str = "lodestate:";
/// How long a read waits for others.
const GATHER: Duration = Duration::from_millis(30);
/// From so many reads on, the zone is listed.
const MANY: usize = 6;
const PAGE_SIZE: u64 = 1000;

#[derive(Clone, Deserialize)]
pub(super) struct Record {
    pub(super) id: String,
    name: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
    content: String,
    pub(super) ttl: u32,
    #[serde(default)]
    pub(super) proxied: bool,
    comment: Option<String>,
}

impl Record {
    pub(super) fn owners(&self) -> impl Iterator<Item = &str> {
        let list = self
            .comment
            .as_deref()
            .and_then(|comment| comment.strip_prefix(OWNERS));
        list.into_iter().flat_map(str::split_whitespace)
    }

    pub(super) fn value(&self) -> String {
        self.content
            .parse::<IpAddr>()
            .map_or_else(|_| canonical(&self.content), |address| address.to_string())
    }
}

/// A name as projects write it. Cloudflare gives an international one in Unicode, however
/// it was given.
pub(super) fn canonical(name: &str) -> String {
    let name = name.trim_end_matches('.');
    url::Host::parse(name).map_or_else(|_| name.to_lowercase(), |host| host.to_string())
}

/// The reads of one zone.
pub(super) struct Reader {
    /// The path of its records.
    pub(super) path: String,
    waiting: AtomicUsize,
    /// The last listing, and when that began.
    listing: Mutex<Option<(Instant, Arc<Vec<Record>>)>>,
}

impl Reader {
    pub(super) fn new(zone_id: &str) -> Self {
        Self {
            path: format!("zones/{zone_id}/dns_records"),
            waiting: AtomicUsize::new(0),
            listing: Mutex::default(),
        }
    }

    /// The records of a set, no older than this call. If any has an owner, those without
    /// one are left out, so that a record that was added by hand is left alone.
    pub(super) async fn records(&self, api: &Api, key: &Key) -> Result<Vec<Record>> {
        let all = match self.shared_listing(api).await? {
            Some(all) => all,
            None => {
                let filter = [("type", key.kind.as_str()), ("name.exact", &key.name)];
                Arc::new(api.list(&self.path, &filter, PAGE_SIZE).await?)
            }
        };
        let own = all
            .iter()
            .filter(|it| it.kind == key.kind && canonical(&it.name) == key.name);
        let mut records: Vec<_> = own.cloned().collect();
        let marked = |record: &Record| record.owners().next().is_some();
        if records.iter().any(marked) {
            records.retain(marked);
        }
        Ok(records)
    }

    async fn shared_listing(&self, api: &Api) -> Result<Option<Arc<Vec<Record>>>> {
        let asked = Instant::now();
        self.waiting.fetch_add(1, Ordering::SeqCst);
        tokio::time::sleep(GATHER).await;
        let mut listing = self.listing.lock().await;
        let are_many = self.waiting.fetch_sub(1, Ordering::SeqCst) >= MANY;
        listing.take_if(|(began, _)| *began < asked);
        if listing.is_none() && are_many {
            let began = Instant::now();
            *listing = Some((began, Arc::new(api.list(&self.path, &[], PAGE_SIZE).await?)));
        }
        Ok(listing.as_ref().map(|(_, records)| records.clone()))
    }
}
