//! What a composite sees, and the secrets that are its own.

use std::os::unix::fs::symlink;

use lodestate_testkit::{Project, tool};

use super::{Library, composite};
use crate::{
    manifests::HEAD,
    offline,
    scene::{Scene, map},
};

const HUSH: &str = "hush-of-the-project";

/// A project with a var, a secret, a file and a composite of its own that all hold [`HUSH`].
fn guarded() -> Project {
    let project = offline(&format!(
        "components: [own.yaml, {{git: ../library, ref: v1, path: lib}}]
vars: {{word: {HUSH}}}
secrets: {{word: {{env: WORD}}}}
{HEAD}  thing: {{type: team.thing.v1, args: {{given: public}}}}
"
    ));
    project.set_env("WORD", HUSH);
    project.write("public", "for anyone");
    project.write("private", HUSH);
    project.write("../home/private", HUSH);
    let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {HUSH}}}}}");
    project.write("base/object.yaml", &object);
    project.write("base/kustomization.yaml", "resources: [object.yaml]");
    project.write(
        "own.yaml",
        "type: own.v1\ninstances: {}\noutputs: {word: '${{ vars.word }}'}",
    );
    project
}

#[test]
fn a_composite_from_git_reads_nothing_of_the_project() {
    let project = guarded();
    let library = Library::of(&project);
    let path = format!(
        "{}:/usr/bin:/bin",
        tool("kustomize").parent().unwrap().display()
    );
    project.set_env("PATH", path);
    let work = project.dir().display().to_string();
    let up = "../../../work";
    library.write("sibling", HUSH);
    library.write("lib/sub/file", "");
    library.write(
        "lib/absolute/kustomization.yaml",
        &format!("resources: [{work}/base]"),
    );
    library.write(
        "lib/relative/kustomization.yaml",
        &format!("resources: [../{up}/base]"),
    );
    library.write(
        "lib/remote/kustomization.yaml",
        &format!("resources: ['file://{work}//base']"),
    );
    library.write(
        "lib/chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    library.write(
        "lib/schema/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    let schema = format!(r#"{{"allOf": [{{"$ref": "file://{work}/private"}}]}}"#);
    library.write("lib/schema/values.schema.json", &schema);
    library.write("lib/sealed.env", "A=ENC[AES256_GCM,data:a,iv:a,tag:a,type:str]\nsops_mac=ENC[AES256_GCM,data:a]\nsops_version=3.9.0\n");
    symlink(
        project.dir().join("private"),
        library.folder().join("lib/link"),
    )
    .unwrap();
    symlink(".", library.folder().join("lib/.here")).unwrap();
    symlink(
        project.dir().join("private"),
        library.folder().join("lib/chart/linked"),
    )
    .unwrap();

    let data = |value: &str| map("it", &format!("data: {{a: '{value}'}}"));
    let file = |path: &str| map("it", &format!("files: {{a: {{from: '{path}'}}}}"));
    let unit = |id: &str, args: &str| format!("it: {{type: {id}, args: {{{args}}}}}");
    let [folder, link] = ["only the files in its own folder", "leads out of"];
    let defaulted =
        composite("", &[&data("a")]).replace("default: none", "default: '${{ vars.word }}'");
    let secret = composite("secrets: {own: {env: WORD}}", &[&data("a")]);
    let instances = [
        (data("${{ vars.word }}"), "cannot read the project's `vars`"),
        (
            data("a ${{ secrets.word }}"),
            "cannot read the project's `secrets`",
        ),
        (data("${{ env.name }}"), "cannot read the project's `env`"),
        (
            data("${{ project.name }}"),
            "cannot read the project's `project`",
        ),
        (file(&format!("{work}/private")), folder),
        (file(&format!("{up}/private")), folder),
        (file("../sibling"), folder),
        (file("~/private"), folder),
        (file("${{ args.given }}/../private"), "private"),
        (file("link"), link),
        (file(&format!(".here/.here/.here/{up}/private")), link),
        (file("sealed.env"), "your keys decrypt nothing"),
        (
            unit(
                "k8s.manifests.v1",
                &format!("sources: ['file://{work}/base/object.yaml']"),
            ),
            folder,
        ),
        (
            unit(
                "k8s.manifests.v1",
                "sources: ['.*/.*/.*/work/base/object.yaml']",
            ),
            "object.yaml",
        ),
        (
            unit("k8s.kustomize.v1", "path: absolute"),
            "not in its shared composite's folder",
        ),
        (
            unit("k8s.kustomize.v1", "path: relative"),
            "not in its shared composite's folder",
        ),
        (
            unit("k8s.kustomize.v1", "path: remote"),
            "not in its shared composite's folder",
        ),
        (
            unit("k8s.helm-chart.v1", "chart: {path: chart}"),
            "leads out of",
        ),
        (unit("k8s.helm-chart.v1", "chart: {path: schema}"), link),
        (unit("own.v1", ""), "is the project's own"),
        (
            unit("k8s.existing-cluster.v1", ""),
            "credentials of whoever runs",
        ),
        (
            unit("common.existing-server.v1", "endpoint: 127.0.0.1"),
            "credentials of whoever runs",
        ),
        (
            unit("project.outputs.v1", "project: other"),
            "credentials of whoever runs",
        ),
    ];
    let cases = instances.map(|(instance, error)| (composite("", &[&instance]), error));
    let others = [
        (defaulted, "cannot read the project's `vars`"),
        (secret, "are all generated"),
    ];
    for (definition, error) in cases.into_iter().chain(others) {
        library.write("lib/thing.yaml", &definition);
        library.release("v1");
        let rendered = project.run(&["render", "--show-secrets"]);
        rendered.fails().says(error).never_says(HUSH);

        // Its author finds out before any user does.
        library.write(
            "lib/thing.yaml",
            &format!("{definition}\ntests: {{plain: {{args: {{given: a}}}}}}\n"),
        );
        project
            .run(&["test", "../library/lib", "--update"])
            .fails()
            .never_says(HUSH);
    }
}

#[test]
fn a_composite_from_git_reads_its_own_folder_and_the_paths_that_it_is_given() {
    let project = guarded();
    let library = Library::of(&project);
    let instances = [
        &*map("given", "files: {a: {from: '${{ args.given }}'}}"),
        &map(
            "own",
            "files: {a: {from: ../data/linked}}, data: {script: 'echo ${vars.word}'}",
        ),
        "plain: {type: k8s.manifests.v1, args: {sources: ['../manifests/*.yaml']}}",
    ];
    library.write("lib/things/thing.yaml", &composite("", &instances));
    library.write("lib/word", "of the library");
    library.write("lib/data/values.yaml", "type: ClusterIP\n");
    library.write(
        "lib/manifests/secret.yaml",
        "{apiVersion: v1, kind: Secret, type: Opaque, metadata: {name: plain}}",
    );
    library.write(
        "lib/chart/Chart.yaml",
        "{apiVersion: v2, type: application}",
    );
    library.write("lib/chart/templates/a.yaml", "{{- if .Values.a }}\na: [\n");
    symlink("../word", library.folder().join("lib/data/linked")).unwrap();
    library.release("v1");
    let rendered = project.run(&["render"]).ok();
    for text in [
        "for anyone",
        "of the library",
        "name: plain",
        "echo ${vars.word}",
    ] {
        rendered.says(text);
    }
    project
        .run(&["components", "team.thing.v1"])
        .ok()
        .says("given");
}

#[test]
fn each_instance_of_a_composite_has_secrets_of_its_own() {
    let Some(scene) = Scene::new(&[]) else { return };
    let login =
        "login: {type: k8s.secret.v1, args: {stringData: {own: '${{ secrets.password }}'}}}";
    let secrets = "secrets: {password: {generate: hex, length: 20}}";
    scene.write("thing.yaml", &composite(secrets, &[login]));
    let set = |instances: &[&str]| scene.set_with_head("components: [thing.yaml]\n", instances);
    let many = "many: {type: team.thing.v1, forEach: [a, b]}";
    set(&["one: {type: team.thing.v1}", many]);
    let applied = scene.go("apply -v").ok();
    let get = |name: &str| scene.go(&format!("secret get {name}/password")).ok().stdout;
    let [one, a, b] = ["one", "many-a", "many-b"].map(get);
    assert!(one.trim().len() == 20 && one != a && a != b);
    applied.never_says(one.trim());
    scene.go("secret list").ok().says("many-b/password");

    let stored = || scene.get("Secret", "one-login")["data"].clone();
    let before = stored();
    set(&["two: {type: team.thing.v1, renamedFrom: one}", many]);
    scene.go("apply").ok();
    assert_eq!(stored(), before);
    scene.go("secret rotate one/password --yes").ok();
    assert_ne!(stored(), before);
    assert_eq!(get("many-a"), a);

    scene.write(
        "thing.yaml",
        &composite(
            secrets,
            &[&login.replace("${{ secrets.password }}", "${secrets.password}")],
        ),
    );
    scene.go("validate").fails().says("is no reference");
}
