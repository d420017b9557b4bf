//! Units that are written with no crate of ours but `lodestate`.

use std::sync::Arc;

use lodestate::{
    Context, Expiry, Meta, NoInputs, Rehearsal, Result, SecretText, Unit,
    chart::{Chart, Manifest, Release, Render},
    library::{ChartArgs, Cluster, registry},
    question::{List, Listed},
};
use lodestate_engine::{Disk, Options, Session};
use lodestate_model::project::{LoadOptions, load};
use lodestate_testkit::scratch;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

struct Agent;

#[derive(Deserialize, JsonSchema)]
struct Inputs {
    cluster: Cluster,
}

impl Unit for Agent {
    const META: Meta = Meta::new(
        "acme.agent.v1",
        "Agent",
        "A chart that is told how many nodes there are.",
    );
    type Args = Value;
    type Inputs = Inputs;
    type Outputs = Value;

    fn run(cx: &mut Context<'_>, _: Value, Inputs { cluster }: Inputs) -> Result<Value> {
        let nodes = match cx.ask(&List::new(&cluster.target(), "v1", "Node", None))? {
            Listed::Items(nodes) => nodes.len(),
            _ => 0,
        };
        let mut chart = ChartArgs::new(Chart::remote(
            "https://charts.example.test",
            "agent",
            "1.0.0",
        ));
        chart.set_values(json!({"nodes": nodes}));
        chart
            .render(cx, Some(&cluster), "agents")?
            .declare(cx, &cluster)?;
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
    let agent = rehearsal
        .run("agent", "acme.agent.v1", json!({}), inputs)
        .unwrap();
    assert_eq!(agent.manifest("ConfigMap", "agent")["data"]["nodes"], "2");
    assert_eq!(agent.surface.expiries[0].what, "licence");
}

struct Fragile;

impl Unit for Fragile {
    const META: Meta = Meta::new("acme.fragile.v1", "Fragile", "It panics.");
    type Args = Value;
    type Inputs = NoInputs;
    type Outputs = Value;

    fn run(cx: &mut Context<'_>, _: Value, _: NoInputs) -> Result<Value> {
        panic!("{} is broken", cx.instance())
    }
}

#[tokio::test]
async fn a_unit_that_panics_fails_its_instance_whether_it_runs_alone_or_beside_others() {
    for names in [&["one"][..], &["one", "two"]] {
        let instances: String = names
            .iter()
            .map(|name| format!("  {name}: {{type: acme.fragile.v1}}\n"))
            .collect();
        let file = scratch("fragile").join("lodestate.yaml");
        std::fs::write(&file, format!("name: shop\ninstances:\n{instances}")).unwrap();
        let mut registry = registry();
        registry.add::<Fragile>();
        let project = load(&file, &LoadOptions::default(), Arc::new(registry), &Disk)
            .into_result()
            .unwrap();
        let session = Session::new(Arc::new(project), None, Options::default(), Arc::new(drop));
        let error = session.validate().await.unwrap_err().to_string();
        for name in names {
            assert!(
                error.contains(&format!("its component crashed: {name} is broken")),
                "{error}"
            );
        }
    }
}

struct Banner;

#[derive(Deserialize, JsonSchema)]
struct BannerArgs {
    path: lodestate::FilePath,
}

impl Unit for Banner {
    const META: Meta = Meta::new("acme.banner.v1", "Banner", "Reads files.");
    type Args = BannerArgs;
    type Inputs = NoInputs;
    type Outputs = Value;

    fn run(cx: &mut Context<'_>, args: BannerArgs, _: NoInputs) -> Result<Value> {
        let files: Vec<lodestate::File> = cx.read_files(&args.path)?;
        let names = Vec::from_iter(files.iter().map(|it| &it.name));
        let first = lodestate::FilePath(format!("{}/{}", args.path.0, names[0]));
        Ok(json!({"names": names, "first": cx.read_file(&first)?}))
    }
}

#[test]
fn a_unit_reads_files_and_its_test_gives_them() {
    let mut registry = registry();
    registry.add::<Banner>();
    let mut rehearsal = Rehearsal::new(registry);
    rehearsal
        .file("/art/a", [0, 255])
        .file("/art/b/c", "c")
        .file("/artless", "");
    let mut run = |path| rehearsal.run("it", "acme.banner.v1", json!({"path": path}), json!({}));
    assert_eq!(
        run("/art").unwrap().outputs,
        json!({"names": ["a", "b/c"], "first": [0, 255]})
    );
    assert!(run("/none").is_err_and(|it| it.to_string().contains("/none does not exist")));
}
