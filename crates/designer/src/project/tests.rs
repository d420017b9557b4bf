use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::*;

const SHOP: &str = r#"# The shop.
name: shop
include: [more.yaml]
defaults: {k8sCluster: cluster}
instances:
  # Ours.
  cluster:
    type: k8s.existing-cluster.v1
  api:   # the backend
    type: k8s.apps.workload.v1
    args:
      container: {image: api, port: 8080}
"#;

const MORE: &str = r#"instances:
  web:
    type: k8s.apps.workload.v1
    dependsOn: [api]
    args:
      container:
        image: api # not a reference
        environment: {API: "http://${{api.service.host}}:${{ api.service.port }}", HELP: '$${{ api.x }}'}
"#;

struct Bench {
    folder: TempDir,
    store: Store,
}

impl Bench {
    fn new(main: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("lodestate.yaml"), main).unwrap();
        fs::write(folder.path().join("more.yaml"), MORE).unwrap();
        let settings = Settings::new(
            folder.path().join("lodestate.yaml"),
            lodestate_library::registry().into(),
        );
        Self {
            store: Store::open(settings),
            folder,
        }
    }

    fn edit(&mut self, edit: Value) -> Result<Arc<Value>> {
        let revision = self.store.snapshots.borrow().revision;
        self.store
            .edit(revision, serde_json::from_value(edit).unwrap())
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    fn set(&mut self, place: Value, value: Value) -> Arc<Value> {
        self.edit(json!({"op": "set", "place": place, "value": value}))
            .unwrap()
    }

    fn undo(&mut self) {
        self.edit(json!({"op": "undo"})).unwrap();
    }

    fn rename(&mut self, old: &str, new: &str) -> Arc<Value> {
        self.edit(json!({"op": "rename", "instance": old, "name": new}))
            .unwrap()
    }
}

