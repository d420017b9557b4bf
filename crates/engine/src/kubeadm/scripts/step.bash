# Comes next in every script that changes something.
#
# A step goes on to its end if the run is killed, so it writes to a log and not to the
# connection. The next run waits for its lock. What it has to return goes to descriptor 3.
umask 022
exec 9>"$step_lock"
flock 9
log=/var/log/lodestate.log
install -m 600 /dev/null $log
exec 3>&1 4>&2 >$log 2>&1
trap '' HUP
scratch=$(mktemp -d /run/lodestate.XXXXXX)
finish() {
  local code=$?
  rm -rf "$scratch"
  [ $code != 0 ] || return 0
  # What kubeadm prints before its error is its progress.
  from=$(grep -n '^error' $log | tail -n 1 | cut -d: -f1) || from=1
  tail -n "+$from" $log | grep -v '^To see the stack trace' | tail -n 12 | cut -c-400 >&4
}
trap finish EXIT

fail() {
  echo "$1"
  exit 1
}

# Notes how far the server has come, in a way that outlasts a power cut.
mark() {
  mkdir -p "$home/marks"
  (umask 077 && printf %s "$2" >"$home/marks/.new")
  sync "$home/marks/.new"
  mv "$home/marks/.new" "$home/marks/$1"
}

# An API server that has just started refuses everybody for a moment.
retry() {
  for _ in 1 2 3 4; do
    "$@" && return
    sleep 5
  done
  "$@"
}

# Ends the containers of these names in kube-system, and the kubelet starts them again.
restart_containers() {
  local name id
  for name; do
    for id in $(ctr --namespace k8s.io containers list --quiet \
      "labels.\"io.kubernetes.pod.namespace\"==kube-system,labels.\"io.kubernetes.container.name\"==$name"); do
      ctr --namespace k8s.io tasks kill --signal KILL "$id" 2>/dev/null || true
    done
  done
}
