//! Connects outputs to inputs.

use super::{Expander, frame::Frame, members::Member, signature::Signature};
use crate::{
    Closeness,
    project::{
        Diagnostic, Edge, EdgeSort,
        expr::{Expr, Field, Term},
        hole::{Deferred, Hole, Output},
        read::{Input, Wire, Wiring},
        suggest,
    },
};

/// Outputs that an input accepts, and how well the worst of them fits.
type Accepted = (Closeness, Vec<Output>);

impl Expander<'_> {
    /// A map of all the member's inputs, in which an input that is not wired is null or
    /// an empty list.
    pub(super) fn inputs(
        &mut self,
        member: &Member<'_>,
        members: &[Member<'_>],
        frame: &Frame,
    ) -> Expr {
        let declaration = member.declaration;
        let Some(signature) = member.signature.as_deref() else {
            declaration
                .inputs
                .iter()
                .for_each(|wiring| self.unused(wiring, member, members, frame));
            return Expr::unknown(&declaration.span);
        };
        let names = signature.inputs.iter().map(|input| input.name.as_str());
        // A misspelt input is not reported again as a missing one.
        let mut meant = Vec::new();
        for wiring in declaration
            .inputs
            .iter()
            .filter(|wiring| signature.input(&wiring.input).is_none())
        {
            let message = format!("`{}` has no input `{}`", signature.id, wiring.input);
            let problem = suggest::unknown(message, &wiring.input, names.clone());
            self.problems
                .report(problem.at(&wiring.span).about(["inputs", &wiring.input]));
            self.unused(wiring, member, members, frame);
            meant.extend(suggest::nearest(&wiring.input, names.clone()));
        }
        let field = |input: &Input| {
            let default = member
                .defaults
                .iter()
                .find(|default| *default.input == *input.name);
            let wiring = declaration
                .wiring(&input.name)
                .map(|wiring| (wiring, EdgeSort::Input));
            let wiring = wiring.or(default.map(|default| (*default, EdgeSort::Default)));
            let span = wiring.map_or(&declaration.span, |(wiring, _)| &wiring.span);
            let outputs = match wiring {
                Some((wiring, sort)) => self.wiring(wiring, sort, input, member, members, frame),
                None => Some(Vec::new()).filter(|_| !meant.contains(&input.name.as_str())),
            };
            let value = outputs.map_or(Ok(Term::Unknown), |outputs| {
                gather(outputs, input, member, signature)
            });
            let term = value.unwrap_or_else(|problem| {
                self.problems
                    .report(problem.at(span).about(["inputs", &input.name]));
                Term::Unknown
            });
            Field::new(&input.name, Expr::new(span, term))
        };
        Expr::map(&declaration.span, signature.inputs.iter().map(field))
    }

    /// Checks and outlines the wires of an input that does not exist.
    fn unused(
        &mut self,
        wiring: &Wiring,
        member: &Member<'_>,
        members: &[Member<'_>],
        frame: &Frame,
    ) {
        for wire in &wiring.wires {
            self.reference(&wire.reference, &wire.span, frame);
            for source in frame.members(&wire.reference.root) {
                let output = wire.reference.first_field();
                let input = Some(&*wiring.input);
                self.edge(
                    EdgeSort::Input,
                    (&members[source], output),
                    (member, input),
                    frame,
                );
            }
        }
    }

    /// The outputs that are wired to an input, each with its wire; `None` after an error.
    fn wiring(
        &mut self,
        wiring: &Wiring,
        sort: EdgeSort,
        input: &Input,
        member: &Member<'_>,
        members: &[Member<'_>],
        frame: &Frame,
    ) -> Option<Vec<Expr>> {
        let mut wired = Vec::new();
        let mut sound = !wiring.flawed;
        for wire @ Wire { reference, span } in &wiring.wires {
            let sources: Vec<_> =
                if reference.is_reserved() || frame.name(&reference.root).is_none() {
                    vec![(None, self.reference(reference, span, frame))]
                } else {
                    let part = |source| {
                        (
                            Some(source),
                            self.member_part(source, reference, span, frame),
                        )
                    };
                    frame.members(&reference.root).map(part).collect()
                };
            for (source, value) in sources {
                let mut output = reference.first_field();
                let accepted = match &value.term {
                    Term::Map(outputs) if reference.steps.is_empty() => {
                        self.pick(outputs, input, wire).map(|picked| {
                            output = picked.as_ref().map(|(name, _)| *name);
                            picked.map(|(_, outputs)| outputs)
                        })
                    }
                    _ if is_unknown(&value) => Ok(None),
                    _ => match self.accept(&value, input) {
                        Some((_, outputs)) => Ok(Some(outputs)),
                        None => Err(self.wrong_type(&value, input, wire)),
                    },
                };
                if let Some(source) = source {
                    self.edge(
                        sort,
                        (&members[source], output),
                        (member, Some(&input.name)),
                        frame,
                    );
                }
                let outputs = accepted.unwrap_or_else(|problem| {
                    self.problems
                        .report(problem.at(span).about(["inputs", &input.name]));
                    None
                });
                sound &= outputs.is_some();
                let hole = |output| {
                    Expr::new(
                        span,
                        Hole::new(Deferred::Output(Output {
                            wired: true,
                            ..output
                        }))
                        .term(),
                    )
                };
                wired.extend(outputs.into_iter().flatten().map(hole));
            }
        }
        sound.then_some(wired)
    }

    /// The one output of an instance that fits an input best; none if a broken one might.
    fn pick<'o>(
        &self,
        outputs: &'o [Field],
        input: &Input,
        wire: &Wire,
    ) -> Result<Option<(&'o str, Vec<Output>)>, Diagnostic> {
        let accepted = outputs.iter().filter_map(|output| {
            let (closeness, entities) = self.accept(&output.value, input)?;
            Some((closeness, (&*output.key.text, entities)))
        });
        let (empty, filled): (Vec<_>, Vec<_>) =
            accepted.partition(|(_, (_, entities))| entities.is_empty());
        let mut fitting = Closeness::best(filled);
        let instance = &wire.reference.root;
        let entity = input.entity.as_deref().unwrap_or("value");
        if fitting.len() > 1 {
            let paths: Vec<_> = fitting
                .iter()
                .map(|(name, _)| format!("{instance}.{name}"))
                .collect();
            let problem = Diagnostic::new(format!(
                "`{instance}` has several outputs that are a `{entity}`"
            ));
            return Err(problem.help(format!(
                "choose {}",
                suggest::list(paths.iter().map(String::as_str), "or")
            )));
        }
        if fitting.is_empty() && outputs.iter().any(|output| is_unknown(&output.value)) {
            return Ok(None);
        }
        // An output of a composite's child that is left out has no type, and could be the
        // one meant.
        let namesake = || {
            empty
                .into_iter()
                .map(|(_, output)| output)
                .find(|(name, _)| *name == input.name)
        };
        fitting.pop().or_else(namesake).map(Some).ok_or_else(|| {
            let message = format!(
                "the input `{}` takes a `{entity}`, and `{instance}` outputs none",
                input.name
            );
            let described = outputs
                .iter()
                .map(|output| format!("`{}` is {}", output.key.text, self.sort_of(&output.value)));
            let described = described.collect::<Vec<_>>().join(", ");
            Diagnostic::new(message).help(if described.is_empty() {
                "it has no outputs; for order alone, use `dependsOn`".to_owned()
            } else {
                format!("its output {described}{}", self.sources_of(entity))
            })
        })
    }

    /// The end of a help text, with the types that output `entity`.
    fn sources_of(&self, entity: &str) -> String {
        let sources = self.registry.components().filter(|component| {
            component
                .outputs()
                .iter()
                .any(|port| port.entity.as_ref().is_some_and(|it| it.id == entity))
        });
        match suggest::list(sources.map(|component| component.meta.id), "or") {
            types if types.is_empty() => types,
            types => format!("; wire an instance of {types} instead"),
        }
    }

    /// The entities in `value`, with lists flattened, if the input takes them all.
    fn accept(&self, value: &Expr, input: &Input) -> Option<Accepted> {
        match &value.term {
            _ if value.is_null() => Some((Closeness::Exact, Vec::new())),
            Term::Hole(hole) if let Deferred::Output(output) = &hole.deferred => {
                let untyped = || Some((Closeness::Exact, output.clone()));
                let (closeness, output) = input
                    .entity
                    .as_ref()
                    .map_or_else(untyped, |id| output.accepted_as(id, &self.shapes))?;
                Some((closeness, vec![output]))
            }
            Term::List(items) => {
                items
                    .iter()
                    .try_fold((Closeness::Exact, Vec::new()), |(worst, mut all), item| {
                        let (closeness, outputs) = self.accept(item, input)?;
                        all.extend(outputs);
                        Some((worst.max(closeness), all))
                    })
            }
            _ => None,
        }
    }

    fn wrong_type(&self, value: &Expr, input: &Input, wire: &Wire) -> Diagnostic {
        let entity = input.entity.as_deref().unwrap_or("unit's output");
        let sort = self.sort_of(value);
        Diagnostic::new(format!(
            "the input `{}` takes a `{entity}`, but `{}` is {sort}",
            input.name, wire.reference
        ))
    }

    fn sort_of(&self, value: &Expr) -> String {
        match &value.term {
            Term::Hole(hole) if let Deferred::Output(output) = &hole.deferred => {
                output.describe(&self.shapes)
            }
            Term::Hole(_) => "text".to_owned(),
            _ => value.describe().to_owned(),
        }
    }

    /// Outlines that a member, at an input, needs another, at an output.
    pub(super) fn edge(
        &mut self,
        sort: EdgeSort,
        (from, output): (&Member<'_>, Option<&str>),
        (to, input): (&Member<'_>, Option<&str>),
        frame: &Frame,
    ) {
        let from = frame.full_name(&from.name);
        let to = frame.full_name(&to.name);
        self.edges.insert(Edge {
            from,
            output: output.map(str::to_owned),
            to,
            input: input.map(str::to_owned),
            sort,
        });
    }
}

fn is_unknown(value: &Expr) -> bool {
    match &value.term {
        Term::List(items) => items.iter().any(is_unknown),
        term => matches!(term, Term::Unknown),
    }
}

/// The value of an input, from the holes that are wired to it.
fn gather(
    wired: Vec<Expr>,
    input: &Input,
    member: &Member<'_>,
    signature: &Signature,
) -> Result<Term, Diagnostic> {
    let name = &input.name;
    let reshape = |expr: &Expr| match &expr.term {
        Term::Hole(hole) if input.multiple => Hole {
            spread: true,
            ..Hole::clone(hole)
        }
        .term(),
        Term::Hole(hole) if let Deferred::Output(output) = &hole.deferred => Hole {
            required: input.required,
            ..Hole::new(Deferred::Output(output.clone().single()))
        }
        .term(),
        other => other.clone(),
    };
    match wired.as_slice() {
        [] if input.required => {
            let entity = input.entity.as_deref().unwrap_or("value");
            let help = if member
                .skipped
                .iter()
                .any(|default| *default.input == **name)
            {
                format!(
                    "the default's source depends on this instance, so wire another: `inputs: {{{name}: INSTANCE}}`"
                )
            } else if member.declaration.wiring(name).is_some()
                || member
                    .defaults
                    .iter()
                    .any(|default| *default.input == **name)
            {
                "what is wired to it is null, empty, or left out by its `when`".to_owned()
            } else {
                format!(
                    "add `inputs: {{{name}: INSTANCE}}` here, or `defaults: {{{name}: INSTANCE}}` for all instances"
                )
            };
            Err(Diagnostic::new(format!(
                "`{}` needs the input `{name}`, a `{entity}`",
                signature.id
            ))
            .help(help))
        }
        all if input.multiple => Ok(Term::List(
            all.iter().map(|expr| expr.with(reshape(expr))).collect(),
        )),
        [] => Ok(Term::Scalar(crate::yaml::Scalar::missing())),
        [only] => Ok(reshape(only)),
        all => Err(Diagnostic::new(format!(
            "the input `{name}` takes one entity, but {} are wired to it",
            all.len()
        ))),
    }
}
