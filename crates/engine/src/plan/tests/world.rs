//! A cluster in memory, a state, and a short way to say what a project wants.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{FutureExt, future::BoxFuture};
use lodestate_model::{Key, Mode, Object, SecretScope, SecretText, Target};
use serde_json::{Value, json};

use crate::{
    code::Code,
    error::Result,
    evaluate::{Desired, Evaluated, Instance, Instances, StoredPart, Wanted},
    kube::{ApiError, Discovery, Resource, Selection, fields::MANAGER},
    options::Permits,
    owner::Owner,
    plan::{
        Context, ObservedFacts, Operation, Plan, Recovered, Scope,
        observed::{DryRun, Observed, ObservedCluster, Read, Reply},
        records, recovery,
    },
    provenance::Provenance,
    provider::Stored,
    report::Action,
    state::{Outputs, Section, State, StateChange, StoredValue, ValueKey},
    targets::Capabilities,
};

const CLUSTER: &str = "cluster-id";
pub(super) const NAMESPACE: &str = "shop";

pub(super) fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if kind != "Namespace" {
        object["metadata"]["namespace"] = NAMESPACE.into();
    }
    json_patch(&mut object, &fields);
    object
}

pub(super) fn map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

pub(super) fn pvc(name: &str) -> Value {
    object("v1", "PersistentVolumeClaim", name, json!({}))
}

pub(super) fn database(name: &str) -> Value {
    object("example.test/v1", "Database", name, json!({}))
}

pub(super) fn namespace() -> Value {
    object("v1", "Namespace", NAMESPACE, json!({}))
}

pub(super) fn key(object: &Value) -> Key {
    Key::of(CLUSTER, object)
}

fn json_patch(into: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields
            .iter()
            .for_each(|(name, field)| json_patch(&mut into[name], field)),
        None => *into = patch.clone(),
    }
}

/// One instance of a project.
#[derive(Clone, Debug, Default)]
pub(super) struct Want {
    pub(super) name: String,
    pub(super) objects: Vec<Value>,
    /// The keys that it keeps in state, by name.
    pub(super) keys: Vec<String>,
    pub(super) protect: bool,
    pub(super) provisional: bool,
    pub(super) outputs: Value,
}

pub(super) fn want(name: &str, objects: &[Value]) -> Want {
    Want {
        name: name.to_owned(),
        objects: objects.to_vec(),
        ..Want::default()
    }
}

