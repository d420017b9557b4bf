//! Guards on routes, with real requests through a real Traefik.

use lodestate_testkit::{eventually, http_get};

use super::edge::{Edge, authority, edge, site};

/// The status of the answer, followed by where it redirects.
fn status(edge: &Edge, args: &[&str]) -> String {
    let entry_point = if args[0].starts_with("https") {
        "websecure"
    } else {
        "web"
    };
    let fixed = [
        "--insecure",
        "--output",
        "/dev/null",
        "--write-out",
        "%{http_code}%{redirect_url}",
    ];
    edge.curl(entry_point, &[&fixed, args].concat()).stdout
}

#[track_caller]
fn assert_answers(edge: &Edge, args: &[&str], expected: &str) {
    eventually(&format!("{args:?} to give {expected}"), || {
        status(edge, args) == expected
    });
}

#[test]
fn a_guard_judges_the_client_and_its_password() {
    let Some((edge, _turn)) = edge() else { return };
    let routes = "routes:
        - {fqdn: guarded.shop.test, redirectFrom: [www.guarded.shop.test]}
        - {fqdn: guarded.shop.test, path: /api, allowFrom: [10.0.0.0/8, 192.0.2.0/24], basicAuth: {admin: '${{ secrets.admin }}'}}
        - {type: tcp, port: 9000, allowFrom: [10.0.0.0/8]}";
    let project = edge.tenant(&(site("web", routes) + "secrets: {admin: {generate: password}}"));
    project.apply();
    project.assert_no_changes();
    let home = format!("https://guarded.shop.test:{}", edge.port("websecure"));
    assert_eq!(project.run(&["output", "web.url"]).ok().stdout.trim(), home);
    edge.assert_serves(
        &authority(&project, "ca"),
        "https://guarded.shop.test/",
        "web",
    );
    for alias in [
        "https://www.guarded.shop.test/a?b",
        "http://www.guarded.shop.test/a?b",
    ] {
        assert_answers(edge, &[alias], &format!("301{home}/a?b"));
    }

    let login = format!(
        "admin:{}",
        project.run(&["secret", "get", "admin"]).ok().stdout.trim()
    );
    let api = "https://guarded.shop.test/api/";
    let through_proxy = |clients: &str| {
        status(
            edge,
            &[
                api,
                "--user",
                &login,
                "--header",
                &format!("X-Forwarded-For: {clients}"),
            ],
        )
    };
    let raw = || {
        http_get(&format!(
            "http://{}:{}/",
            edge.address,
            edge.port("tcp-9000")
        ))
    };
    assert_answers(edge, &[api], "401");
    assert_answers(edge, &[api, "--user", "admin:wrong"], "401");
    assert_answers(edge, &[api, "--user", &login], "200");
    assert_eq!(
        ["192.0.2.7", "203.0.113.7", "192.0.2.7, 203.0.113.7"].map(through_proxy),
        ["200", "403", "403"]
    );
    eventually("TCP", || raw().is_some());

    // The nodes' own addresses are no client's.
    project.edit("[10.0.0.0/8, 192", &format!("[{}, 192", edge.address));
    project.edit("[10.0.0.0/8]", &format!("[{}]", edge.address));
    project.apply().never_says("Secret");
    assert_answers(edge, &[api, "--user", &login], "403");
    eventually("TCP to be refused", || raw().is_none());
    project.destroy();
}

