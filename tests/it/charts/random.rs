//! What a chart makes at random stays, and a setting that is mixed with it takes effect.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::scene::{Scene, chart};

/// Writes a chart with a Secret `app` that has these keys.
fn write(scene: &Scene, keys: &[(&str, &str)]) {
    let data = keys
        .iter()
        .map(|(key, template)| format!("  {key}: {{{{ {template} | b64enc }}}}\n"));
    let head = "{{ $password := randAlphaNum 20 }}{{ $ca := genCA \"ca\" 9 }}\
        {{ $leaf := genSignedCert \"app\" nil (list .Values.host) 9 $ca }}\n\
        apiVersion: v1\nkind: Secret\nmetadata: {name: app, labels: {other: '{{ .Values.other }}'}}\ndata:\n";
    scene.write_chart(&[&(head.to_owned() + &data.collect::<String>())]);
}

fn key(scene: &Scene, name: &str) -> String {
    let data = scene.get("Secret", "app")["data"][name].take();
    String::from_utf8(STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap()
}

fn values(host: &str, word: &str, other: &str) -> String {
    chart(&format!("host: {host}, word: {word}, other: {other}"))
}

#[test]
fn a_setting_takes_effect_beside_or_inside_something_random() {
    let Some(scene) = Scene::new(&[]) else { return };
    let keys = [
        ("password", "$password"),
        ("url", r#"printf "db://app:%s@%s" $password .Values.host"#),
        (
            "config",
            r#"printf "host: %s\nid: %s\nadmin: %s\n" .Values.host uuidv4 (bcrypt .Values.word)"#,
        ),
        ("users", r#"htpasswd "admin" .Values.word"#),
        ("hash", r#"htpasswd "app" $password"#),
        ("ca", "$ca.Cert"),
        ("crt", "$leaf.Cert"),
        ("key", "$leaf.Key"),
    ];
    write(&scene, &keys);
    let all = || keys.map(|(name, _)| key(&scene, name));
    let changed = |before: &[String; 8]| {
        let names = keys
            .iter()
            .zip(before)
            .filter(|((name, _), old)| key(&scene, name) != **old);
        Vec::from_iter(names.map(|((name, _), _)| *name))
    };
    scene.reach(&[&values("one.test", "first", "a")]);
    let first = all();
    scene.reach(&[&values("one.test", "first", "b")]);
    assert_eq!(changed(&first), [""; 0]);

    scene.reach(&[&values("one.test", "second", "b")]);
    assert_eq!(changed(&first), ["config", "users"]);
    assert_eq!(
        key(&scene, "config").lines().nth(1),
        first[2].lines().nth(1)
    );

    let second = all();
    scene.reach(&[&values("two.test", "second", "b")]);
    assert_eq!(changed(&second), ["url", "config", "ca", "crt", "key"]);
    assert_eq!(
        key(&scene, "url"),
        second[1].replace("one.test", "two.test")
    );
    assert_eq!(
        key(&scene, "config"),
        second[2].replace("one.test", "two.test")
    );
}

#[test]
fn a_setting_that_cannot_be_parted_from_a_password_needs_replace() {
    let Some(scene) = Scene::new(&[]) else { return };
    write(
        &scene,
        &[("token", "print $password .Values.word | sha256sum")],
    );
    scene.reach(&[&values("a", "first", "a")]);
    let first = key(&scene, "token");
    scene.reach(&[&values("a", "first", "b")]);
    assert_eq!(key(&scene, "token"), first);
    scene.set(&[&values("a", "second", "b")]);
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("inseparable_setting");
    scene.go("apply --replace=app").ok();
    assert_ne!(key(&scene, "token"), first);
    scene.assert_no_changes();
}

#[test]
fn a_new_key_gets_the_password_that_is_in_use_and_a_dropped_one_is_retired() {
    let Some(scene) = Scene::new(&[]) else { return };
    let password = ("password", "$password");
    let spare = ("spare", "randAlphaNum 12");
    write(&scene, &[password, spare]);
    scene.write(
        "chart/templates/NOTES.txt",
        "Shown once: {{ randAlpha 7 }}.",
    );
    let app = values("a", "a", "a");
    scene.reach(&[&app]).says("Shown once: (secret).");
    let first = ["password", "spare"].map(|name| key(&scene, name));

    write(
        &scene,
        &[password, ("url", r#"printf "db://%s@host" $password"#)],
    );
    scene
        .reach(&[&app])
        .says("retire")
        .says("Shown once: (secret).");
    assert_eq!(key(&scene, "url"), format!("db://{}@host", first[0]));
    scene
        .go("secret list")
        .ok()
        .says("key spare of Secret app in the release app, retired");

    write(&scene, &[password, spare]);
    scene.reach(&[&app]);
    assert_eq!(key(&scene, "spare"), first[1]);
    scene.go("secret list").ok().never_says("spare");
    write(&scene, &[password]);
    scene.reach(&[&app]);
    scene.go("apply --delete-data=app").ok().says("drop");
    scene.go("secret list").ok().never_says("retired");
}

#[test]
fn a_random_password_outside_a_secret_is_kept_and_masked() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: app},
      data: {DB_PASSWORD: '{{ randAlphaNum 20 }}', other: '{{ .Values.other }}'}}"]);
    let installed = scene.reach(&[&chart("other: a")]);
    let password = scene.data("app")["DB_PASSWORD"].take();
    installed.never_says(password.as_str().unwrap());
    scene.reach(&[&chart("other: b")]);
    scene.go("destroy").ok();
    scene.go("apply").ok();
    assert_eq!(scene.data("app")["DB_PASSWORD"], password);
}

#[test]
fn a_password_is_kept_when_a_chart_that_kubectl_applied_is_adopted() {
    let Some(scene) = Scene::new(&[]) else { return };
    write(
        &scene,
        &[
            ("password", "$password"),
            ("url", r#"printf "db://app:%s@%s" $password .Values.host"#),
        ],
    );
    scene.given(
        "{apiVersion: v1, kind: Secret, metadata: {name: app, namespace: $NS},
      stringData: {password: set-by-hand, url: 'db://app:set-by-hand@old'}}",
    );
    scene.set(&[&values("new", "a", "a")]);
    scene.go("apply --adopt").ok();
    assert_eq!(
        [key(&scene, "password"), key(&scene, "url")],
        ["set-by-hand", "db://app:set-by-hand@new"]
    );
}

#[test]
fn a_certificate_follows_its_lifetime() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&["{apiVersion: v1, kind: Secret, metadata: {name: app, labels: {other: '{{ .Values.other }}'}},
        data: {crt: {{ (genCA \"ca\" (int .Values.days)).Cert | b64enc }} }}"]);
    let certificates = [
        "days: 9, other: a",
        "days: 9, other: b",
        "days: 90, other: b",
    ]
    .map(|values| {
        scene.reach(&[&chart(values)]);
        key(&scene, "crt")
    });
    assert_eq!(certificates[0], certificates[1]);
    assert_ne!(certificates[1], certificates[2]);
}
