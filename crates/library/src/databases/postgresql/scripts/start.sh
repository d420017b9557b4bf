# Makes a data folder if the volume is empty, sets the password, and becomes the server. Each argument
# is a line of its settings. The official image's entry point sets a password only in a new folder.
set -eu

if [ ! -s "$PGDATA/PG_VERSION" ]; then
  rm -rf "$PGDATA.new"
  for other in /data/*; do
    if [ -e "$other" ] && [ "$other" != /data/lost+found ]; then
      echo "The volume has $other, and no data that user $(id -u) can read in $PGDATA. No empty database is made beside that." >&2
      exit 1
    fi
  done
  initdb --pgdata "$PGDATA.new" --username "$PGUSER" --encoding UTF8 --auth-local trust --auth-host scram-sha-256 >/dev/null
  mv "$PGDATA.new" "$PGDATA"
fi
written=$(cat "$PGDATA/PG_VERSION")
own=$(postgres --version | sed 's/^[^0-9]*\([0-9]*\).*/\1/')
if [ "$written" != "$own" ]; then
  echo "The volume has the data of PostgreSQL $written, which $own cannot read. Go back to an image of $written." >&2
  exit 1
fi
# The kubelet may have opened it to the group, which the server refuses.
chmod 700 "$PGDATA"

printf '%s\n' 'local all all trust' 'host all all all scram-sha-256' >/tmp/pg_hba.conf
printf '%s\n' "include '$PGDATA/postgresql.conf'" "hba_file = '/tmp/pg_hba.conf'" \
  "unix_socket_directories = '/tmp'" "listen_addresses = '*'" "$@" >/tmp/postgresql.conf

pg_ctl start --silent --timeout 86400 --options '-c config_file=/tmp/postgresql.conf -c listen_addresses='
# psql sends only a hash, so no log can have the password.
printf '%s\n' "$POSTGRES_PASSWORD" "$POSTGRES_PASSWORD" |
  psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --command '\password' \
    --command 'REVOKE ALL ON DATABASE postgres, template1 FROM PUBLIC' 2>/tmp/complaint ||
  { cat /tmp/complaint >&2 && exit 1; }
pg_ctl stop --silent --timeout 86400 --mode fast
exec postgres -c config_file=/tmp/postgresql.conf
