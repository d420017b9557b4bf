# Brings this master's static pods to `version`, and to the settings in `config`.
# `running_config` is the same for the version that the cluster has so far.
printf %s "$config" >"$scratch/config.yaml"
kubeadm config validate --config "$scratch/config.yaml"
mark control-plane "$begun"
if [ "$reconfigures" = true ]; then
  # kubeadm renews a certificate with the names that it has, and makes a missing one anew.
  cp /etc/kubernetes/pki/ca.{crt,key} "$scratch"
  sed "/^kind: ClusterConfiguration$/a certificatesDir: $scratch" "$scratch/config.yaml" >"$scratch/aside.yaml"
  kubeadm init phase certs apiserver --config "$scratch/aside.yaml"
  mv "$scratch"/apiserver.{crt,key} /etc/kubernetes/pki
  if [ -f /etc/kubernetes/pki/etcd/ca.key ]; then
    mkdir "$scratch/etcd"
    cp /etc/kubernetes/pki/etcd/ca.{crt,key} "$scratch/etcd"
    for name in server peer; do kubeadm init phase certs "etcd-$name" --config "$scratch/aside.yaml"; done
    mv "$scratch"/etcd/{server,peer}.{crt,key} /etc/kubernetes/pki/etcd
  fi
fi
flags=(--patches "$home/patches" ${ignored:+--ignore-preflight-errors "$ignored"})
if [ "$is_first" = true ]; then
  printf %s "$running_config" >"$scratch/running.yaml"
  retry kubeadm init phase upload-config all --config "$scratch/running.yaml"
  kubeadm upgrade apply --yes "v$version" "${flags[@]}"
  if [ "$reconfigures" = true ]; then
    retry kubeadm init phase addon kube-proxy --config "$scratch/config.yaml"
    retry kubectl --namespace kube-system rollout restart daemonset/kube-proxy
  fi
else
  retry kubeadm upgrade node "${flags[@]}"
fi
mark control-plane "$settings"
