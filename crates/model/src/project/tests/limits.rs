use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(line).collect()
}

/// On a test thread's small stack, which recursion along the graph would overflow.
#[test]
fn a_long_chain_loads_and_a_long_cycle_is_one_error() {
    let chain = lines(10_000, |n| {
        format!(
            "\n  i{n}: {{type: test.patch.v1, inputs: {{k8sCluster: i{}}}}}",
            n + 1
        )
    });
    let project = sound(load_one(&with_cluster(&format!(
        "{chain}\n  i10001: {{type: test.patch.v1}}"
    ))));
    assert_eq!(project.instances.last().unwrap().name, "i1");
    let circle = load_one(&with_cluster(&chain.replace("i10001", "i1")));
    assert!(
        matches!(messages(&circle)[..], [only] if only.contains("i10 -> … -> i9992") && only.ends_with("i1"))
    );
}

#[test]
fn thousands_of_errors_are_cut_short() {
    let broken = lines(2000, |n| {
        format!("\n  i{n}: {{type: test.patch.v1, dependsOn: x{n}}}")
    });
    let loaded = load_one(&with_cluster(&broken));
    assert_eq!(
        messages(&loaded)[100..],
        ["only 100 errors are shown; there are more"]
    );
}

#[test]
fn references_cannot_blow_a_project_up() {
    let refused = |value: &dyn Fn(String) -> String, count| {
        let vars = lines(count, |n| {
            format!("\n  v{n}: {}", value(format!("${{{{ vars.v{} }}}}", n - 1)))
        });
        messages(&load_one(&format!("name: a\nvars:\n  v0: x{vars}"))).concat()
    };
    assert!(
        refused(
            &|inner| format!("[{}]", format!("'{inner}',").repeat(9)),
            30
        )
        .contains("more than 500000 values")
    );
    assert!(refused(&|inner| inner.repeat(9), 30).contains("more than 500000 values"));
    assert!(refused(&|inner| format!("['{inner}']"), 150).contains("deeper than 100 levels"));
    assert!(messages(&load_one(&"#".repeat(17 << 20)))[0].contains("limit of 16 MiB"));
}

#[test]
fn composites_cannot_blow_a_project_up() {
    let items = lines(2000, |n| format!("n{n},"));
    let level = |n| {
        format!(
            "---\ntype: level{n}\ninstances: {{a: {{type: level{}, forEach: [{items}]}}}}\n",
            n - 1
        )
    };
    let library = format!("type: level0\n{}", lines(5, level));
    let main = "name: a\ncomponents: lib.yaml\ninstances: {top: {type: level5}}";
    let loaded = load_with(
        &[("lodestate.yaml", main), ("lib.yaml", &library)],
        None,
        &[],
    );
    assert_eq!(
        messages(&loaded),
        ["the project has more than 50000 instances"]
    );
}

const SAMPLE: &str = r#"name: shop
components: [lib.yaml]
vars: {a: [x, z], b: "${{ vars.a[0] }}"}
secrets: {s: {generate: hex, length: 9}}
defaults: {k8sCluster: c}
instances:
  c: &c {type: k8s.existing-cluster.v1, args: {kubeconfig: é}}
  w: {type: test.app.v1, forEach: "${{ vars.a }}", when: true, renamedFrom: v, timeout: 1s}
  x: {type: my, inputs: {e: [w, c.apiEndpoints]}, dependsOn: [w-x], args: {n: "${{ w-x.service.port }}"}}
---
type: my
args: {n: {type: integer, default: 1}}
inputs: {e: {entity: network.l4-endpoint.v1, multiple: true}, k8sCluster: {entity: k8s.cluster.v1}}
instances:
  y: {type: test.app.v1, inputs: {k8sCluster: inputs.k8sCluster}, args: {values: ["${{ inputs.e }}", "${{ args.n }}${{ secrets.s }}"]}}
outputs: {service: y}"#;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// Swaps words of a project for one another, which mostly leaves it valid YAML.
    #[test]
    fn a_scrambled_project_either_loads_or_says_why_not(swaps in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 0..3)) {
        let is_word = |character: char| character.is_alphanumeric() || ".-".contains(character);
        let mut words: Vec<_> = SAMPLE.split_inclusive(|character| !is_word(character)).map(|piece| {
            piece.split_at(piece.trim_end_matches(|character| !is_word(character)).len())
        }).collect();
        let filled: Vec<_> = (0..words.len()).filter(|at| !words[*at].0.is_empty()).collect();
        for (to, from) in &swaps {
            words[*to.get(&filled)].0 = words[*from.get(&filled)].0;
        }
        let text: String = words.into_iter().flat_map(|(word, rest)| [word, rest]).collect();
        let (main, library) = text.split_once("\n---\n").unwrap_or((&text, ""));
        let loaded = load_with(&[("lodestate.yaml", main), ("lib.yaml", library)], None, &[]);
        let shown = loaded.diagnostics.to_string();
        let enabled = loaded.outline.instances.iter().filter(|it| it.enabled && !it.composite);
        prop_assert!(!swaps.is_empty() || shown.is_empty(), "{shown}");
        if shown.is_empty() {
            prop_assert_eq!(loaded.project.as_ref().unwrap().instances.len(), enabled.count());
        }
        if let Some(project) = &loaded.project {
            for name in names(project) {
                prop_assert!(try_call(project, name).map_or_else(|problems| !problems.is_empty(), |call| call.args.is_object()));
            }
        }
    }
}
