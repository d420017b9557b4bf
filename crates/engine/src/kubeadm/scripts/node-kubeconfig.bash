# Returns a short-lived kubeconfig with the identity of the node `node`.
printf %s "$config" >"$scratch/config.yaml"
kubeadm kubeconfig user --config "$scratch/config.yaml" --org system:nodes \
  --client-name "system:node:$node" --validity-period 1h >&3
