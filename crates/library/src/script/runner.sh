#!/bin/sh
# Runs the steps in order until one fails or the container is stopped, then cleans up once.
status=0
stopped=

# The whole process group is told, since a step's shell does not pass the signal on.
trap 'stopped=1; trap "" TERM INT; kill -TERM 0' TERM INT

step() {
  [ "$status" -eq 0 ] || return 0
  [ -z "$stopped" ] || { status=143; return 0; }
  # A trap waits for a command in the foreground, but interrupts `wait`.
  "$@" &
  child=$!
  [ -z "$stopped" ] || kill -KILL "$child"
  wait "$child"
  status=$?
  if [ -n "$stopped" ] && [ "$status" -gt 128 ]; then
    wait "$child"
    ended=$?
    [ "$ended" -eq 127 ] || status=$ended
  fi
  [ "$status" -eq 0 ] || echo "$* ended with status $status" >&2
}

cleanup() {
  trap '' TERM INT
  "$@" || echo "$* ended with status $?" >&2
}

