use lodestate_testkit::{Project, control_plane};
use serde_json::{Value, json};

use super::{
    mock::{Fault, Mock, TOKEN},
    records,
};

fn project(api: &Mock, instances: &str) -> Option<Project> {
    let head = format!(
        "name: $NAME
instances:
  cluster: {{type: k8s.existing-cluster.v1}}
  dns:
    type: cloudflare.connection.v1
    args: {{apiToken: {TOKEN}, baseUrl: '{}'}}
",
        api.url
    );
    Some(crate::project(control_plane()?, &(head + instances)))
}

fn foreign(kind: &str, name: &str, content: &str) -> Value {
    json!({"id": content, "type": kind, "name": name, "content": content, "ttl": 1, "proxied": false, "comment": null})
}

fn contents(api: &Mock) -> Vec<String> {
    let line = |it: &Value| {
        format!(
            "{} {} {}",
            it["content"].as_str().unwrap(),
            it["ttl"],
            it["proxied"]
        )
    };
    let mut lines: Vec<_> = api.account().records.iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn records_are_created_changed_and_removed_across_pages_and_foreign_ones_stay() {
    let api = Mock::start();
    let www = records(
        "www",
        "fqdn: www.shop.test, values: [10.0.0.1, 10.0.0.2, 10.0.0.3], ttl: 120",
    );
    let Some(project) = project(&api, &www) else {
        return;
    };
    project.apply().never_says(TOKEN);
    assert_eq!(
        contents(&api),
        [
            "10.0.0.1 120 false",
            "10.0.0.2 120 false",
            "10.0.0.3 120 false"
        ]
    );

    let beside = foreign("A", "www.shop.test", "192.0.2.1");
    api.account().records.push(beside.clone());
    project.assert_no_changes();
    project.edit(
        "10.0.0.2, 10.0.0.3], ttl: 120",
        "10.0.0.4], ttl: 120, proxied: true",
    );
    project.apply();
    assert_eq!(
        contents(&api),
        ["10.0.0.1 1 true", "10.0.0.4 1 true", "192.0.2.1 1 false"]
    );
    project.assert_no_changes();

    project.destroy();
    assert_eq!(api.account().records, [beside]);
    assert_eq!(api.account().batches, 3);
}

#[test]
fn a_short_rate_limit_and_a_lost_reply_are_ridden_out() {
    let api = Mock::start();
    let Some(project) = project(
        &api,
        &records("www", "fqdn: www.shop.test, values: [10.0.0.1]"),
    ) else {
        return;
    };
    api.account()
        .faults
        .extend([Fault::RateLimit(1), Fault::LostReply]);
    project.apply();
    assert_eq!(contents(&api), ["10.0.0.1 1 false"]);

    api.account().faults.push_back(Fault::RateLimit(300));
    project
        .run(&["destroy", "--yes"])
        .fails()
        .snapshot("long_rate_limit");
    api.account().faults.push_back(Fault::LostReply);
    project.destroy();
    assert!(contents(&api).is_empty());
}

#[test]
fn refusals_carry_cloudflares_reason_and_change_nothing() {
    let api = Mock::start();
    let theirs = vec![
        foreign("A", "mail.shop.test", "192.0.2.25"),
        foreign("CNAME", "docs.shop.test", "pages.example"),
    ];
    api.account().records.clone_from(&theirs);
    let Some(project) = project(
        &api,
        &records("set", "fqdn: mail.shop.test, values: [10.0.0.1]"),
    ) else {
        return;
    };
    project
        .run(&["apply", "--yes"])
        .fails()
        .snapshot("foreign_record");
    project.edit("mail.shop.test", "docs.shop.test");
    project
        .run(&["apply", "--yes"])
        .fails()
        .snapshot("refused_record");
    project.edit(TOKEN, "another-token");
    project
        .run(&["plan"])
        .fails()
        .never_says("another-token")
        .snapshot("invalid_token");
    assert_eq!(api.account().records, theirs);
}
