# Carries the keys over if the sort of persistence has changed, and becomes the server. Each argument is
# a line of its settings. With a log, Valkey reads only that; without one, only dump.rdb.
set -eu
cd /data

printf '%s\n' 'repl-diskless-load swapdb' "$@" >/tmp/valkey.conf
case $PERSISTENCE in
  none) printf '%s\n' 'save ""' >>/tmp/valkey.conf ;;
  log)
    printf '%s\n' 'appendonly yes' >>/tmp/valkey.conf
    # A log may start with a dump, and Valkey takes over one of this name.
    if [ ! -d appendonlydir ] && [ -s dump.rdb ]; then
      cp dump.rdb partial.aof
      mv partial.aof appendonly.aof
    fi
    ;;
  snapshots)
    if [ -d appendonlydir ]; then
      valkey-server /tmp/valkey.conf --appendonly yes --port 0 --unixsocket /tmp/socket --requirepass "$REDISCLI_AUTH" &
      until valkey-cli -e -s /tmp/socket ping >/dev/null 2>&1; do
        kill -0 $!
        sleep 0.2
      done
      valkey-cli -e -s /tmp/socket shutdown save
      wait $!
      mv appendonlydir appendonlydir.old
    fi
    rm -rf appendonlydir.old
    ;;
esac
exec valkey-server /tmp/valkey.conf --requirepass "$REDISCLI_AUTH" --masterauth "$REDISCLI_AUTH"
