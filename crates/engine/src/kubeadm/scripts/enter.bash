# Runs `kubeadm init` or `kubeadm join`. Its settings hold a token, and so stay in memory.
printf %s "$config" >"$scratch/config.yaml"
# Of a misspelt setting, those only warn.
kubeadm config validate --config "$scratch/config.yaml"
for index in "${!mark_names[@]}"; do mark "${mark_names[index]}" "${mark_values[index]}"; done
mark stage joining
kubeadm "${command[@]}" --config "$scratch/config.yaml"
mark stage member
