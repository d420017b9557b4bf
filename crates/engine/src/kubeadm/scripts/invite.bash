# Returns a join command, and for a new master also the key of the uploaded certificates.
retry kubeadm token create --kubeconfig /etc/kubernetes/admin.conf --ttl 30m --print-join-command >&3
if [ "$config" ]; then
  printf %s "$config" >"$scratch/config.yaml"
  retry kubeadm init phase upload-certs --upload-certs --config "$scratch/config.yaml" >"$scratch/output"
  tail -n 1 "$scratch/output" >&3
fi