pub(super) fn with_key(name: &str) -> Want {
    Want {
        keys: vec![name.to_owned()],
        ..want(name, &[])
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Cluster {
    pub(super) objects: BTreeMap<Key, Value>,
    /// The kinds that may not be listed.
    pub(super) unlisted: BTreeSet<&'static str>,
    uids: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) state: State,
    pub(super) permits: Permits,
    /// Whether no lock file knows the state.
    pub(super) unpinned: bool,
}

impl World {
    /// A cluster in which someone else has made the namespace.
    pub(super) fn new() -> Self {
        let mut world = Self::default();
        world.cluster.create(namespace());
        world
    }

    /// The same, once these instances have been applied.
    pub(super) fn with(wants: &[Want]) -> Self {
        let mut world = Self::new();
        world.apply(wants);
        world
    }

    pub(super) fn plan(&self, wants: &[Want]) -> Plan {
        self.plan_in(wants, false).1
    }

    pub(super) fn plan_destroy(&self, wants: &[Want]) -> Plan {
        self.plan_in(wants, true).1
    }

    fn plan_in(&self, wants: &[Want], destroy: bool) -> (Arc<Context>, Plan) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let mut context = self.context(wants, destroy);
        let desired = self.context(wants, false).desired;
        if let Some((state, recovered)) = runtime
            .block_on(recovery::rebuild(&context, &desired))
            .unwrap()
        {
            context.state = Arc::new(state);
            context.recovered = recovered;
        }
        let context = Arc::new(context);
        let instances = &context.desired.instances;
        let scope =
            Scope::new(instances, &context.state, &[], &Permits::default(), destroy).unwrap();
        let planning = crate::plan::plan(&context, scope, self.unpinned.then_some(&*desired));
        let (plan, failures) = runtime.block_on(planning).unwrap();
        assert_eq!(failures, []);
        (context, plan)
    }

    pub(super) fn context(&self, wants: &[Want], destroy: bool) -> Context {
        let target = Target::new(Target::KUBERNETES, CLUSTER, "test", SecretText::new(""));
        let value_key = |name: &String| ValueKey::new(Section::Shared, name);
        let describe = |want: &Want| {
            let mut instance = Instance {
                name: want.name.clone(),
                original: want.name.clone(),
                ..Instance::default()
            };
            instance.settings.protect = want.protect;
            instance
        };
        let evaluate = |want: &Want| {
            let own = |body: &Value| {
                Wanted::new(&want.name, Object::new(&target, Mode::Own, body.clone()))
            };
            let provenance = Provenance {
                secrets: &SecretScope::default(),
                contrast: None,
            };
            let outputs = Outputs::new(want.outputs.clone(), provenance).unwrap();
            let mut evaluated = Evaluated {
                objects: want.objects.iter().map(own).map(Arc::new).collect(),
                values: want.keys.iter().map(value_key).collect(),
                stored: Some(StoredPart {
                    outputs,
                    args_digest: None,
                }),
                ..Evaluated::default()
            };
            evaluated.unknowns.provisional = want.provisional;
            Some(Arc::new(evaluated))
        };
        let instances = Instances::new(wants.iter().map(describe).collect(), Vec::new());
        let (mut desired, clashes) =
            Desired::gather(Arc::new(instances), wants.iter().map(evaluate).collect());
        assert_eq!(clashes, []);
        desired.targets.insert(CLUSTER.to_owned(), target.clone());
        for key in wants.iter().flat_map(|want| &want.keys).map(value_key) {
            // Each state would get another one.
            let new = || Arc::new(json!(format!("key {}", self.state.inventory.serial)));
            let value = self
                .state
                .values
                .get(&key)
                .map_or_else(new, |stored| stored.value.clone());
            desired.values.insert(key, StoredValue::new(value, false));
        }
        Context {
            desired: Arc::new(if destroy {
                desired.into_nothing()
            } else {
                desired
            }),
            state: Arc::new(self.state.clone()),
            state_namespace: Resource::namespaces().key(CLUSTER, "", "lodestate"),
            observed: Arc::new(self.cluster.clone()),
            owner: Arc::new(Owner::new("test", "lodestate", None)),
            permits: self.permits.clone(),
            lineage: "lineage".to_owned(),
            recovered: Recovered::default(),
            is_preview: false,
            rollback: None,
            sites: Vec::new(),
        }
    }

    pub(super) fn apply(&mut self, wants: &[Want]) -> Plan {
        self.carry_out(wants, false)
    }

    pub(super) fn destroy(&mut self, wants: &[Want]) -> Plan {
        self.carry_out(wants, true)
    }

    /// Plans, and does exactly what the plan says, unless it is refused.
    fn carry_out(&mut self, wants: &[Want], destroy: bool) -> Plan {
        let (context, plan) = self.plan_in(wants, destroy);
        if !plan.refusals.is_empty() || !plan.has_changes() {
            return plan;
        }
        self.state = State::clone(&context.state);
        let Self { cluster, state, .. } = self;
        for (entry_id, decision) in &plan.objects {
            let body = context.owner.marked(decision.wanted.body());
            match decision.action {
                Some(Action::Create | Action::Replace) => {
                    cluster.delete(&entry_id.key);
                    cluster.create(body);
                }
                Some(_) => drop(cluster.objects.insert(
                    entry_id.key.clone(),
                    cluster.applied(&entry_id.key, body).unwrap(),
                )),
                None => {}
            }
            let live = cluster.objects.get_mut(&entry_id.key).unwrap();
            live["metadata"]["managedFields"] = json!([{"manager": MANAGER}]);
            let facts = ObservedFacts::of(&decision.wanted, live);
            let old = state.inventory.entries.get(entry_id);
            let entry =
                records::entry(&context.desired, &plan.scope, &decision.wanted, &facts, old);
            state.apply(StateChange::Entry(entry_id.clone(), Some(entry)));
        }
        for (entry_id, removal) in &plan.removals {
            if removal.action == Some(Action::Delete) {
                cluster.delete(&entry_id.key);
            }
            let mut kept =
                Some(removal.entry.clone()).filter(|_| removal.action == Some(Action::Keep));
            kept.iter_mut()
                .for_each(|entry| entry.kept.clone_from(&removal.note));
            state.apply(StateChange::Entry(entry_id.clone(), kept));
        }
        let instances = &context.desired.instances;
        for (index, evaluated) in context.desired.results() {
            let record = records::instance(instances, index, evaluated);
            state.apply(StateChange::Instance(
                instances[index].name.clone(),
                Some(record),
            ));
        }
        let values = plan.values.values().map(|value| value.change());
        for change in records::wind_up(&state.inventory, instances, &plan.scope)
            .into_iter()
            .chain(values)
        {
            state.apply(change);
        }
        state.inventory.serial += 1;
        plan
    }

    /// The stored value of this name, retired or not.
    pub(super) fn stored(&self, name: &str) -> Option<Value> {
        Some(Value::clone(
            &self
                .state
                .values
                .get(&ValueKey::new(Section::Shared, name))?
                .value,
        ))
    }
}

