# Renews the control plane's certificates, for which it needs no API server.
printf %s "$config" >"$scratch/config.yaml"
mark renewal begun
kubeadm certs renew all --config "$scratch/config.yaml"
restart_containers etcd kube-apiserver kube-controller-manager kube-scheduler
# That ends its back-off for the containers that have been crashing.
systemctl restart kubelet
rm "$home/marks/renewal"
