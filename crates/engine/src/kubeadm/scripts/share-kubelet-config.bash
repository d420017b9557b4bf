# Stores the kubelets' settings in the cluster, from where each node takes them.
printf %s "$config" >"$scratch/config.yaml"
kubeadm config validate --config "$scratch/config.yaml"
retry kubeadm init phase upload-config kubelet --config "$scratch/config.yaml"
