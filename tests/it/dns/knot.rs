use std::{fs, path::PathBuf, process::Command};

use lodestate_testkit::{
    Cluster, Project, Running, control_plane, eventually, free_port, program, run, scratch, spawn,
};

use super::records;

const SECRET: &str = "b25seSBldmVyIHVzZWQgb24gbG9vcGJhY2sgaW4gYSB0ZXN0";

/// `mail`, `docs` and the wildcard are foreign.
const ZONE: &str = "\
$ORIGIN shop.test.
$TTL 600
@ SOA ns admin 1 3600 600 86400 60
@ NS ns
ns A 192.0.2.53
mail A 192.0.2.25
mail TXT \"v=spf1 -all\"
docs CNAME pages.example.
*.apps A 192.0.2.80
";

pub(crate) struct Knot {
    kdig: PathBuf,
    port: u16,
    _server: Running,
}

impl Knot {
    pub(crate) fn start() -> Option<Self> {
        let knotd = program("knotd")?;
        let kdig = program("kdig")?;
        let dir = scratch("knot");
        let port = free_port();
        let at = dir.display();
        let configuration = format!(
            "server:\n  listen: 127.0.0.1@{port}\n  rundir: {at}\n  tcp-workers: 1\n  udp-workers: 1\n\
             database:\n  storage: {at}\n\
             key:\n  - id: lodestate\n    algorithm: hmac-sha256\n    secret: {SECRET}\n\
             acl:\n  - id: update\n    key: lodestate\n    action: update\n\
             acl:\n  - id: list\n    address: 127.0.0.1\n    action: transfer\n\
             zone:\n  - domain: shop.test\n    file: {at}/zone\n    acl: [update, list]\n"
        );
        fs::write(dir.join("zone"), ZONE).unwrap();
        fs::write(dir.join("knot.conf"), configuration).unwrap();
        let server = spawn(
            Command::new(knotd)
                .arg("--config")
                .arg(dir.join("knot.conf")),
        );
        let knot = Self {
            kdig,
            port,
            _server: server,
        };
        eventually("Knot to serve its zone", || {
            knot.dig("ns", "A") == "192.0.2.53"
        });
        Some(knot)
    }

    fn query(&self, args: &[&str]) -> Vec<String> {
        let fixed = ["@127.0.0.1", "-p", &self.port.to_string(), "+tcp"];
        let output = run(Command::new(&self.kdig).args(fixed).args(args)).stdout;
        let mut lines: Vec<_> = output
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        lines.sort();
        lines
    }

    pub(crate) fn dig(&self, host: &str, kind: &str) -> String {
        self.query(&["+short", &format!("{host}.shop.test"), kind])
            .join(" ")
    }

    /// Every record but the SOA, whose serial changes.
    fn zone(&self) -> Vec<String> {
        let mut records = self.query(&["+noall", "+answer", "shop.test", "AXFR"]);
        records.retain(|record| record.contains(" IN ") && !record.contains(" SOA "));
        assert!(!records.is_empty());
        records
    }

    fn serial(&self) -> Vec<String> {
        self.query(&["+short", "shop.test", "SOA"])
    }

    /// The instance `dns`.
    pub(crate) fn provider(&self) -> String {
        let port = self.port;
        let tsig = format!("{{name: lodestate, secret: {SECRET}}}");
        let args = format!("server: '127.0.0.1:{port}', zones: [shop.test], tsig: {tsig}");
        format!("  dns:\n    type: dns.rfc2136.v1\n    args: {{{args}}}\n")
    }

    fn project(&self, instances: &str) -> Project {
        let cluster = "{type: k8s.existing-cluster.v1, args: {externalIps: [203.0.113.1]}}";
        let yaml = format!(
            "name: $NAME\ninstances:\n  cluster: {cluster}\n{}{instances}",
            self.provider()
        );
        crate::project(control_plane().unwrap(), &yaml)
    }
}

