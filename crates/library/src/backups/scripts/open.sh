# Makes sure that there is a repository, and that it opens with RESTIC_PASSWORD.
set -eu
no_repository=10 wrong_password=12

# By itself restic would go on trying for a quarter of an hour, for a missing bucket too.
try() {
  deadline=$(($(date +%s) + 90))
  : >/tmp/complaint
  restic cat config --no-lock >/dev/null 2>/tmp/complaint &
  while kill -0 $! 2>/dev/null; do
    if grep -q 'bucket does not exist' /tmp/complaint; then
      kill $!
      return "$no_repository"
    fi
    [ "$(date +%s)" -lt "$deadline" ] || kill $!
    sleep 0.2
  done
  wait $!
}

code=0
try || code=$?
case $code in
  0) exit ;;
  "$no_repository") exec restic init ;;
  "$wrong_password") ;;
  *) cat /tmp/complaint >&2 && exit "$code" ;;
esac

printf '%s\n' "$RESTIC_PASSWORD" >/tmp/new
printf '%s\n' "$FORMER_PASSWORDS" >/tmp/former
while IFS= read -r RESTIC_PASSWORD; do
  if [ -n "$RESTIC_PASSWORD" ] && try; then
    restic unlock --quiet
    # Others may still need the old key, and a preview takes nothing from them.
    if [ "${PREVIEW:-}" ]; then change=add; else change=passwd; fi
    exec restic key "$change" --new-password-file /tmp/new --retry-lock 25m
  fi
done </tmp/former
echo "The repository exists, and this is not its password. It is left as it is." >&2
exit "$wrong_password"
