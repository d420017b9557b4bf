use lodestate_model::servers::Provision;

use super::*;

const SERVER: &str = "common.existing-server.v1";
const CLUSTER: &str = "k8s.kubeadm-cluster.v1";

/// A cluster of the master 203.0.113.1 and `workers` more servers.
fn made(args: &str, workers: u8) -> Result<Rehearsed> {
    let mut rehearsal = Rehearsal::new(crate::registry());
    let mut servers = Vec::from_iter((1..=1 + workers).map(|number| {
        let args = json!({"endpoint": format!("203.0.113.{number}")});
        let server = rehearsal.run(&format!("s{number}"), SERVER, args, json!({}));
        server.unwrap().outputs["server"].clone()
    }));
    rehearsal.answer_with::<Provision>(|question| {
        let connected = value("{id: uid, name: cluster, kubeconfig: credentials, has_nodes: true}");
        let question: Provision = serde_json::from_value(question.clone()).unwrap();
        json!({"connected": connected, "pending": false, "endpoints": question.endpoints()})
    });
    let inputs = json!({"masters": [servers.remove(0)], "workers": servers});
    let mut args = value(args);
    args["version"] = args.get("version").cloned().unwrap_or("1.34.3".into());
    rehearsal.run("cluster", CLUSTER, args, inputs)
}

#[test]
fn a_cluster_is_reached_at_the_servers_that_run_pods() {
    for (args, workers, hosts) in [
        ("{}", 0, json!(["203.0.113.1"])),
        ("{}", 1, json!(["203.0.113.2"])),
        (
            "scheduleOnMastersPolicy: always",
            1,
            json!(["203.0.113.1", "203.0.113.2"]),
        ),
        ("scheduleOnMastersPolicy: never", 0, json!([])),
    ] {
        let cluster = made(args, workers).unwrap();
        assert_eq!(
            cluster.outputs["k8sCluster"]["externalIps"], hosts,
            "{args}"
        );
        assert_eq!(cluster.warnings.len(), usize::from(hosts == json!([])));
    }
}

#[test]
fn settings_that_kubeadm_would_trip_over_are_refused_at_their_arg() {
    for (args, start) in [
        ("version: 1.30.9", "version: the oldest"),
        (
            "podSubnet: 10.244.0.1/16",
            "podSubnet: 10.244.0.1/16 is no subnet",
        ),
        ("podSubnet: 10.0.0.0/8", "podSubnet: 10.0.0.0/8 overlaps"),
        (
            "podSubnet: 10.244.0.0/24",
            "podSubnet: 10.244.0.0/24 is too small",
        ),
        (
            "images: {mirrors: {../x: 'https://a'}}",
            "images.mirrors: write",
        ),
        (
            "images: {mirrors: {docker.io: mirror}}",
            "images.mirrors: write",
        ),
        (
            "kubeadm: {clusterConfiguration: {networking: {podSubnet: 10.1.0.0/16}}}",
            "kubeadm.clusterConfiguration: set the arg `podSubnet`",
        ),
        (
            "kubeadm: {patches: {etcd/../../x: {}}}",
            "kubeadm.patches.etcd/../../x: a patch's name",
        ),
    ] {
        let refusal = refusal(made(args, 1));
        assert!(refusal.starts_with(start), "{args}\n{refusal}");
    }
}

#[test]
fn a_server_is_refused_at_the_arg_that_cannot_work() {
    for (args, start) in [
        ("endpoint: 'a.test:22'", "endpoint: "),
        ("{endpoint: a.test, hostname: My_Box}", "hostname: "),
        ("{endpoint: a.test, ssh: {jump: 'a,-b'}}", "ssh.jump: "),
        (
            "{endpoint: a.test, ssh: {hostKey: 'SHA256:abc'}}",
            "ssh.hostKey: ",
        ),
    ] {
        let mut rehearsal = Rehearsal::new(crate::registry());
        let refusal = refusal(rehearsal.run("one", SERVER, value(args), json!({})));
        assert!(refusal.starts_with(start), "{args}\n{refusal}");
    }
}
