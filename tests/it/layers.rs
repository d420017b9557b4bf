//! The engine's modules keep to their layers, and none import each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use syn::{
    UseTree,
    visit::{self, Visit},
};

/// From the bottom up, as `docs/architecture.md` has them.
const LAYERS: [&[&str]; 9] = [
    &["kube", "ssh"],
    &["kinds", "dns"],
    &["state", "inputs", "targets", "diagnose"],
    &["helm", "kubeadm", "kustomize"],
    &["evaluate"],
    &["plan"],
    &["apply", "monitor"],
    &["operate"],
    &["session"],
];

type Module = Vec<String>;

/// The paths that one file names outside its tests, as written.
#[derive(Default)]
struct Paths {
    used: Vec<Module>,
    /// Those of `pub use`, by which a folder offers what its files define.
    offered: Vec<Module>,
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_private = matches!(item.vis, syn::Visibility::Inherited);
        flatten(
            &item.tree,
            Vec::new(),
            if is_private {
                &mut self.used
            } else {
                &mut self.offered
            },
        );
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(
            path.segments
                .iter()
                .map(|segment| segment.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }
}

fn flatten(tree: &UseTree, mut prefix: Module, paths: &mut Vec<Module>) {
    match tree {
        UseTree::Path(path) => {
            prefix.push(path.ident.to_string());
            flatten(&path.tree, prefix, paths);
        }
        UseTree::Group(group) => group
            .items
            .iter()
            .for_each(|item| flatten(item, prefix.clone(), paths)),
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            prefix.push(ident.to_string());
            paths.push(prefix);
        }
        UseTree::Glob(_) => paths.push(prefix),
    }
}

fn read(folder: &Path, module: &Module, files: &mut BTreeMap<Module, Paths>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let mut module = module.clone();
        match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "snapshots" => continue,
            "mod" | "lib" => {}
            name => module.push(name.to_owned()),
        }
        if path.is_dir() {
            read(&path, &module, files);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let file = syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap();
            files.entry(module).or_default().visit_file(&file);
        }
    }
}

/// The file that defines what `path` names in the file `from`; none if it is another crate's.
fn resolve(files: &BTreeMap<Module, Paths>, from: &Module, path: &[String]) -> Option<Module> {
    let mut at = from.clone();
    for (index, step) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(step)].concat();
        match step.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if files.contains_key(&child) => at = child,
            _ if index == 0 => return None,
            _ => {
                let offered = files[&at]
                    .offered
                    .iter()
                    .find(|offered| offered.last() == Some(step));
                return offered.map_or(Some(at.clone()), |offered| resolve(files, &at, offered));
            }
        }
    }
    Some(at)
}

#[test]
fn imports_lead_downwards_and_never_in_a_circle() {
    let mut files = BTreeMap::new();
    read(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/engine/src"),
        &Vec::new(),
        &mut files,
    );
    let mut imports = BTreeSet::new();
    for (from, paths) in &files {
        for to in paths
            .used
            .iter()
            .filter_map(|path| resolve(&files, from, path))
        {
            let layer = |module: &Module| {
                LAYERS
                    .iter()
                    .position(|it| module.first().is_some_and(|top| it.contains(&top.as_str())))
            };
            if let (Some(own), Some(other)) = (layer(from), layer(&to)) {
                assert!(from[0] == to[0] || other < own, "{from:?} imports {to:?}");
            }
            imports.insert((from.join("/"), to.join("/")));
            // Where their paths part, one folder or file imports its sibling.
            if let Some(depth) = from.iter().zip(&to).position(|(one, other)| one != other) {
                imports.insert((
                    from[..=depth].join("/") + "/*",
                    to[..=depth].join("/") + "/*",
                ));
            }
        }
    }
    let graph = DiGraphMap::<_, ()>::from_edges(
        imports
            .iter()
            .map(|(from, to)| (from.as_str(), to.as_str())),
    );
    assert!(
        graph.contains_edge("apply/*", "plan/*")
            && graph.contains_edge("plan/context", "state/snapshot")
    );
    let circles = Vec::from_iter(
        tarjan_scc(&graph)
            .into_iter()
            .filter(|modules| modules.len() > 1),
    );
    assert!(circles.is_empty(), "{circles:#?}");
}
