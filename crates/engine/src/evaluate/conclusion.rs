//! From a unit's last call to what its instance wants and gives.

use std::sync::Arc;

use lodestate_model::{
    Evaluation, Exchange, HookPhase, Mode, Object, SecretScope, Surface, names, offers, unknown,
};
use serde_json::{Value, json};

use super::{
    awaited::Awaiting,
    evaluated::{Decoy, Evaluated, Release, StoredPart, Wanted},
    evaluator::Evaluator,
    ignored,
    prepare::{Pending, Preparing},
    public, unknowns,
    view::View,
};
use crate::{error::Result, provenance::Provenance, state::Outputs};

pub(super) struct Conclusion<'a> {
    pub(super) evaluator: &'a Evaluator,
    pub(super) exchange: &'a Exchange,
    pub(super) index: usize,
    pub(super) args: &'a Value,
    pub(super) view: View<'a>,
    /// What the unit declares and outputs with decoys for its short secrets.
    pub(super) decoy: Option<(Evaluation, Value)>,
    /// What it declares with other placeholders, if that had to be found out.
    pub(super) contrast: Vec<Object>,
}

impl Conclusion<'_> {
    /// `share` puts the instance's objects where others can use them too.
    pub(super) fn conclude(
        self,
        evaluation: Evaluation,
        mut outputs: Value,
        share: impl FnOnce(Vec<Wanted>) -> Vec<Arc<Wanted>>,
    ) -> Result<Evaluated> {
        let Self {
            evaluator,
            exchange,
            index,
            args,
            view,
            mut decoy,
            contrast,
        } = self;
        let instance = &evaluator.instances[index];
        let access = evaluator.sources.targets.access;
        public::check(&evaluation, decoy.as_ref().map(|(it, _)| it), view.given)?;
        let (unknowns, pending) = unknowns::find(access, &evaluation, &view, &outputs, &contrast);
        let shows_placeholders = unknowns.read_back || !matches!(pending, Pending::None);
        let secrets = view.secrets();
        let certain = view.certain();
        let provenance = |contrast| Provenance {
            secrets: &secrets,
            contrast: Option::map(contrast, |value| (value, &certain)),
        };
        let Evaluation {
            objects,
            provided,
            mut surface,
            mut warnings,
            ..
        } = evaluation;

        let preparing = Preparing {
            evaluator,
            exchange,
            instance,
            secrets: &SecretScope::default(),
            pending: &pending,
            decoys: None,
        };
        let decoy_objects = decoy
            .as_mut()
            .and_then(|(it, _)| preparing.prepare(std::mem::take(&mut it.objects)).ok());
        let preparing = Preparing {
            secrets: &secrets,
            decoys: decoy_objects.as_deref().map(|objects| (objects, &certain)),
            ..preparing
        };
        let mut wanted = preparing.prepare(objects)?;
        warnings.extend(ignored::warnings(instance, &wanted));
        let awaiting = Awaiting {
            evaluator,
            exchange,
            index,
            provided: &provided,
        };
        awaiting.attach(&mut wanted)?;
        let wanted = share(wanted).into_iter();
        let (hooks, wanted): (Vec<_>, Vec<_>) = wanted.partition(|it| it.object.hook.is_some());
        let (migrations, hooks): (_, Vec<_>) = hooks.into_iter().partition(|it| {
            it.object
                .hook
                .iter()
                .any(|hook| hook.phases == [HookPhase::BeforeRollout])
        });
        let (reads, objects) = wanted
            .into_iter()
            .partition(|it| it.object.mode == Mode::Read);
        let decoy_objects = decoy_objects.filter(|_| !access.clusters().reachable);

        let renders = || view.renders.iter().map(|(_, rendering)| rendering);
        let release = match renders().next() {
            Some(first) => Some(Release {
                name: first.key.name.clone(),
                upgrade: first.upgrade,
            }),
            None if hooks.is_empty() => None,
            None => Some(Release {
                name: instance.original.clone(),
                upgrade: false,
            }),
        };
        let mut values = std::mem::take(&mut *view.remembered.lock());
        values.extend(renders().map(|rendering| rendering.key.clone()));

        let decoy_texts = decoy.as_ref().map(|(it, _)| texts_of(&it.surface));
        mask(
            &mut surface,
            provenance(decoy_texts.as_ref()),
            shows_placeholders,
        )?;
        let mut decoy_outputs = decoy.map(|(_, outputs)| outputs);
        let mut kept = keep(evaluator, index, &outputs);
        let decoy_kept = decoy_outputs.as_ref().map(|it| keep(evaluator, index, it));
        let mut secrets_in_outputs = SecretScope::default();
        provenance(decoy_kept.as_ref()).each_part(&mut kept, &mut |_, part, secrets| {
            secrets_in_outputs.receive(secrets, part);
        });
        let mut stored = None;
        if access.clusters().reachable {
            if shows_placeholders {
                unknown::mark(&mut outputs);
                decoy_outputs.iter_mut().for_each(unknown::mark);
            }
            // What this user may read of another project is no reason to write state.
            for outputs in decoy_outputs.iter_mut().chain([&mut outputs]) {
                if instance.component == offers::READER {
                    *outputs = offers::untagged(outputs[offers::PUBLIC].take());
                }
            }
            let describes_connection = instance.connects || instance.cluster_output.is_some();
            stored = Some(StoredPart {
                outputs: Outputs::new(outputs, provenance(decoy_outputs.as_ref()))?,
                args_digest: describes_connection.then(|| args_digest(args, &secrets)),
            });
        }
        let decoy = decoy_kept.map(|outputs| Decoy {
            certain,
            outputs,
            objects: decoy_objects.unwrap_or_default(),
        });
        Ok(Evaluated {
            objects,
            reads,
            hooks,
            migrations,
            release,
            outputs: kept,
            stored,
            values: values.into_iter().collect(),
            secrets,
            secrets_in_outputs,
            decoy: decoy.map(Box::new),
            lost_passwords: renders()
                .flat_map(|it| it.risks.lost_passwords.clone())
                .collect(),
            looks_up: renders().any(|rendering| rendering.looks_up),
            empty_files: view.empty_files.into_inner().into_iter().collect(),
            followed: view.followed.into_inner().into_values().collect(),
            observed: view.observed,
            provided,
            surface,
            warnings,
            unknowns,
        })
    }
}

