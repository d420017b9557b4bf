# create [EXTENSION]... | drop
# The comment on the role says whose it is. MARK is PROJECT/DATABASE/ADDRESS, where the last two are
# digests, and the last tells by which address the server was reached.

ask() {
  sql --set role="$ROLE" --set database="$DATABASE" --set mark="$MARK" "$@"
}

comment=$(echo "SELECT coalesce(shobj_description(oid, 'pg_authid'), 'none') FROM pg_roles WHERE rolname = :'role'" | ask)
owner=$(echo "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = :'database'" | ask)

refuse() {
  takeover="To take it over, set $2."
  [ -z "${PREVIEW:-}" ] || takeover='A preview takes nothing over.'
  fail "The role $ROLE exists, and $1. Give the database and its user other names, and apply with --replace. $takeover"
}

create() {
  holder=${comment%%/*}
  holder=${holder#Lodestate }
  if [ -n "$owner" ] && [ "$owner" != "$ROLE" ]; then
    fail "The database $DATABASE exists, and belongs to the role $owner. Make that the arg user, or choose another database."
  fi
  case $comment in
    '' | "${MARK%/*}/"*) ;;
    "${MARK%%/*}/"*) fail "The role $ROLE is that of another database of this project. Give the arg user another name." ;;
    'Lodestate '*) [ "${ADOPT_FROM:-}" = "$holder" ] || refuse "belongs to the project $holder" "adoptFrom: $holder" ;;
    *) [ "${ADOPT:-}" ] || refuse "is not this project's" 'adopt: true' ;;
  esac
  ask --set is_new="$([ -z "$comment" ] && echo true || echo false)" <<'SQL'
BEGIN;
\if :is_new
CREATE ROLE :"role" LOGIN;
\endif
SELECT format('ALTER ROLE %I LOGIN', rolname) FROM pg_roles WHERE rolname = :'role' AND NOT rolcanlogin \gexec
COMMENT ON ROLE :"role" IS :'mark';
SELECT format('GRANT %I TO CURRENT_USER', :'role') WHERE current_setting('is_superuser') = 'off' \gexec
COMMIT;
SELECT format('CREATE DATABASE %I OWNER %I TEMPLATE template0 ALLOW_CONNECTIONS false', :'database', :'role')
  WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'database') \gexec
REVOKE ALL ON DATABASE :"database" FROM PUBLIC;
ALTER DATABASE :"database" ALLOW_CONNECTIONS true;
SQL
  for extension; do
    echo 'CREATE EXTENSION IF NOT EXISTS :"name" CASCADE' | PGDATABASE=$DATABASE sql --set name="$extension"
  done
  # psql sends only a hash, so no log can have the password.
  printf '%s\n' "$ROLE_PASSWORD" "$ROLE_PASSWORD" | ask --command '\password :"role"' 2>/tmp/complaint ||
    fail "$(cat /tmp/complaint)"
  printf 'The database %s is ready.\n' "$DATABASE"
}

drop() {
  if [ "$comment" != "$MARK" ] || [ "${owner:-$ROLE}" != "$ROLE" ]; then
    [ -z "$owner" ] || printf 'The database %s stays: another instance or role has taken it over.\n' "$DATABASE"
    return
  fi
  ask <<'SQL'
SET client_min_messages = warning;
DROP DATABASE IF EXISTS :"database" WITH (FORCE);
SELECT format('DROP ROLE %I', :'role') WHERE NOT EXISTS (SELECT FROM pg_database WHERE pg_get_userbyid(datdba) = :'role') \gexec
SQL
}

"$@"
