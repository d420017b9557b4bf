//! Dynamic updates (RFC 2136) signed with TSIG, as BIND, Knot and PowerDNS take them.
//!
//! The owners of `A shop.example.com` are TXT records at `_lodestate-a.shop.example.com`,
//! since a CNAME tolerates nothing beside it. Records and marks change in one update,
//! which the server carries out only if both are still as they were read.

mod server;

use futures::future::BoxFuture;
use hickory_proto::{
    op::{Message, OpCode, Query, ResponseCode, UpdateMessage},
    rr::{
        DNSClass, Name, RData, Record, RecordType,
        rdata::{CNAME, TXT},
    },
};
use lodestate_model::{Key, Target};

use self::server::Server;
use crate::{
    dns::record_set::{RecordSet, same},
    error::{Error, Result},
    provider::{Provider, Stored},
};

const OWNER: &str = "lodestate-owner=";
const MARK_TTL: u32 = 300;

pub(super) struct Rfc2136;

impl Provider for Rfc2136 {
    fn read<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Stored>>> {
        Box::pin(async move { Location::new(target, key)?.read().await })
    }

    fn write<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
        before: Option<&'a Stored>,
        after: Option<&'a Stored>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { Location::new(target, key)?.write(&[], before, after).await })
    }

    fn replace<'a>(
        &'a self,
        target: &'a Target,
        old: &'a [(Key, Stored)],
        key: &'a Key,
        new: &'a Stored,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let located = old
                .iter()
                .map(|(key, before)| Ok((Location::new(target, key)?, before)));
            let rivals = located.collect::<Result<Vec<_>>>()?;
            Location::new(target, key)?
                .write(&rivals, None, Some(new))
                .await
        })
    }
}

/// Where one record set and its marks are.
struct Location {
    server: Server,
    zone: Name,
    name: Name,
    mark: Name,
    kind: RecordType,
}

impl Location {
    fn new(target: &Target, key: &Key) -> Result<Self> {
        let kind = match key.kind.as_str() {
            "A" => RecordType::A,
            "AAAA" => RecordType::AAAA,
            "CNAME" => RecordType::CNAME,
            other => return Err(Error::new(format!("{other} records are not supported"))),
        };
        let label = format!("_lodestate-{}", key.kind.to_lowercase());
        let mark = match key.name.strip_prefix("*.") {
            Some(parent) => format!("{label}-wildcard.{parent}"),
            None => format!("{label}.{}", key.name),
        };
        Ok(Self {
            zone: absolute(&key.namespace)?,
            name: absolute(&key.name)?,
            mark: absolute(&mark)?,
            kind,
            server: Server::of(target)?,
        })
    }

    async fn read(&self) -> Result<Option<Stored>> {
        let (mut records, marks) = futures::try_join!(
            self.query(&self.name, self.kind),
            self.query(&self.mark, RecordType::TXT)
        )?;
        if !records.is_empty() && self.comes_from_wildcard().await? {
            records.clear();
        }
        let owner = |mark: &Record| Some(mark.data.to_string().strip_prefix(OWNER)?.to_owned());
        let owners: Vec<_> = marks.iter().filter_map(owner).collect();
        if records.is_empty() && owners.is_empty() {
            return Ok(None);
        }
        let text = |record: &Record| match &record.data {
            RData::CNAME(target) => target.to_ascii().trim_end_matches('.').to_lowercase(),
            address => address.to_string(),
        };
        let ttl = records.first().map_or(0, |record| record.ttl);
        RecordSet {
            values: records.iter().map(text).collect(),
            ttl,
            proxied: None,
        }
        .owned_by(owners)
        .map(Some)
    }

    async fn query(&self, name: &Name, kind: RecordType) -> Result<Vec<Record>> {
        let mut message = Message::query();
        message.metadata.recursion_desired = false;
        message.add_query(Query::query(name.clone(), kind));
        let mut reply = self.server.exchange(message).await?;
        if !reply.authoritative
            || !matches!(
                reply.response_code,
                ResponseCode::NoError | ResponseCode::NXDomain
            )
        {
            let code = reply.response_code;
            return Err(self.server.error(format!(
                "is not the authority for {name} ({code}); name the zone's primary server in `server`"
            )));
        }
        reply
            .answers
            .retain(|record| record.name == *name && record.record_type() == kind);
        Ok(reply.answers)
    }

    /// A wildcard's answers look like the name's own. Only the prerequisite of an update
    /// tells them apart, so if the parent has a wildcard, this sends an update that only
    /// requires the name to exist.
    async fn comes_from_wildcard(&self) -> Result<bool> {
        if self.name == self.zone {
            return Ok(false);
        }
        let wildcard = self
            .name
            .base_name()
            .prepend_label("*")
            .map_err(Error::new)?;
        if self.query(&wildcard, self.kind).await?.is_empty() {
            return Ok(false);
        }
        let mut probe = self.update();
        probe.add_pre_requisite(whole_set(&self.name, self.kind, DNSClass::ANY));
        Ok(self.server.exchange(probe).await?.response_code == ResponseCode::NXRRSet)
    }

