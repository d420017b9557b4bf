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

#[test]
fn a_name_changes_to_a_cname_in_one_batch_and_status_checks_it() {
    let api = Mock::start();
    let Some(project) = project(
        &api,
        &records("www", "fqdn: www.shop.test, values: [10.0.0.1]"),
    ) else {
        return;
    };
    project.apply();
    project.edit("10.0.0.1", "lb.example");
    project.apply();
    assert_eq!(contents(&api), ["lb.example 1 false"]);
    assert_eq!(api.account().batches, 2);

    project.run(&["status"]).ok();
    api.account().records[0]["content"] = "elsewhere.example".into();
    project
        .run(&["status"])
        .code(3)
        .says("leads to elsewhere.example");
    api.account().records.clear();
    project.run(&["status"]).code(3).says("it does not exist");
    project.edit(TOKEN, "expired");
    project.run(&["status"]).code(3).says("unknown");
}

#[test]
fn many_names_are_read_in_few_requests() {
    let api = Mock::start();
    api.account().page_size = Some(1000);
    let names = (0..60).map(|index| {
        records(
            &format!("n{index}"),
            &format!("fqdn: n{index}.shop.test, values: [10.0.0.1]"),
        )
    });
    let Some(project) = project(&api, &String::from_iter(names)) else {
        return;
    };
    project.apply();
    assert_eq!(contents(&api).len(), 60);
    api.account().reads = 0;
    project.assert_no_changes();
    assert!(api.account().reads < 30);
}