/// The outputs that stay in memory.
fn keep(evaluator: &Evaluator, index: usize, outputs: &Value) -> Value {
    match (&evaluator.kept_outputs, outputs) {
        _ if evaluator.instances[index].component == offers::READER => outputs.clone(),
        (Some(kept), Value::Object(all)) => kept[index]
            .iter()
            .filter_map(|name| Some((name.clone(), all.get(name)?.clone())))
            .collect(),
        _ => outputs.clone(),
    }
}

fn texts_of(surface: &Surface) -> Value {
    json!([surface.urls, surface.notes])
}

/// Makes the URLs and notes fit to be stored in the open.
fn mask(surface: &mut Surface, provenance: Provenance<'_>, has_placeholders: bool) -> Result<()> {
    let mut texts = texts_of(surface);
    provenance.mask(&mut texts);
    if has_placeholders {
        unknown::mark(&mut texts);
    }
    (surface.urls, surface.notes) = serde_json::from_value(texts)?;
    Ok(())
}

fn args_digest(args: &Value, secrets: &SecretScope) -> String {
    let mut args = args.clone();
    secrets.omit(&mut args);
    // These differ from one user to the next.
    if let Some(args) = args.as_object_mut() {
        args.retain(|name, _| !matches!(name.as_str(), "kubeconfig" | "context" | "ssh"));
    }
    names::digest(&args)
}
