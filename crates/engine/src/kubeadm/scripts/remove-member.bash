# Takes the etcd member at `address` out of the cluster, by way of this master's own.
etcdctl() {
  local keys=/etc/kubernetes/pki/etcd
  kubectl --namespace kube-system exec "etcd-$node" -- etcdctl --endpoints https://127.0.0.1:2379 \
    --cacert $keys/ca.crt --cert $keys/server.crt --key $keys/server.key "$@"
}
remove() {
  local members id
  members=$(etcdctl member list) || return
  id=$(awk -F ', ' -v url="https://$address:2380" '$4 == url {print $1}' <<<"$members")
  [ -z "$id" ] || etcdctl member remove "$id"
}
retry remove
