//! Charts from a repository, a registry, a mirror and an archive, and their digests.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{
    Output, Project, control_plane, eventually, free_port, program, run, spawn, tool,
};

use super::{HEAD, fixture, watch_helm};
use crate::{offline, project};

/// A project with a cache of its own, whose instance `app` is this chart.
fn using(project: Project, chart: &str) -> Project {
    project.set_yaml(&format!(
        "{HEAD}  app: {{type: k8s.helm-chart.v1, args: {{chart: {chart}}}}}\n"
    ));
    project.set_env("LODESTATE_CACHE", project.root().join("cache"));
    project
}

/// Runs helm as the project's user.
fn helm(project: &Project, args: &[&str]) -> Output {
    run(Command::new(tool("helm"))
        .args(args)
        .current_dir(project.dir())
        .env_clear()
        .env("HOME", project.root().join("home")))
    .ok()
}

/// Packages the fixture `web` into `folder`. Each `build` gives version 1.0.0 another digest.
fn package(project: &Project, folder: &Path, build: &str) -> PathBuf {
    let folder = folder.to_str().unwrap();
    helm(
        project,
        &[
            "package",
            &fixture("web"),
            "--app-version",
            build,
            "--destination",
            folder,
        ],
    );
    helm(project, &["repo", "index", folder]);
    Path::new(folder).join("web-1.0.0.tgz")
}

fn digest(file: &Path) -> String {
    run(Command::new("sha256sum").arg(file)).ok().stdout[..64].to_owned()
}

/// Serves a folder, to those who log in if there is a `login`. Gives its URL and a count
/// of requests.
fn serve(folder: PathBuf, login: Option<&'static str>) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            counter.fetch_add(1, Ordering::SeqCst);
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let allowed = login.is_none_or(|login| {
                head.iter()
                    .any(|line| line.ends_with(&STANDARD.encode(login)))
            });
            let (status, body) =
                match fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..])) {
                    _ if !allowed => ("401 Unauthorized", Vec::new()),
                    Ok(body) => ("200 OK", body),
                    Err(_) => ("404 Not Found", Vec::new()),
                };
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    (url, requests)
}

#[test]
fn a_pinned_chart_works_offline_and_a_changed_archive_is_refused_every_time() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, "");
    let repository = project.root().join("repository");
    let cache = project.root().join("cache");
    let pin = digest(&package(&project, &repository, "one"));
    let (url, requests) = serve(repository.clone(), None);
    let project = using(
        project,
        &format!("{{repo: '{url}', name: web, version: 1.0.0}}"),
    );
    let calls = watch_helm(&project);
    project.apply();
    assert!(project.read("lodestate.lock").contains(&pin));

    requests.store(0, Ordering::SeqCst);
    project.edit("args: {chart", "args: {values: {greeting: again}, chart");
    project.apply();
    fs::write(cache.join(format!("charts/{pin}.tgz")), "damaged").unwrap();
    calls();
    project.assert_no_changes();
    assert_eq!(
        (requests.load(Ordering::SeqCst), calls()),
        (0, String::new())
    );

    let changed = digest(&package(&project, &repository, "two"));
    project.edit("again", "once more");
    for _ in 0..2 {
        project
            .run(&["apply", "--yes"])
            .fails()
            .says(&pin)
            .says(&changed)
            .snapshot("changed_archive");
    }
    project.run(&["apply", "--yes", "--repin"]).ok();
    assert!(project.read("lodestate.lock").contains(&changed));
}

#[test]
fn a_private_repository_is_read_with_helms_credentials() {
    let project = offline("");
    let repository = project.root().join("repository");
    package(&project, &repository, "one");
    let (url, _) = serve(repository, Some("me:pw"));
    let project = using(
        project,
        &format!("{{repo: '{url}/', name: web, version: 1.0.0}}"),
    );
    project.run(&["render"]).fails().says("401");
    helm(
        &project,
        &[
            "repo",
            "add",
            "private",
            &url,
            "--username=me",
            "--password=pw",
        ],
    );
    project.run(&["render"]).ok().says("kind: Deployment");
    project.edit("1.0.0", "2.0.0");
    project
        .run(&["render"])
        .fails()
        .says("cannot fetch")
        .says("web@2.0.0");
}