#[test]
fn a_guarded_path_is_never_served_by_a_wider_route() {
    let Some((edge, _turn)) = edge() else { return };
    // It comes after the wider route, and goes before it.
    let admin = "  admin:
    type: common.route.v1
    inputs: {accessPoint: edge, service: web}
    args: {fqdn: closed.shop.test, path: /api, insecure: true, basicAuth: {admin: not-this-one}}
";
    let wider = "route: {fqdns: [closed.shop.test, www.closed.shop.test], insecure: true}";
    let project = edge.tenant(&(site("web", wider) + admin));
    let api = ["http://closed.shop.test/api/"];
    let run_watched = |args: &[&str]| {
        let mut running = project.spawn(args);
        while !running.has_exited() {
            assert_ne!(status(edge, &api), "200", "{}", running.output());
        }
        running.wait().ok();
    };
    run_watched(&["apply", "--yes", "--target", "web"]);
    assert_answers(edge, &["http://closed.shop.test/"], "200");
    assert_eq!(status(edge, &api), "503");
    run_watched(&["apply", "--yes"]);
    assert_answers(edge, &api, "401");
    assert_eq!(status(edge, &["http://www.closed.shop.test/"]), "200");
    assert_eq!(status(edge, &["http://www.closed.shop.test/api/"]), "503");
    for (path, expected) in [
        ("/%61pi/", "401"),
        ("/a/../api/", "401"),
        ("/api/a%2Fb", "401"),
        ("/api%2Findex.html", "503"),
        ("/api%5cindex.html", "503"),
        ("/%2fapi/", "503"),
        ("/a/..%2Fapi/", "503"),
        ("/a%2F../api/", "503"),
        ("/API/", "503"),
        ("/apI", "503"),
        ("/Apiary", "404"),
        ("/projects/api%2Fdocs", "404"),
    ] {
        let url = format!("http://closed.shop.test{path}");
        assert_eq!(status(edge, &[&url, "--path-as-is"]), expected, "{path}");
    }

    edge.cluster
        .kubectl(&["delete", "middleware", "--all", "-n", &project.namespace])
        .ok();
    assert_answers(edge, &api, "503");
    run_watched(&["apply", "--yes"]);
    assert_answers(edge, &api, "401");
    run_watched(&["destroy", "--yes"]);

    project.apply();
    project.edit(admin, "");
    project.apply();
    assert_answers(edge, &api, "200");
    project.destroy();
}

#[test]
fn a_guarded_path_is_never_served_by_another_projects_wider_route() {
    let Some((edge, _turn)) = edge() else { return };
    let admin = edge.tenant(&site(
        "admin",
        "route: {fqdn: both.shop.test, path: /api/admin, basicAuth: {admin: not-this-one}}",
    ));
    admin.apply();
    let web = edge.tenant(&site("web", "route: {fqdn: both.shop.test}"));
    web.apply();
    let api = ["https://both.shop.test/api/admin"];
    assert_answers(edge, &["https://both.shop.test/api/"], "200");
    assert_answers(edge, &api, "401");
    for disguise in ["/API/admin", "/api%2Fadmin", "/a/..%2Fapi/admin"] {
        let url = format!("https://both.shop.test{disguise}");
        assert_eq!(status(edge, &[&url, "--path-as-is"]), "503", "{disguise}");
    }
    let redirect = format!(
        "301https://both.shop.test:{}/api/admin",
        edge.port("websecure")
    );
    assert_answers(edge, &["http://both.shop.test/api/admin"], &redirect);
    edge.cluster
        .kubectl(&["delete", "httproute", "admin", "-n", &admin.namespace])
        .ok();
    assert_answers(edge, &api, "503");
    admin.apply();

    // Traefik ranks a method above six characters of a path.
    let posts = "both.shop.test, rules: [{matches: [{path: {value: /api}, method: POST}]}]}";
    web.edit("both.shop.test}", posts);
    web.run(&["plan"])
        .fails()
        .says(&admin.name)
        .says("guards both.shop.test/api/admin");
    web.run(&["apply", "--yes", "--replace=web"]).ok();
    admin.edit("/api/admin", "/api/staff");
    admin
        .run(&["plan"])
        .fails()
        .says("would serve both.shop.test/api/staff past the guard of `admin`");
    web.edit("value: /api}", "value: /api/orders}}, {path: {value: /}");
    web.apply();
    admin
        .apply()
        .says("both.shop.test/api/admin is guarded no longer")
        .never_says("/api/staff is guarded no longer");
    admin
        .destroy()
        .says("both.shop.test/api/staff is guarded no longer");
    web.destroy();
}

#[test]
fn a_route_from_another_namespace_is_not_served_under_a_projects_host() {
    let Some((edge, _turn)) = edge() else { return };
    let stranger = edge.tenant(&site("stranger", ""));
    stranger.apply();
    let route = format!(
        "{{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {{name: login, namespace: $NS}}, spec: {{
          parentRefs: [{{name: traefik, namespace: {}, sectionName: https-a.shop.test}}], hostnames: [a.shop.test],
          rules: [{{matches: [{{path: {{value: /api}}}}], backendRefs: [{{name: stranger, port: 8080}}]}}]}}}}",
        edge.platform.namespace
    );
    edge.cluster.apply_yaml(&stranger.expand(&route));
    eventually("its rejection", || {
        let route = edge.cluster.get(
            "gateway.networking.k8s.io/v1",
            "HTTPRoute",
            &stranger.namespace,
            "login",
        );
        route.unwrap().to_string().contains("NotAllowedByListeners")
    });
    edge.assert_serves(
        &authority(&edge.platform, "ca"),
        "https://a.shop.test/api/",
        "a",
    );
    stranger.destroy();
}
