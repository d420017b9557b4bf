# backup [patiently] | list | fetch ID | stage ID | swap
set -eu
incomplete=3 locked=11
staging=.lodestate-restore

# Runs restic, and waits about so many times ten seconds for others' locks. It clears only those
# that nobody has renewed for half an hour.
with_lock() {
  rounds=$1
  shift
  while :; do
    restic unlock --quiet || return
    status=0
    restic "$@" --retry-lock 10s || status=$?
    rounds=$((rounds - 1))
    if [ "$status" != "$locked" ] || [ "$rounds" = 0 ]; then return "$status"; fi
  done
}

backup() {
  tag=origin=${ORIGIN:-$(cat /tmp/origin)}
  code=0
  with_lock 240 backup /backup --host "$SOURCE" --tag "$tag" \
    --exclude '/backup/*/lost+found' --exclude "/backup/*/$staging*" >/tmp/summary || code=$?
  if [ "$code" = "$incomplete" ]; then
    restic tag --quiet --retry-lock 5m --add incomplete "$(sed -n 's/^snapshot \(.*\) saved$/\1/p' /tmp/summary)"
  fi
  [ "$code" = 0 ] || exit "$code"
  cat /tmp/summary
  # Only this life of the data expires its snapshots, so a new, empty one takes none of the old.
  if [ "${1:-}" ]; then rounds=240; else rounds=1; fi
  # shellcheck disable=SC2086
  with_lock "$rounds" forget --quiet --prune --host "$SOURCE" --tag "$tag" --group-by host,tags $RETENTION || code=$?
  if [ "$code" = "$locked" ]; then
    echo "The repository is in use, so old snapshots expire with a later backup."
  else
    exit "$code"
  fi
}

list() {
  restic snapshots --no-lock --json
}

fetch() {
  restic restore "$1:/backup" --target /backup --no-lock --verify
}

# Restores each volume into a folder of its own, while the workload runs.
stage() {
  rm -rf /backup/*/"$staging" /backup/*/"$staging-begun"
  restic ls "$1" /backup --no-lock >/tmp/volumes
  trap 'rm -rf /backup/*/"$staging"' EXIT
  for volume in /backup/*; do
    if grep -qxF "$volume" /tmp/volumes; then
      mkdir "$volume/$staging"
      restic restore "$1:$volume" --target "$volume/$staging" --no-lock --verify --sparse --exclude-xattr security.selinux
      has_any=yes
    else
      echo "The snapshot lacks the volume ${volume##*/}, which stays as it is."
    fi
  done
  [ "${has_any:-}" ] || exit 1
  trap - EXIT
}

# Moves what is in the folder $1 into $2.
move() {
  # shellcheck disable=SC2016
  find "$1" -mindepth 1 -maxdepth 1 ! -name lost+found ! -name "$staging*" -exec sh -c 'mv "$@" "$0"' "$2" {} +
}

# Puts those folders' content in place of the volumes'.
swap() {
  old=$staging-replaced-$(date +%s)
  trap undo EXIT
  for new in /backup/*/"$staging"; do
    [ -d "$new" ]
    mkdir "${new%/*}/$old"
    move "${new%/*}" "${new%/*}/$old"
    touch "$new-begun"
    move "$new" "${new%/*}"
  done
  trap '' TERM
  trap - EXIT
  rm -rf /backup/*/"$staging"* || true
}

undo() {
  for kept in /backup/*/"$old"; do
    [ -d "$kept" ] || continue
    volume=${kept%/*}
    if [ -e "$volume/$staging-begun" ]; then move "$volume" "$volume/$staging"; fi
    move "$kept" "$volume"
    rmdir "$kept"
  done
  rm -rf /backup/*/"$staging" /backup/*/"$staging-begun"
  echo "The swap is undone."
}

# Process 1 has to pass a signal on, so that restic frees its lock and a swap is undone.
{
  trap 'exit 143' TERM
  "$@"
} &
trap 'trap "" TERM; kill -TERM 0; wait; exit 143' TERM
wait $!