#[test]
fn a_private_registry_is_read_with_helms_credentials() {
    let (Some(registry), Some(htpasswd)) = (program("docker-registry"), program("htpasswd")) else {
        return;
    };
    let host = format!("127.0.0.1:{}", free_port());
    let project = using(
        offline(""),
        &format!("{{repo: 'oci://{host}/charts', name: web, version: 1.0.0}}"),
    );
    run(Command::new(htpasswd)
        .args(["-Bbc", "users", "me", "pw"])
        .current_dir(project.dir()))
    .ok();
    let settings = "version: 0.1\nstorage: {filesystem: {rootdirectory: blobs}}\nauth: {htpasswd: {realm: test, path: users}}";
    project.write(
        "registry.yaml",
        &format!("{settings}\nhttp: {{addr: '{host}'}}\n"),
    );
    let _registry = spawn(
        Command::new(registry)
            .args(["serve", "registry.yaml"])
            .current_dir(project.dir()),
    );
    eventually("the registry", || {
        std::net::TcpStream::connect(&host).is_ok()
    });

    project.run(&["render"]).fails().says("cannot fetch");
    let archive = package(&project, &project.dir(), "one");
    helm(
        &project,
        &[
            "registry",
            "login",
            &host,
            "--plain-http",
            "--username=me",
            "--password=pw",
        ],
    );
    helm(
        &project,
        &[
            "push",
            archive.to_str().unwrap(),
            &format!("oci://{host}/charts"),
            "--plain-http",
        ],
    );
    project.edit(
        "name: web",
        &format!("name: web, sha256: '{}'", "0".repeat(64)),
    );
    project
        .run(&["render"])
        .fails()
        .says(&digest(&archive))
        .snapshot("wrong_digest_from_registry");
    project.edit(&"0".repeat(64), &digest(&archive));
    project
        .run(&["render"])
        .ok()
        .says("kind: Deployment")
        .never_says("Pulled");
}

#[test]
fn mirrored_and_local_archives_are_checked_too() {
    let project = offline("");
    let mirror = project.root().join("mirror");
    let archive = package(&project, &mirror.join("127.0.0.1/stable"), "one");
    let right = digest(&archive);
    let wrong = "0".repeat(64);
    project.set_env("LODESTATE_MIRROR", mirror);
    let (url, requests) = serve(project.dir(), None);
    let mut project = project;
    for source in [
        format!("repo: '{url}/stable', name: web, version: 1.0.0"),
        format!("path: '{}'", archive.display()),
    ] {
        project = using(project, &format!("{{{source}, sha256: '{right}'}}"));
        project.run(&["render"]).ok().says("kind: Deployment");
        project.edit(&right, &wrong);
        project.run(&["render"]).fails().says(&right).says(&wrong);
    }
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

#[test]
fn a_range_is_held_on_a_cold_cache_whatever_repositories_the_user_has() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, "");
    let repository = project.root().join("repository");
    package(&project, &repository, "one");
    let (url, _) = serve(repository.clone(), None);
    let (other, _) = serve(repository.clone(), None);
    helm(&project, &["repo", "add", "other", &other]);
    let project = using(
        project,
        &format!("{{repo: '{url}', name: web, version: 1.x}}"),
    );
    project.apply();
    let folder = repository.to_str().unwrap();
    helm(
        &project,
        &[
            "package",
            &fixture("web"),
            "--version",
            "1.1.0",
            "--destination",
            folder,
        ],
    );
    helm(&project, &["repo", "index", folder]);

    let lock = project.read("lodestate.lock");
    assert!(lock.contains("web@1.0.0"), "{lock}");
    let of_format_1 = String::from_iter(
        lock.split_inclusive('\n')
            .filter(|it| !it.contains("web@1.0.0")),
    );
    for (cache, lock) in [("second", lock), ("third", of_format_1)] {
        project.write("lodestate.lock", &lock);
        project.set_env("LODESTATE_CACHE", project.root().join(cache));
        project.run(&["render"]).ok();
    }
}
