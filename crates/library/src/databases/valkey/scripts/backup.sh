# dump | load
set -eu

server() {
  valkey-cli -e -h "$HOST" -p "$PORT" "$@"
}

# The value of the field $1 in what the server tells about itself.
told() {
  server info >/tmp/info
  tr -d '\r' </tmp/info | sed -n "s/^$1://p"
}

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

dump() {
  # Without a volume, each start is a new life of the data.
  told run_id >/tmp/origin
  server --rdb /backup/dump.rdb || replicate
}

# The client gets a dump of an older format, which has no room for hash fields that expire. A replica
# gets the newest, and takes as much memory as the server.
replicate() {
  valkey-server --dir /backup --save '' --port 0 --unixsocket /tmp/socket --loglevel warning \
    --databases "$(server config get databases | tail -n 1)" \
    --requirepass "$REDISCLI_AUTH" --masterauth "$REDISCLI_AUTH" --replicaof "$HOST" "$PORT" &
  idle=0
  until valkey-cli -s /tmp/socket info replication >/tmp/replica 2>&1 && grep -q master_link_status:up /tmp/replica; do
    grep -q master_sync_in_progress:1 /tmp/replica || idle=$((idle + 1))
    if [ "$idle" -ge 120 ] || ! kill -0 $! 2>/dev/null; then fail "The server's keys cannot be copied."; fi
    sleep 0.5
  done
  valkey-cli -e -s /tmp/socket shutdown save
  wait $!
}

# Serves the dump from this pod, and has the server replicate that. It keeps its old keys until
# it has all the new ones, and writes them to its volume in whatever way it persists.
load() {
  [ -s /backup/dump.rdb ] || fail "The snapshot has no dump.rdb."
  databases=$(server config get databases | tail -n 1)
  valkey-server --dir /backup --save '' --databases "$databases" --repl-diskless-sync-delay 0 \
    --loglevel warning --requirepass "$REDISCLI_AUTH" &
  until valkey-cli -e ping >/dev/null 2>&1; do
    kill -0 $! 2>/dev/null || fail "The snapshot's dump cannot be read."
    sleep 0.2
  done
  trap 'server replicaof no one >/dev/null' EXIT
  trap 'exit 143' TERM
  server replicaof "$POD_IP" 6379 >/dev/null
  idle=0
  until [ "$(told master_link_status)" = up ]; do
    [ "$(told master_sync_in_progress)" = 1 ] || idle=$((idle + 1))
    [ "$idle" -lt 120 ] || fail "The server cannot connect to this pod, at $POD_IP:6379. A network policy may be in the way."
    sleep 0.5
  done
  server replicaof no one >/dev/null
  while [ "$(told aof_rewrite_in_progress)$(told aof_rewrite_scheduled)$(told rdb_bgsave_in_progress)" != 000 ]; do
    sleep 0.2
  done
  [ "$(told aof_last_bgrewrite_status)" = ok ] || fail "The server has the keys, and cannot write them to its log."
  server save >/dev/null
}

# A Service and a network policy take a moment to know a new pod.
deadline=$(($(date +%s) + 60))
until timeout 10 valkey-cli -e -h "$HOST" -p "$PORT" ping >/tmp/answer 2>&1; do
  [ "$(date +%s)" -lt "$deadline" ] || fail "The server at $HOST:$PORT does not answer: $(cat /tmp/answer)"
  sleep 1
done
"$@"