#[test]
fn records_are_created_changed_and_removed_and_foreign_ones_stay() {
    let Some(knot) = control_plane().and_then(|_| Knot::start()) else {
        return;
    };
    let foreign = knot.zone();
    let serial = knot.serial();
    let old = records("old", "fqdn: old.shop.test, values: [lb.example]");
    let instances = [
        records("www", "fqdn: www.shop.test, values: [10.0.0.2, 10.0.0.10, '2001:db8::1']"),
        records("top", "fqdn: shop.test, values: [10.0.0.3]"),
        records("star", "fqdn: '*.eu.shop.test', values: [10.0.0.4]"),
        records("beside-text", "fqdn: mail.shop.test, values: ['2001:db8::25']"),
        records("under-wildcard", "fqdn: one.apps.shop.test, values: [10.0.0.5]"),
        "  nodes:\n    type: k8s.cluster-dns.v1\n    inputs: {k8sCluster: cluster, dnsProviders: [dns]}\n"
            .to_owned(),
        "    args: {fqdn: nodes.shop.test}\n".to_owned(),
        old.clone(),
    ];
    let project = knot.project(&instances.concat());
    project
        .run(&["plan"])
        .ok()
        .never_says(SECRET)
        .snapshot("plan_records");
    assert_eq!(knot.serial(), serial);

    project.apply().never_says(SECRET);
    for (host, kind, values) in [
        ("www", "A", "10.0.0.10 10.0.0.2"),
        ("www", "AAAA", "2001:db8::1"),
        ("any.eu", "A", "10.0.0.4"),
        ("one.apps", "A", "10.0.0.5"),
        ("two.apps", "A", "192.0.2.80"),
        ("nodes", "A", "203.0.113.1"),
        ("old", "CNAME", "lb.example."),
    ] {
        assert_eq!(knot.dig(host, kind), values, "{kind} {host}");
    }
    let serial = knot.serial();
    project.assert_no_changes();
    project.apply();
    assert_eq!(knot.serial(), serial);

    project.edit(
        "values: [10.0.0.2, 10.0.0.10, '2001:db8::1']",
        "values: [lb.example]",
    );
    project.edit("values: [10.0.0.4]", "values: [10.0.0.6], ttl: 60");
    project.edit(&old, "");
    project.apply();
    assert_eq!(
        (knot.dig("www", "CNAME"), knot.dig("old", "CNAME")),
        ("lb.example.".into(), String::new())
    );
    assert!(
        knot.zone()
            .contains(&"*.eu.shop.test. 60 IN A 10.0.0.6".to_owned()),
        "{:?}",
        knot.zone()
    );

    project.destroy();
    assert_eq!(knot.zone(), foreign);
}

