# What each script that talks to a server starts with.
set -eu
export PGCONNECT_TIMEOUT=10
if [ "${CA_CERTIFICATE:-}" ]; then
  export PGSSLROOTCERT=/tmp/ca.pem
  printf '%s\n' "$CA_CERTIFICATE" >"$PGSSLROOTCERT"
fi

sql() {
  psql --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 "$@"
}

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# A Service and a network policy take a moment to know a new pod.
deadline=$(($(date +%s) + 60))
until pg_isready --quiet; do
  [ "$(date +%s)" -lt "$deadline" ] || fail "The server at $PGHOST:$PGPORT does not answer: $(sql --command '' 2>&1)"
  sleep 1
done
