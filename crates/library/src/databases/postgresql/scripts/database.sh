# create [EXTENSION]... | drop
# The comment on the role says whose it is. MARK without its last word names the project and the
# database; that word tells which address of the server was used last.

ask() {
  sql --set role="$ROLE" --set database="$DATABASE" --set mark="$MARK" "$@"
}

comment=$(echo "SELECT coalesce(shobj_description(oid, 'pg_authid'), 'none') FROM pg_roles WHERE rolname = :'role'" | ask)
owner=$(echo "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = :'database'" | ask)

create() {
  if [ -n "$owner" ] && [ "$owner" != "$ROLE" ]; then
    fail "The database $DATABASE exists, and belongs to the role $owner. Make that the arg user, or choose another database."
  fi
  if [ -n "$comment" ] && [ "${comment% *}" != "${MARK% *}" ] && [ -z "${ADOPT:-}" ]; then
    fail "The role $ROLE exists, and was not made for this database of this project. To take it over, set adopt: true."
  fi
  ask --set is_new="$([ -z "$comment" ] && echo true || echo false)" <<'SQL'
BEGIN;
\if :is_new
CREATE ROLE :"role" LOGIN;
\endif
COMMENT ON ROLE :"role" IS :'mark';
SELECT format('GRANT %I TO CURRENT_USER', :'role') WHERE current_setting('is_superuser') = 'off' \gexec
COMMIT;
SELECT format('CREATE DATABASE %I OWNER %I ALLOW_CONNECTIONS false', :'database', :'role')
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
  # Another project has adopted it, or this one reaches the same server by a new address.
  [ "$comment" = "$MARK" ] || return 0
  if [ "$owner" = "$ROLE" ]; then
    echo 'DROP DATABASE :"database" WITH (FORCE)' | ask
  fi
  echo 'DROP ROLE :"role"' | ask
}

"$@"
