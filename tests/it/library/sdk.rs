//! A unit that is written and tested with no crate of ours but `lodestate`.

use lodestate::{
    Context, Expiry, Meta, Rehearsal, Result, SecretText, Unit,
    chart::{Chart, Manifest, Release, Render},
    library::{ChartArgs, Cluster, registry},
    question::{List, Listed},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

struct Agent;

#[derive(Deserialize, JsonSchema)]
struct Inputs {
    cluster: Cluster,
}

impl Unit for Agent {
    const META: Meta = Meta::new("acme.agent.v1", "Agent", "A chart that is told how many nodes there are.");
    type Args = Value;
    type Inputs = Inputs;
    type Outputs = Value;

    fn run(cx: &mut Context<'_>, _: Value, Inputs { cluster }: Inputs) -> Result<Value> {
        let nodes = match cx.ask(&List::new(&cluster.target(), "v1", "Node", None))? {
            Listed::Items(nodes) => nodes.len(),
            _ => 0,
        };
        let mut chart = ChartArgs::new(Chart::remote("https://charts.example.test", "agent", "1.0.0"));
        chart.set_values(json!({"nodes": nodes}));
        chart.render(cx, Some(&cluster), "agents")?.declare(cx, &cluster)?;
        let licence = Expiry::new("licence", cx.now());
        cx.surface().expiries.push(licence);
        Ok(json!({}))
    }
}

#[test]
fn a_unit_of_ones_own_lists_objects_and_installs_a_chart() {
    let mut registry = registry();
    registry.add::<Agent>();
    let mut rehearsal = Rehearsal::new(registry);
    for name in ["one", "two"] {
        rehearsal.live(json!({"kind": "Node", "metadata": {"name": name}}));
    }
    rehearsal.answer_with::<Render>(|question| {
        let data = json!({"nodes": question["values"]["nodes"].to_string()});
        let body =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "agent"}, "data": data});
        let mut release = Release::default();
        release.manifests.push(Manifest::new("agent/templates/config.yaml", body));
        json!(release)
    });
    let inputs = json!({"cluster": Cluster::new("id", "test", SecretText::new(""))});
    let agent = rehearsal.run("agent", "acme.agent.v1", json!({}), inputs).unwrap();
    assert_eq!(agent.manifest("ConfigMap", "agent")["data"]["nodes"], "2");
    assert_eq!(agent.surface.expiries[0].what, "licence");
}