impl Cluster {
    /// Returns its uid.
    pub(super) fn create(&mut self, mut object: Value) -> Value {
        self.uids += 1;
        let uid = json!(format!("uid-{}", self.uids));
        object["metadata"]["uid"] = uid.clone();
        self.objects.insert(key(&object), object);
        uid
    }

    /// Has a controller make `object` for `owner`.
    pub(super) fn create_for(&mut self, owner: &Value, mut object: Value) {
        let live = &self.objects[&key(owner)];
        let api_version = &live["apiVersion"];
        let kind = &live["kind"];
        let metadata = &live["metadata"];
        object["metadata"]["ownerReferences"] = json!([{"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"]}]);
        self.create(object);
    }

    pub(super) fn edit(&mut self, object: &Value, patch: Value) {
        self.objects
            .get_mut(&key(object))
            .into_iter()
            .for_each(|live| json_patch(live, &patch));
    }

    /// Deletes an object with what it owns, and a namespace with what is in it.
    pub(super) fn delete(&mut self, key: &Key) {
        let Some(gone) = self.objects.remove(key) else {
            return;
        };
        self.objects.retain(|other, object| {
            let is_inside = key.kind == "Namespace" && other.namespace == key.name;
            !is_inside && object["metadata"]["ownerReferences"][0]["uid"] != gone["metadata"]["uid"]
        });
    }

    /// `body` takes the place of everything but other people's metadata. A ConfigMap can
    /// be immutable.
    fn applied(&self, key: &Key, mut body: Value) -> Result<Value, ApiError> {
        let Some(live) = self.objects.get(key) else {
            return Ok(body);
        };
        if live["immutable"] == true && live["data"] != body["data"] {
            let causes = vec![(
                "data".to_owned(),
                "Forbidden: field is immutable".to_owned(),
            )];
            return Err(ApiError {
                causes,
                ..refusal(422)
            });
        }
        let mut metadata = live["metadata"].clone();
        json_patch(&mut metadata, &body["metadata"]);
        body["metadata"] = metadata;
        Ok(body)
    }
}

