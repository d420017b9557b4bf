# Gives the kubelet the cluster's settings, and starts it anew.
retry kubeadm upgrade node phase kubelet-config --patches "$home/patches"
# kubeadm wrote this flag up to 1.34, and the kubelet refuses it from 1.35 on.
sed -i -E 's/ ?--pod-infra-container-image=[^ "]*//' /var/lib/kubelet/kubeadm-flags.env
systemctl restart kubelet
# Its Node would stay ready for most of a minute without it, and the run would go on to the next.
process() { systemctl show --property MainPID --value kubelet; }
started=$(process)
sleep 8
if [ "$started" = 0 ] || [ "$(process)" != "$started" ]; then
  fail "error: the kubelet does not keep running: $(journalctl --identifier kubelet --lines 1 --output cat)"
fi
mark kubelet "$settings"
