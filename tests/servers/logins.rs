//! The ways into a server, and its host key.

use std::fs;
use std::process::Command;

use lodestate_testkit::{Output, eventually, run, spawn};
use serde_json::{Value, json};

use crate::scene::Scene;

fn shell(scene: &Scene, server: &str, flags: &[&str]) -> Output {
    scene.run(&[&["terminal", server], flags, &["--", "hostname"]].concat())
}

fn add_to_config(scene: &Scene, lines: &str) {
    let config = scene.project.read("ssh_config");
    scene.project.write("ssh_config", &(config + lines));
}

#[test]
fn a_key_may_be_a_secret_an_oddly_named_file_or_in_an_agent() {
    let Some(scene) = Scene::new(1) else { return };
    let project = &scene.project;
    let odd = "my %h \"key\" $(touch x)";
    fs::copy(scene.servers.key(), project.dir().join(odd)).unwrap();
    scene.set("one.args.ssh.identityFile", json!(odd));
    scene.plan().ok();
    assert!(!project.dir().join("x").exists());

    let key = fs::read_to_string(scene.servers.key()).unwrap();
    project.set_env("SSH_KEY", key.trim().replace('\n', "\r\n"));
    scene.set("one.args.ssh.identityFile", Value::Null);
    scene.set("one.args.ssh.privateKey", json!("${{ secrets.key }}"));
    project.edit(
        r#""defaults""#,
        r#""secrets": {"key": {"env": "SSH_KEY"}}, "defaults""#,
    );
    scene
        .run(&["plan", "--debug"])
        .ok()
        .never_says(key.lines().nth(2).unwrap());
    assert_eq!(fs::read_dir(project.root().join("tmp")).unwrap().count(), 0);

    let socket = project.root().join("agent");
    let _agent = spawn(Command::new("ssh-agent").arg("-Da").arg(&socket));
    eventually("the agent", || socket.exists());
    run(Command::new("ssh-add")
        .arg(scene.servers.key())
        .env("SSH_AUTH_SOCK", &socket))
    .ok();
    scene.set("one.args.ssh.privateKey", Value::Null);
    let config = project.read("ssh_config");
    project.write(
        "ssh_config",
        &config.replace("IdentitiesOnly yes", "IdentityFile none"),
    );
    scene
        .plan()
        .fails()
        .says("the server `one`")
        .says("Permission denied");
    project.set_env("SSH_AUTH_SOCK", &socket);
    scene.plan().ok();
}

#[test]
fn a_server_is_reached_through_a_jump_host_of_the_ssh_configuration() {
    let Some(scene) = Scene::new(2) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    let key = scene.servers.key();
    let hosts = format!(
        "IdentityFile {}\nUser admin\nHost gate\nHostName {}\nStrictHostKeyChecking accept-new\nHost inner\nHostName {}\n",
        key.display(),
        one.address,
        two.private_address
    );
    add_to_config(&scene, &hosts);
    let ssh = json!({"configFile": "ssh_config", "host": "inner", "jump": "gate"});
    scene.set("two.args.ssh", ssh);
    assert_eq!(shell(&scene, "two", &[]).ok().stdout, "srv2\n");

    scene.set("two.args.ssh.jump", Value::Null);
    add_to_config(&scene, "ProxyJump gate\n");
    scene.plan().ok().says("create Node srv2");
}

#[test]
fn a_server_whose_host_key_has_changed_is_sent_nothing() {
    let Some(scene) = Scene::new(1) else { return };
    let server = &scene.servers[0];
    let old = server.fingerprint();
    shell(&scene, "one", &[]).ok().says(&old);
    shell(&scene, "one", &[]).ok().never_says(&old);
    assert!(!scene.project.dir().join("known_hosts").exists());

    server.install();
    let new = server.fingerprint();
    for refused in [
        scene.plan(),
        scene.run(&["apply", "--yes"]),
        shell(&scene, "one", &[]),
    ] {
        refused.fails().says(&old).says(&new).says("--repin");
    }
    server.sh("journalctl --unit ssh").ok().never_says("admin");
    shell(&scene, "one", &["--repin"]).ok().says(&new);
    scene.plan().ok();
}

#[test]
fn a_first_login_heeds_known_hosts_and_a_declared_key() {
    let Some(scene) = Scene::new(1) else { return };
    let server = &scene.servers[0];
    let other = fs::read_to_string(scene.servers.key().with_extension("pub")).unwrap();
    scene
        .project
        .write("known_hosts", &format!("{} {other}", server.address));
    scene
        .plan()
        .fails()
        .says("known_hosts")
        .says(&server.fingerprint());

    scene.set("one.args.ssh.hostKey", json!(other.trim()));
    scene
        .run(&["plan", "--repin"])
        .fails()
        .says("`ssh.hostKey`");
    let own = server.read("cat /etc/ssh/ssh_host_ed25519_key.pub");
    scene.set("one.args.ssh.hostKey", json!(format!("{own} root@srv1")));
    scene.plan().ok();
}

#[test]
fn a_login_that_cannot_become_root_says_what_it_needs() {
    let Some(scene) = Scene::new(1) else { return };
    let server = &scene.servers[0];
    // Some images greet every session.
    server.read("usermod --shell /bin/bash admin; sed -i '1i echo welcome' /home/admin/.bashrc");
    scene.plan().ok();
    server.read("echo 'admin ALL=(ALL) ALL' >/etc/sudoers.d/admin");
    scene
        .plan()
        .fails()
        .says("the server `one`")
        .says("sudo with no password");
    server.read("rm /usr/bin/sudo");
    scene.plan().fails().says("the server `one`").says("sudo");
    scene.set("one.args.ssh.user", json!("root"));
    scene.plan().ok();
}

#[test]
fn settings_cannot_pass_for_options_of_ssh() {
    let Some(scene) = Scene::new(1) else { return };
    for field in ["user", "host", "jump"] {
        let before = scene.project.read("lodestate.yaml");
        let made = scene.project.dir().join("made");
        for text in [
            "-oProxyCommand=touch FILE",
            "a;touch FILE",
            "$(touch FILE)@a",
        ] {
            let text = text.replace("FILE", &made.to_string_lossy());
            scene.set(&format!("one.args.ssh.{field}"), json!(text));
            scene.plan().fails().says(field).says("lodestate.yaml:");
            assert!(!made.exists());
        }
        scene.project.set_yaml(&before);
    }
}