#[test]
fn a_rename_follows_references_across_files_and_keeps_the_first_name() {
    let mut bench = Bench::new(SHOP);
    bench.rename("api", "backend");
    assert_eq!(bench.rename("backend", "orders")["diagnostics"], json!([]));
    assert_eq!(
        bench.read("lodestate.yaml"),
        SHOP.replace("  api: ", "  orders: ") + "    renamedFrom: api\n"
    );
    let followed = MORE
        .replace("[api]", "[orders]")
        .replace("api.service", "orders.service");
    assert_eq!(bench.read("more.yaml"), followed);

    bench.rename("orders", "api");
    assert_eq!(
        (bench.read("lodestate.yaml"), bench.read("more.yaml")),
        (SHOP.into(), MORE.into())
    );
    bench.rename("cluster", "no");
    assert!(
        bench
            .read("lodestate.yaml")
            .contains(r#"defaults: {k8sCluster: "no"}"#)
    );
    for name in ["web", "vars", "Web", ""] {
        assert!(
            bench
                .edit(json!({"op": "rename", "instance": "api", "name": name}))
                .is_err(),
            "{name}"
        );
    }
}

#[test]
fn an_instance_needs_no_former_name_until_it_is_deployed() {
    let mut bench = Bench::new(SHOP);
    bench
        .edit(json!({"op": "add", "name": "one", "type": "k8s.namespace.v1"}))
        .unwrap();
    bench.rename("one", "two");
    assert_eq!(
        bench.read("lodestate.yaml"),
        format!("{SHOP}  two:\n    type: k8s.namespace.v1\n")
    );
    bench.store.mark_deployed(&["two".into()]);
    bench.rename("two", "three");
    assert!(
        bench
            .read("lodestate.yaml")
            .ends_with("    renamedFrom: two\n")
    );
}

#[test]
fn only_fitting_ports_connect_and_a_disconnect_leaves_no_trace() {
    let mut bench = Bench::new(SHOP);
    let wire = |from, output, to, input| json!({"op": "connect", "from": from, "output": output, "to": to, "input": input});
    let misfit = bench
        .edit(wire("cluster", "endpoints", "api", "k8sCluster"))
        .unwrap_err();
    assert!(misfit.to_string().contains("does not fit"), "{misfit}");
    let cycle = bench
        .edit(wire("web", "namespace", "api", "namespace"))
        .unwrap_err();
    assert!(cycle.to_string().contains("cycle"), "{cycle}");

    let good = wire("cluster", "k8sCluster", "api", "k8sCluster");
    bench.edit(good.clone()).unwrap();
    assert_eq!(
        bench.read("lodestate.yaml"),
        SHOP.replace(
            "    args:",
            "    inputs:\n      k8sCluster: cluster\n    args:"
        )
    );
    bench
        .edit(json!({"op": "delete", "instances": [], "wires": [good]}))
        .unwrap();
    assert_eq!(bench.read("lodestate.yaml"), SHOP);
}

#[test]
fn a_wire_in_braces_is_renamed_disconnected_and_deleted_like_any_other() {
    let main = format!(
        "{SHOP}    inputs:\n      k8sCluster: ${{{{ cluster.k8sCluster }}}}\nstate: {{cluster: cluster}}\n"
    );
    let mut bench = Bench::new(&main);
    assert_eq!(bench.rename("cluster", "home")["diagnostics"], json!([]));
    assert!(
        bench
            .read("lodestate.yaml")
            .ends_with("${{ home.k8sCluster }}\nstate: {cluster: home}\n")
    );

    let wire = json!({"from": "home", "output": "k8sCluster", "to": "api", "input": "k8sCluster"});
    bench
        .edit(json!({"op": "delete", "instances": [], "wires": [wire]}))
        .unwrap();
    assert!(!bench.read("lodestate.yaml").contains("inputs"));
    bench.edit(json!({"op": "undo"})).unwrap();
    bench
        .edit(json!({"op": "delete", "instances": ["home"], "wires": []}))
        .unwrap();
    assert!(!bench.read("lodestate.yaml").contains("inputs"));
}

#[test]
fn undo_restores_every_file_but_never_over_another_programs_change() {
    let mut bench = Bench::new(SHOP);
    bench
        .edit(json!({"op": "move", "positions": {"api": {"x": 1, "y": 2}}}))
        .unwrap();
    assert_eq!(
        bench.read("lodestate.layout.json"),
        "{\n  \"api\": {\"x\": 1, \"y\": 2}\n}\n"
    );
    let view = bench
        .edit(json!({"op": "delete", "instances": ["api"], "wires": []}))
        .unwrap();
    assert_eq!(
        view["diagnostics"][0]["instance"], "web",
        "its references are left as errors"
    );
    assert_eq!(
        bench.read("more.yaml"),
        MORE.replace("    dependsOn: [api]\n", "")
    );

    let view = bench.edit(json!({"op": "undo"})).unwrap();
    assert_eq!(
        (bench.read("lodestate.yaml"), bench.read("more.yaml")),
        (SHOP.into(), MORE.into())
    );
    assert_eq!(view["positions"]["api"]["y"], 2);

    bench.edit(json!({"op": "redo"})).unwrap();
    fs::write(bench.folder.path().join("more.yaml"), "instances: {}\n").unwrap();
    bench.store.refresh();
    assert!(bench.edit(json!({"op": "undo"})).is_err());
    assert_eq!(bench.read("more.yaml"), "instances: {}\n");
    assert!(!bench.read("lodestate.yaml").contains("api:"));
}

#[test]
fn credentials_in_the_file_are_hidden_and_survive_an_edit_of_its_text() {
    let main = r#"name: shop
vars: {cf: hush-1, shared: &long hush-2-and-then-some}
instances:
  dns: {type: dns.rfc2136.v1, args: {tsig: {secret: "${{ vars.cf }}"}}}
  keys:
    type: k8s.secret.v1
    args:
      stringData:
        a: 'hush-3' # quoted
        b: *long
        c: |
          hush-4
          hush-5
"#;
    let mut bench = Bench::new(main);
    let shown = bench.store.refresh().shown(0).unwrap().text().to_owned();
    assert!(
        !shown.contains("hush") && shown.contains("${{ vars.cf }}"),
        "{shown}"
    );
    assert!(!bench.store.views.borrow().to_string().contains("hush"));

    let save =
        |text: String| json!({"op": "source", "place": {"path": []}, "was": shown, "text": text});
    assert!(bench.edit(save(shown.replace(") # quoted", ")x"))).is_err());
    bench.edit(save(shown.replace("shop", "store"))).unwrap();
    assert_eq!(bench.read("lodestate.yaml"), main.replace("shop", "store"));
    assert!(
        bench.edit(save(shown.replace("shop", "late"))).is_err(),
        "it starts from older text"
    );
}

#[test]
fn the_items_of_a_for_each_share_one_declaration() {
    let main = format!("{SHOP}  team:\n    type: k8s.namespace.v1\n    forEach: [a, b]\n");
    let mut bench = Bench::new(&main);
    let refusal = bench
        .edit(json!({"op": "delete", "instances": ["team-a"], "wires": []}))
        .unwrap_err();
    assert!(
        refusal.to_string().contains("`forEach` of `team`"),
        "{refusal}"
    );
    bench
        .edit(json!({"op": "set", "place": {"instance": "team-a", "path": ["protect"]}, "value": true}))
        .unwrap();
    assert_eq!(bench.read("lodestate.yaml"), main + "    protect: true\n");
}

#[test]
fn a_write_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let mut bench = Bench::new(SHOP);
    let link = bench.folder.path().join("lodestate.yaml");
    let real = bench.folder.path().join("real.yaml");
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    bench
        .edit(json!({"op": "set", "place": {"path": ["namespace"]}, "value": "team"}))
        .unwrap();
    assert!(link.is_symlink() && bench.read("real.yaml").contains("namespace: team\n"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn what_is_written_out_is_hidden_and_a_reference_to_a_secret_is_not() {
    let variables = "environment: {SESSION_SECRET: one1, jwtSecret: two2, pass: three3, PASSWORD2: eight8, DB_PASSWORD_PROD: nine9, URL: 'db://app:four4@host', \
        AUTH_TOKEN: 'Bearer ${{ secrets.db }}', OTHER: {secret: login, key: password}}, \
        env: [{name: DB_PASSWORD, value: five5}]";
    let main = SHOP.replace("port: 8080", variables)
        + "  keys: {type: k8s.secret.v1, forEach: {eu: {password: six6}}}\n"
        + "secrets: {db: {generate: password}}\n";
    let main = "x-word: &word seven7\n".to_owned()
        + &main.replace("pass: three3", "pass: three3, pin_token: *word");
    let bench = Bench::new(&main);
    let snapshot = bench.store.snapshots.borrow().clone();
    let shown = snapshot.shown(0).unwrap().text().to_owned();
    for hidden in [
        "one1", "two2", "three3", "four4", "five5", "six6", "eight8", "nine9", "seven7",
    ] {
        assert!(!shown.contains(hidden), "{shown}");
    }
    assert!(
        shown.contains("Bearer ${{ secrets.db }}")
            && shown.contains("{secret: login, key: password}")
    );
}

#[test]
fn a_former_name_is_kept_by_what_may_be_deployed_whatever_is_undone() {
    let mut bench = Bench::new(SHOP);
    let add = |name| json!({"op": "add", "name": name, "type": "k8s.namespace.v1"});
    bench.edit(add("one")).unwrap();
    bench.rename("one", "two");
    bench.undo();
    bench.rename("one", "three");
    assert!(!bench.read("lodestate.yaml").contains("renamedFrom"));

    bench
        .edit(json!({"op": "delete", "instances": ["api"], "wires": []}))
        .unwrap();
    bench.edit(add("api")).unwrap();
    bench.undo();
    bench.undo();
    bench.rename("api", "orders");
    assert!(bench.read("lodestate.yaml").contains("renamedFrom: api"));
}

#[test]
fn a_rename_follows_anchors_and_outputs_and_leaves_other_text() {
    let main = "name: shop
include: [more.yaml]
x-name: &name OLD
x-common: &common {type: k8s.namespace.v1, inputs: {k8sCluster: OLD.k8sCluster}}
x-note: cluster
defaults: {k8sCluster: *name}
instances:
  OLD: {type: k8s.existing-cluster.v1}
  api: {type: k8s.apps.workload.v1, args: {container: {image: cluster, port: 80}}}
  team: {<<: *common}
outputs: {addresses: OLD.endpoints, word: cluster-wide}
";
    let mut bench = Bench::new(&main.replace("OLD", "cluster"));
    assert_eq!(bench.rename("cluster", "home")["diagnostics"], json!([]));
    let renamed = main.replace("cluster.v1}", "cluster.v1, renamedFrom: cluster}");
    assert_eq!(bench.read("lodestate.yaml"), renamed.replace("OLD", "home"));

    let mut bench = Bench::new(
        &main
            .replace("OLD", "cluster")
            .replace("image: cluster", "image: *name"),
    );
    let refusal = bench.edit(json!({"op": "rename", "instance": "cluster", "name": "home"}));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("`x-name` cannot be changed alone")
    );
}

#[test]
fn quotes_stay_and_new_keys_go_to_their_usual_places() {
    let main = "name: shop\n\n# All of them.\ninstances:\n  \
        a: {type: k8s.config-map.v1, args: {data: {one: 'x', two: \"y\", id: 1234567890123456789, v: 1.0}}}\n";
    let mut bench = Bench::new(main);
    let data = |key| json!({"instance": "a", "path": ["args", "data", key]});
    bench.set(data("one"), "it's".into());
    bench.set(data("two"), "z".into());
    bench.set(json!({"instance": "a", "path": ["when"]}), true.into());
    let view = bench.set(json!({"path": ["vars", "size"]}), 2.into());
    let text = "db: {generate: hex} # ours";
    bench
        .edit(json!({"op": "source", "place": {"path": ["secrets"]}, "was": "", "text": text}))
        .unwrap();
    let expected = main
        .replace("'x', two: \"y\"", "'it''s', two: \"z\"")
        .replace("args:", "when: true, args:")
        .replace(
            "# All",
            "vars:\n  size: 2\n\nsecrets:\n  db: {generate: hex} # ours\n\n# All",
        );
    assert_eq!(bench.read("lodestate.yaml"), expected);
    let shown = &view["instances"][0]["written"]["args"]["data"];
    assert_eq!([&shown["id"], &shown["v"]], ["1234567890123456789", "1.0"]);
}

#[test]
fn a_json_project_stays_json() {
    let main = json!({"name": "shop", "instances": {"a": {"type": "k8s.namespace.v1"}}});
    for text in [format!("{main}"), format!("{main:#}\n")] {
        let mut bench = Bench::new(&text);
        bench
            .edit(json!({"op": "add", "name": "b", "type": "k8s.namespace.v1"}))
            .unwrap();
        bench.set(json!({"path": ["vars", "size"]}), "large".into());
        bench.rename("a", "c");
        let edited: Value = serde_json::from_str(&bench.read("lodestate.yaml")).unwrap();
        assert_eq!(
            Vec::from_iter(edited.as_object().unwrap().keys()),
            ["name", "vars", "instances"]
        );
        assert_eq!(edited["instances"]["c"]["renamedFrom"], "a");
    }
}

#[test]
fn what_is_wired_in_other_words_is_not_wired_twice() {
    let main = format!(
        "{SHOP}  ca: {{type: tls.local-ca.v1}}\n  edge: {{type: common.access-point.v1, inputs: {{tlsIssuers: [ca.tlsIssuer]}}}}\n"
    );
    let mut bench = Bench::new(&main);
    let wire = json!({"op": "connect", "from": "ca", "output": "tlsIssuer", "to": "edge", "input": "tlsIssuers"});
    bench.edit(wire).unwrap();
    assert_eq!(bench.read("lodestate.yaml"), main);
}

#[test]
fn an_environment_is_edited_in_its_own_file_and_outlives_its_last_value() {
    let mut bench = Bench::new(&format!(
        "{SHOP}vars: {{size: 1}}\ndefaultEnvironment: prod\n"
    ));
    let more = |prod| format!("{MORE}environments:\n  prod: {prod}\n");
    fs::write(
        bench.folder.path().join("more.yaml"),
        more("{vars: {size: 3}}"),
    )
    .unwrap();
    bench.store.refresh();
    let place = json!({"path": ["environments", "prod", "vars", "size"]});
    let view = bench.set(place.clone(), 4.into());
    assert_eq!(view["environment"], "prod");
    assert_eq!(view["settings"]["environments"]["prod"]["vars"]["size"], 4);
    assert_eq!(bench.read("more.yaml"), more("{vars: {size: 4}}"));
    bench.edit(json!({"op": "unset", "place": place})).unwrap();
    assert_eq!(bench.read("more.yaml"), more("{}"));
    bench.set(json!({"path": ["environments", "dev"]}), json!({}));
    let view = bench.set(json!({"path": ["defaultEnvironment"]}), "dev".into());
    assert_eq!(view["environment"], "prod");
    assert_eq!(bench.store.choose(None)["environment"], Value::Null);
}

#[test]
fn a_var_from_the_command_line_holds_only_for_its_environment() {
    let bench = Bench::new(&format!(
        "{SHOP}vars: {{tag: a}}\nenvironments: {{dev: {{}}, prod: {{}}}}\n"
    ));
    let mut settings = bench.store.snapshots.borrow().settings.clone();
    settings.load.environment = Some("dev".into());
    settings.load.vars = vec![("tag".into(), "trial".into())];
    let mut store = Store::open(settings);
    for (environment, count) in [("prod", 0), ("dev", 1)] {
        store.choose(Some(environment.into()));
        assert_eq!(store.refresh().settings.load.vars.len(), count);
    }
}

#[test]
fn many_instances_go_at_once_as_they_would_one_by_one() {
    let instance = |number: usize| {
        let wires = match number % 3 {
            0 => "    inputs: {k8sCluster: cluster}\n    dependsOn: [n1, api, n2]\n",
            1 => "    # Ours, für alle.\n    inputs:\n      k8sCluster: cluster\n",
            _ => "    dependsOn:\n      - cluster\n      - n1 # first\n\n",
        };
        format!("  # Number {number}.\n  n{number}:\n    type: k8s.namespace.v1\n{wires}")
    };
    let main = SHOP.to_owned() + &String::from_iter((1..20).map(instance));
    let names = ["cluster", "n1", "n2", "n3", "n7", "n19"];
    let delete = |names: &[&str]| json!({"op": "delete", "instances": names, "wires": []});
    let (mut at_once, mut in_turn) = (Bench::new(&main), Bench::new(&main));
    at_once.edit(delete(&names)).unwrap();
    for name in names {
        in_turn.edit(delete(&[name])).unwrap();
    }
    let left = at_once.read("lodestate.yaml");
    assert_eq!(left, in_turn.read("lodestate.yaml"));
    assert!(
        !left.contains("cluster") && !left.contains("Number 7") && !left.contains("# first"),
        "{left}"
    );
    assert_eq!(left.matches("dependsOn: [api]").count(), 5);
    assert_eq!(left.matches("# Number").count(), 14);
}

#[test]
fn a_credential_is_hidden_in_a_command_and_in_the_item_that_feeds_it() {
    let bench = Bench::new(&format!(
        "{SHOP}  job:\n    type: k8s.apps.workload.v1\n    forEach: {{eu: hush1}}\n    args: {{container: {{image: job, \
         command: [run, --token, hush2], environment: {{PASSWORD: '${{{{ each.value }}}}', STRIPE_KEY: sk_hush_a1b2c3d4e5}}}}}}\n"
    ));
    let view = bench.store.views.borrow().to_string();
    assert!(!view.contains("hush") && view.contains("--token"));
}