    /// The same update deletes the `rivals`.
    async fn write(
        &self,
        rivals: &[(Self, &Stored)],
        before: Option<&Stored>,
        after: Option<&Stored>,
    ) -> Result<()> {
        let mut update = self.update();
        for (rival, before) in rivals {
            rival.add_change(&mut update, Some(before), None)?;
        }
        self.add_change(&mut update, before, after)?;
        let is_new = RecordSet::of(before)?.values.is_empty() && after.is_some();
        // A server silently drops a record that cannot stand beside those that are there.
        for kind in self.conflicting(rivals).into_iter().filter(|_| is_new) {
            update.add_pre_requisite(whole_set(&self.name, kind, DNSClass::NONE));
        }
        match self.server.exchange(update).await?.response_code {
            ResponseCode::NoError => Ok(()),
            ResponseCode::NXRRSet | ResponseCode::YXRRSet | ResponseCode::YXDomain => {
                self.explain_failed_prerequisite(before, after).await
            }
            code => Err(self.server.error(format!("rejected the update ({code})"))),
        }
    }

    /// The types that its name must not have, once the `rivals` have gone. Prerequisites are
    /// about the name as it was, so then they can only list the usual types.
    fn conflicting(&self, rivals: &[(Self, &Stored)]) -> Vec<RecordType> {
        use RecordType::{A, AAAA, ANY, CAA, CNAME, HTTPS, MX, NS, SRV, TXT};
        let mut kinds = match self.kind {
            CNAME if rivals.is_empty() => vec![ANY],
            CNAME => vec![A, AAAA, CAA, HTTPS, MX, NS, SRV, TXT],
            _ => vec![CNAME],
        };
        kinds.retain(|kind| rivals.iter().all(|(rival, _)| rival.kind != *kind));
        kinds
    }

    fn add_change(
        &self,
        update: &mut Message,
        before: Option<&Stored>,
        after: Option<&Stored>,
    ) -> Result<()> {
        let old = RecordSet::of(before)?;
        let new = RecordSet::of(after)?;
        update.add_pre_requisites(self.records(&old.values, 0)?);
        update.add_pre_requisites(self.marks(before, 0)?);
        if old.values.is_empty() {
            update.add_pre_requisite(whole_set(&self.name, self.kind, DNSClass::NONE));
        }
        update.add_update(whole_set(&self.name, self.kind, DNSClass::ANY));
        update.add_update(whole_set(&self.mark, RecordType::TXT, DNSClass::ANY));
        update.add_updates(self.records(&new.values, new.ttl)?);
        update.add_updates(self.marks(after, MARK_TTL)?);
        Ok(())
    }

    async fn explain_failed_prerequisite(
        &self,
        before: Option<&Stored>,
        after: Option<&Stored>,
    ) -> Result<()> {
        let now = self.read().await?;
        if same(now.as_ref(), after) {
            // The update was sent again after its first reply was lost.
            Ok(())
        } else if same(now.as_ref(), before) && RecordSet::of(before)?.values.is_empty() {
            Err(self.server.error(format!(
                "has other records at {}, and a CNAME must be alone under its name; remove them first",
                self.name
            )))
        } else {
            Err(self
                .server
                .error("has other records than when they were read; apply again"))
        }
    }

    fn update(&self) -> Message {
        let mut message = Message::query();
        message.metadata.op_code = OpCode::Update;
        message.metadata.recursion_desired = false;
        message.add_zone(Query::query(self.zone.clone(), RecordType::SOA));
        message
    }

    fn records(&self, values: &[String], ttl: u32) -> Result<Vec<Record>> {
        let record = |value: &String| {
            let data = match self.kind {
                RecordType::CNAME => RData::CNAME(CNAME(absolute(value)?)),
                kind => RData::try_from_str(kind, value).map_err(Error::new)?,
            };
            Ok(Record::from_rdata(self.name.clone(), ttl, data))
        };
        values.iter().map(record).collect()
    }

    fn marks(&self, stored: Option<&Stored>, ttl: u32) -> Result<Vec<Record>> {
        let mark = |owner| {
            let text = TXT::try_new([format!("{OWNER}{owner}").into_bytes()].into_iter())
                .map_err(Error::new)?;
            Ok(Record::from_rdata(self.mark.clone(), ttl, RData::TXT(text)))
        };
        stored
            .iter()
            .flat_map(|stored| &stored.owners)
            .map(mark)
            .collect()
    }
}

/// Stands for all records of a type. As a prerequisite, class ANY means "exists" and NONE
/// "does not exist"; as an update, ANY means "delete".
fn whole_set(name: &Name, kind: RecordType, class: DNSClass) -> Record {
    let mut record = Record::update0(name.clone(), 0, kind);
    record.dns_class = class;
    record
}

fn absolute(name: &str) -> Result<Name> {
    Name::from_ascii(format!("{name}."))
        .map_err(|error| Error::new(format!("`{name}` is no DNS name: {error}")))
}
