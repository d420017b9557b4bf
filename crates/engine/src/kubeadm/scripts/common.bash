# Comes first in every script.
set -euo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
home=/etc/lodestate
volumes=/var/lib/lodestate/volumes
step_lock=/run/lodestate-step.lock

kubectl() {
  command kubectl --kubeconfig /etc/kubernetes/admin.conf \
    --server https://127.0.0.1:6443 --tls-server-name kubernetes "$@"
}
