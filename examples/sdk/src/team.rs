//! A unit, and the entity that it outputs.

use lodestate::{
    Context, Error, Meta, Result, Unit, entity,
    library::{Cluster, Kind, Slot},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A team, as other components see it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity("acme.team.v1", "#4caf50"))]
pub(crate) struct Team {
    /// Its name, and that of its namespace.
    pub(crate) name: String,
    /// Where to reach it.
    pub(crate) contact: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The team's email address.
    contact: String,
    /// How many pods it may run. The default is 20.
    pods: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// Where the team works.
    k8s_cluster: Cluster,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The team.
    team: Team,
}

pub(crate) struct TeamUnit;

impl Unit for TeamUnit {
    const META: Meta = Meta::new("acme.team.v1", "Team", "A team's namespace, with a quota.")
        .shown("Acme", "users");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        if !args.contact.contains('@') {
            return Err(Error::new("this is not an email address").at("contact"));
        }
        let cluster = &inputs.k8s_cluster;
        let name = cx.name();
        Slot::new(cluster, Kind::new("v1", "Namespace"), None, &name).declare(
            cx,
            json!({"metadata": {"annotations": {"acme.example/contact": args.contact}}}),
        )?;
        Slot::new(
            cluster,
            Kind::new("v1", "ResourceQuota"),
            Some(&name),
            "team",
        )
        .declare(
            cx,
            json!({"spec": {"hard": {"pods": args.pods.unwrap_or(20)}}}),
        )?;
        Ok(Outputs {
            team: Team {
                name,
                contact: args.contact,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use lodestate::{Rehearsal, Rehearsed};

    use super::*;

    fn rehearse(args: serde_json::Value) -> Result<Rehearsed> {
        let mut registry = lodestate::library::registry();
        registry.add::<TeamUnit>();
        let inputs =
            json!({"k8sCluster": Cluster::new("id", "test", lodestate::SecretText::new(""))});
        Rehearsal::new(registry).run("payments", "acme.team.v1", args, inputs)
    }

    #[test]
    fn a_team_gets_a_namespace_and_a_quota() {
        insta::assert_snapshot!(
            rehearse(json!({"contact": "pay@acme.example"}))
                .unwrap()
                .yaml()
        );
    }

    #[test]
    fn a_bad_contact_is_blamed_on_its_line() {
        assert_eq!(
            rehearse(json!({"contact": "payments"})).unwrap_err().path(),
            ["contact"]
        );
    }
}