#[test]
fn a_foreign_record_is_refused_until_it_is_adopted() {
    let Some(knot) = control_plane().and_then(|_| Knot::start()) else {
        return;
    };
    let foreign = knot.zone();
    let project = knot.project(&records("mail", "fqdn: mail.shop.test, values: [10.0.0.1]"));
    project
        .run(&["apply", "--yes"])
        .fails()
        .snapshot("foreign_record");
    // The server would take these updates and silently drop their records.
    for (clash, name) in [
        (
            "fqdn: docs.shop.test, values: [10.0.0.1]",
            "address_beside_cname",
        ),
        (
            "fqdn: mail.shop.test, values: [lb.example]",
            "cname_beside_address",
        ),
    ] {
        let project = knot.project(&records("clash", clash));
        project.run(&["apply", "--yes"]).fails().snapshot(name);
        project.destroy();
    }
    assert_eq!(knot.zone(), foreign);

    project.run(&["apply", "--yes", "--adopt"]).ok();
    assert_eq!(
        (knot.dig("mail", "A"), knot.dig("mail", "TXT")),
        ("10.0.0.1".into(), r#""v=spf1 -all""#.into())
    );
}

#[test]
fn projects_share_an_equal_record_until_the_last_one_goes() {
    let Some(knot) = control_plane().and_then(|_| Knot::start()) else {
        return;
    };
    let [one, two, other] = ["10.0.0.1", "10.0.0.1", "10.0.0.2"].map(|value| {
        knot.project(&records(
            "www",
            &format!("fqdn: www.shop.test, values: [{value}]"),
        ))
    });
    one.apply();
    two.apply();
    other.run(&["plan"]).fails().says(&one.name).says(&two.name);
    one.destroy();
    assert_eq!(knot.dig("www", "A"), "10.0.0.1");
    two.destroy();
    assert_eq!(knot.dig("www", "A"), "");
}

#[test]
fn a_wrong_key_or_zone_is_named() {
    let Some(knot) = control_plane().and_then(|_| Knot::start()) else {
        return;
    };
    let www = records("www", "fqdn: www.shop.test, values: [10.0.0.1]");
    for (right, wrong, name) in [
        (SECRET, "d3Jvbmcgc2VjcmV0", "wrong_key"),
        (SECRET, "not base64", "malformed_key"),
        ("shop.test", "other.test", "wrong_zone"),
    ] {
        let project = knot.project(&www);
        project.set_yaml(&project.read("lodestate.yaml").replace(right, wrong));
        project.run(&["plan"]).fails().snapshot(name);
    }
}

#[test]
fn the_same_project_in_another_cluster_is_another_owner() {
    let Some(knot) = control_plane().and_then(|_| Knot::start()) else {
        return;
    };
    let Some(other) = Cluster::fresh() else {
        return;
    };
    let project = knot.project(&records("www", "fqdn: www.shop.test, values: [10.0.0.1]"));
    let foreign = knot.zone();
    project.apply();
    project.write(
        "backup.json",
        &project.run(&["state", "export"]).ok().stdout,
    );
    project.write(
        "new/lodestate.yaml",
        &project
            .read("lodestate.yaml")
            .replace("10.0.0.1", "10.0.0.2"),
    );
    let in_new = |args: &[&str]| {
        let place = [
            "-f",
            "new",
            "--kubeconfig",
            other.kubeconfig().to_str().unwrap(),
        ];
        project.run(&[args, &place].concat())
    };
    in_new(&["apply", "--yes"]).fails().says("--adopt");

    // State that has moved takes its records along.
    in_new(&["state", "import", "backup.json"]).ok();
    in_new(&["apply", "--yes"]).ok();
    project.run(&["apply", "--yes"]).fails().says("--adopt");
    project.destroy();
    assert_eq!(knot.dig("www", "A"), "10.0.0.2");
    in_new(&["destroy", "--yes"]).ok();
    assert_eq!(knot.zone(), foreign);
}

#[test]
fn a_name_changes_between_addresses_and_a_cname_in_one_update() {
    let Some(knot) = control_plane().and_then(|_| Knot::start()) else {
        return;
    };
    let project = knot.project(&records(
        "www",
        "fqdn: _acme.www.shop.test, values: [10.0.0.1, '2001:db8::1']",
    ));
    let serial = || {
        knot.serial()[0]
            .split(' ')
            .nth(2)
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    project.apply();
    let before = serial();
    project.edit("10.0.0.1, '2001:db8::1'", "lb.example");
    project.apply();
    assert_eq!(
        (knot.dig("_acme.www", "CNAME").as_str(), serial()),
        ("lb.example.", before + 1)
    );
    project.edit("lb.example", "10.0.0.2");
    project.apply();
    assert_eq!(
        (knot.dig("_acme.www", "A").as_str(), serial()),
        ("10.0.0.2", before + 2)
    );
    project.assert_no_changes();

    project.edit("_acme.www", "docs");
    project
        .run(&["plan"])
        .fails()
        .says("CNAME docs.shop.test is there");
}

#[test]
fn a_release_that_adds_the_provider_can_be_rolled_back() {
    let Some(knot) = control_plane().and_then(|_| Knot::start()) else {
        return;
    };
    let page = "  page: {type: k8s.config-map.v1, inputs: {k8sCluster: cluster}, args: {namespace: $NS, data: {a: one}}}\n";
    let project = knot.project(page);
    project.edit(&knot.provider(), "");
    project.apply();
    let www = records("www", "fqdn: www.shop.test, values: [10.0.0.2]");
    project.edit("one}}}\n", &format!("two}}}}}}\n{}{www}", knot.provider()));
    project.apply();
    project
        .run(&["rollback", "--yes"])
        .ok()
        .says(r#""two" → "one""#)
        .says("what the project has in `dns` stays");
    assert_eq!(knot.dig("www", "A"), "10.0.0.2");
    project.apply();
    project.assert_no_changes();
    project.destroy();
    assert_eq!(knot.dig("www", "A"), "");
}
