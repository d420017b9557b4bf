//! Certificates that are about to end, or have ended.

use lodestate_testkit::{Server, eventually};
use serde_json::json;

use crate::scene::{Scene, assert_serves};

/// Has the cluster's authority sign the certificates of the API server and of the administrator
/// again, for the time from ten days ago until `days` from now.
fn age(master: &Server, days: i32) {
    master.read(&format!(
        r#"cd "$(mktemp -d)"
        keys=/etc/kubernetes/pki admin=/etc/kubernetes/admin.conf
        printf '[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\npolicy=any\ncopy_extensions=copy\n[any]\n' >config
        sign() {{
          : >index
          openssl x509 -in "$1" -x509toreq -key "$2" -copy_extensions copy -ext subjectAltName,extendedKeyUsage >request
          openssl ca -batch -notext -config config -preserveDN -md sha256 -cert $keys/ca.crt -keyfile $keys/ca.key -in request \
            -startdate "$(date -ud '-10 days' +%y%m%d%H%M%SZ)" -enddate "$(date -ud '{days} days' +%y%m%d%H%M%SZ)" -out "$1"
        }}
        sign $keys/apiserver.crt $keys/apiserver.key
        for part in certificate key; do sed -n "s/.*client-$part-data: //p" $admin | base64 -d >$part; done
        sign certificate key
        sed -i "s|client-certificate-data: .*|client-certificate-data: $(base64 -w0 certificate)|" $admin"#
    ));
}

#[track_caller]
fn assert_renewed(master: &Server) {
    master.read(
        "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -checkend $((300 * 86400))",
    );
    master.kubectl("get nodes");
}

#[test]
fn certificates_are_renewed_before_they_end_and_after() {
    let Some(scene) = Scene::new(2) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    scene.add_web("web", None);
    scene.expose("web");
    scene.apply();
    let authority = one.read("cat /etc/kubernetes/pki/ca.crt");
    let started = || one.read("pgrep kube-controller");

    age(one, 2);
    let before = started();
    scene.run(&["status"]).says("`lodestate apply` renews them");
    scene.apply().says("certificates on srv1");
    assert_renewed(one);
    eventually("a new controller manager", || {
        one.sh("pgrep kube-controller").exit_code == Some(0)
    });
    assert_ne!(started(), before);

    age(one, -1);
    one.sh("kubectl get nodes").fails();
    two.read("rm /var/lib/kubelet/pki/kubelet-client-*");
    scene.run(&["status"]).fails().says("expired");
    scene.set("web.args.files", json!({"/www/index.html": "renewed"}));
    scene.plan().ok().says("certificates on srv1");
    scene.apply();
    assert_renewed(one);
    assert_serves(two, "renewed");
    assert_eq!(one.read("cat /etc/kubernetes/pki/ca.crt"), authority);
}
