# Takes Kubernetes off the server. `disks` says what becomes of its volumes: keep, prune or erase.
mark stage leaving
if systemctl cat kubelet >/dev/null 2>&1; then systemctl disable --quiet --now kubelet lodestate-node.timer; fi

# kubeadm empties this folder, and would go on into a volume that is still mounted in it.
kubelet=$(realpath -m /var/lib/kubelet)
mounts() { findmnt --raw --noheadings --output TARGET | awk -v under="$kubelet/" 'index($0, under) == 1' | sort -r; }
for target in $(mounts); do umount "$(printf %b "$target")" || true; done
[ -z "$(mounts)" ] || fail "nothing was deleted, since this cannot be unmounted: $(mounts | head -n 1)"

if [ -e /etc/kubernetes/manifests/etcd.yaml ]; then
  mark etcd "$(sed -n 's/^ *- --data-dir=//p' /etc/kubernetes/manifests/etcd.yaml)"
fi
if [ -x /usr/local/bin/kubeadm ]; then
  # With these, kubeadm would wait for an API server that may be gone.
  rm -f /etc/kubernetes/{admin,super-admin}.conf
  kubeadm reset --force --skip-phases remove-etcd-member --cri-socket unix:///run/containerd/containerd.sock
  # It only warns of containers that it cannot stop.
  for task in $(ctr --namespace k8s.io tasks list --quiet); do ctr --namespace k8s.io tasks delete --force "$task"; done
fi
etcd=$(cat "$home/marks/etcd" 2>/dev/null || echo /var/lib/etcd)
rm -rf --one-file-system "${etcd:?}/member" /etc/kubernetes/tmp /var/lib/cni /run/flannel

# It leaves the network as it was.
for link in cni0 flannel.1; do ip link delete $link 2>/dev/null || true; done
ip route flush proto 149
for table in 'ip lodestate' {ip,ip6}' kube-proxy' 'inet kube-network-policies'; do
  nft delete table "$table" 2>/dev/null || true
done
for tool in iptables ip6tables; do
  rules=$($tool-save 2>/dev/null) || continue
  [ -z "$rules" ] || grep -vE 'KUBE-|CNI-|FLANNEL-' <<<"$rules" | $tool-restore
done
hosts=$(sed '/ # lodestate$/d' /etc/hosts)
printf '%s\n' "$hosts" >/etc/hosts

if [ -d "$volumes" ]; then
  case $disks in
    erase) find "$volumes" -mindepth 1 -maxdepth 1 -exec rm -rf --one-file-system {} + ;;
    prune) find "$volumes" -mindepth 1 -maxdepth 1 -type d -empty -delete ;;
  esac
fi
if [ -e "$home/marks/files" ]; then
  while read -r _ _ path; do rm -f "$path"; done <"$home/marks/files"
fi
config=/etc/containerd/config.toml
[ ! -e $config.before-lodestate ] || mv $config.before-lodestate $config
rm -f /usr/local/bin/{kubeadm,kubelet,kubectl} /etc/cni/net.d/10-flannel.conflist
systemctl daemon-reload
systemctl try-restart containerd 2>/dev/null || true
rm -rf "$home"
