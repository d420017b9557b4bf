# A kubelet renews its own certificate until that has expired. Then it has to ask as a new one would.
(umask 077 && printf %s "$kubeconfig" >/etc/kubernetes/bootstrap-kubelet.conf)
rm -f /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client-*
systemctl restart kubelet
for _ in $(seq 120); do
  [ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ] || break
  sleep 1
done
rm /etc/kubernetes/bootstrap-kubelet.conf
[ -e /var/lib/kubelet/pki/kubelet-client-current.pem ] || fail "the kubelet got no certificate: see journalctl -u kubelet"
