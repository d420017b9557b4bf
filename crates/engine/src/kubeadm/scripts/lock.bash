# Holds the lock of a whole run, until the run ends or falls silent.
exec 8>/run/lodestate-run.lock
flock --timeout "$timeout" 8 || exit 0
echo locked
while read -r -t 60 _; do :; done