fn refusal(code: u16) -> ApiError {
    ApiError {
        code,
        message: format!("HTTP {code}"),
        causes: Vec::new(),
        retryable: false,
    }
}

impl Observed for Cluster {
    fn capabilities(&self, _: &Target) -> Capabilities {
        Capabilities {
            reachable: true,
            has_nodes: true,
            disposable: false,
        }
    }

    fn cluster<'a>(&'a self, _: &'a Target) -> BoxFuture<'a, Result<Box<dyn ObservedCluster>>> {
        async { Ok(Box::new(self.clone()) as Box<dyn ObservedCluster>) }.boxed()
    }

    fn external<'a>(&'a self, _: &'a Target, _: &'a Key) -> BoxFuture<'a, Result<Option<Stored>>> {
        async { Ok(None) }.boxed()
    }
}

impl ObservedCluster for Cluster {
    fn discovery(&self) -> Arc<Discovery> {
        let kinds = [
            ("v1", "ConfigMap"),
            ("v1", "PersistentVolumeClaim"),
            ("apps/v1", "StatefulSet"),
            ("batch/v1", "Job"),
            ("example.test/v1", "Database"),
        ];
        let namespaced = kinds
            .into_iter()
            .map(|(api_version, kind)| Resource::builtin(api_version, kind));
        Arc::new(Discovery::serving(
            namespaced.chain([Resource::namespaces()]).collect(),
        ))
    }

    fn has_derived_credentials(&self) -> bool {
        false
    }

    fn get<'a>(&'a self, _: &'a Resource, key: &'a Key, _: Read) -> Reply<'a, Option<Arc<Value>>> {
        async { Ok(self.objects.get(key).cloned().map(Arc::new)) }.boxed()
    }

    fn list<'a>(&'a self, resource: &'a Resource, _: &'a Selection) -> Reply<'a, Vec<Value>> {
        let of_kind = self
            .objects
            .iter()
            .filter(|(key, _)| key.kind == resource.kind);
        let listed = of_kind.map(|(_, object)| object.clone()).collect();
        let is_forbidden = self.unlisted.contains(resource.kind.as_str());
        async move {
            if is_forbidden {
                Err(refusal(403))
            } else {
                Ok(listed)
            }
        }
        .boxed()
    }

    fn dry_run<'a>(&'a self, _: &'a Resource, key: &'a Key, write: DryRun<'a>) -> Reply<'a, Value> {
        let answer = match write {
            DryRun::Apply(body, _) => self.applied(key, body),
            DryRun::Create(_) => Err(refusal(409)),
            DryRun::Edit(_, edited) => Ok(edited.clone()),
        };
        async { answer }.boxed()
    }

    fn schemas<'a>(
        &'a self,
        _: &'a Resource,
    ) -> futures::future::BoxFuture<'a, Option<Arc<Value>>> {
        async { None }.boxed()
    }
}

/// A line for each operation that is more than bookkeeping, such as `Create ConfigMap shop/web`.
pub(super) fn lines(plan: &Plan) -> Vec<String> {
    let line = |operation: Operation<'_>| match operation {
        Operation::Write(it) => format!("{:?} {}", it.action.unwrap(), it.wanted.key()),
        Operation::Remove(it) => format!("{:?} {}", it.action.unwrap(), it.entry_id.key),
        Operation::Value(it) => format!("{:?} {}", it.action, it.key),
        Operation::Record(it) => format!("Record {}", it.note),
        Operation::Hook(it) => format!("Run {}", it.wanted.key()),
        Operation::Takeover(it) => format!("Retire {}", it.key),
        Operation::Step(step) => format!("Step {}", step.node),
        Operation::Repin => "Repin".to_owned(),
    };
    plan.operations()
        .filter(|operation| !operation.is_bookkeeping())
        .map(line)
        .collect()
}

pub(super) fn refusals(plan: &Plan) -> Vec<Code> {
    plan.refusals.iter().map(|refusal| refusal.code()).collect()
}
