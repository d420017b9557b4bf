# dump | load
# /backup has roles.sql, and NAME.OID.dump and NAME.OID.name for each database.
export PGOPTIONS='-c client_min_messages=warning -c log_min_error_statement=panic -c statement_timeout=0'
is_temporary="datname ~ '^lodestate_(restored|replaced)_'"
# A limit of -2 marks a database whose drop was cut short.
is_backed_up="datallowconn AND datname NOT IN ('template0', 'template1') AND datconnlimit <> -2 AND NOT $is_temporary"
# A database that another project has made. A restore replaces it only if the snapshot has it.
is_foreign="(coalesce(shobj_description(datdba, 'pg_authid'), '') LIKE 'Lodestate %' AND split_part(shobj_description(datdba, 'pg_authid'), '/', 1) <> 'Lodestate $PROJECT')"

dump() {
  sql --command 'SELECT system_identifier FROM pg_control_system()' >/tmp/origin
  pg_dumpall --roles-only --file /backup/roles.sql
  oids=$(sql --command "SELECT oid FROM pg_database WHERE $is_backed_up")
  for oid in $oids; do
    name=$(sql --command "SELECT datname FROM pg_database WHERE oid = $oid")
    file=/backup/$(printf %s "$name" | tr -c 'A-Za-z0-9_-' _).$oid
    sql --command "SELECT quote_ident(datname) FROM pg_database WHERE oid = $oid" >"$file.name"
    # restic compresses, and finds what is unchanged only if nothing else has.
    PGDATABASE=$name pg_dump --format custom --compress 0 --file "$file.dump"
  done
}

# Neither a template nor a database with a subscription can be dropped. The publisher's slot stays.
drop_temporary() {
  for database in $(sql --command "SELECT datname FROM pg_database d WHERE $is_temporary AND EXISTS (SELECT FROM pg_subscription WHERE subdbid = d.oid)"); do
    sql --dbname "$database" <<'SQL'
SELECT format('ALTER SUBSCRIPTION %I DISABLE', subname), format('ALTER SUBSCRIPTION %I SET (slot_name = NONE)', subname), format('DROP SUBSCRIPTION %I', subname)
  FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database() \gexec
SQL
  done
  printf '%s\n' "SELECT CASE WHEN datistemplate THEN format('ALTER DATABASE %I IS_TEMPLATE false', datname) END, format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database WHERE $is_temporary \\gexec" | sql
}

# Restores each database under another name, and then renames all of them in one transaction.
load() {
  export PGDATABASE=template1
  drop_temporary
  trap 'drop_temporary || true' EXIT
  # A role that exists keeps today's password.
  # shellcheck disable=SC2016
  sed '/^CREATE ROLE /{N;s/.*/DO $role$ BEGIN & EXCEPTION WHEN duplicate_object THEN NULL; END $role$;/;}' \
    /backup/roles.sql >/tmp/roles.sql
  sql --single-transaction --file /tmp/roles.sql >/dev/null
  printf '%s\n' "SELECT format('ALTER DATABASE %I RENAME TO lodestate_replaced_%s', datname, oid) FROM pg_database WHERE $is_backed_up AND NOT $is_foreign \\gexec" >/tmp/swap.sql
  count=0
  for file in /backup/*.name; do
    count=$((count + 1))
    stage "${file%.name}" "lodestate_restored_$count"
  done
  swap
}

# Restores the files $1.* as the database $2, and adds to the statements that swap.
stage() {
  # This is only about the database itself: its locale, owner, settings and grants.
  pg_restore --create --list --file /tmp/contents "$1.dump"
  sed -nE '/^[0-9]+; [0-9]+ [0-9]+ (ACL|COMMENT|SECURITY LABEL) - DATABASE /p' /tmp/contents >/tmp/list
  pg_restore --create --use-list /tmp/list --file /tmp/database.sql "$1.dump"
  options=$(sed -n 's/^CREATE DATABASE .* \(WITH TEMPLATE = template0 .*\);$/\1/p' /tmp/database.sql)
  [ -n "$options" ] || fail "$1.dump does not describe a database."
  sql --command "CREATE DATABASE $2 $options ALLOW_CONNECTIONS false" --command "REVOKE ALL ON DATABASE $2 FROM PUBLIC" \
    --command "ALTER DATABASE $2 ALLOW_CONNECTIONS true"
  # The schema public is the owner's, whose rights a materialized view is filled with.
  sed -n "s/^ALTER DATABASE .* OWNER TO /ALTER DATABASE $2 OWNER TO /p" /tmp/database.sql | sql
  timescale=$(grep ' EXTENSION - timescaledb *$' /tmp/contents || true)
  [ -z "$timescale" ] || sql --dbname "$2" --command 'CREATE EXTENSION IF NOT EXISTS timescaledb' --command 'SELECT timescaledb_pre_restore()'
  pg_restore --exit-on-error --dbname "$2" "$1.dump"
  [ -z "$timescale" ] || sql --dbname "$2" --command 'SELECT timescaledb_post_restore()'
  sql --dbname "$2" --command ANALYZE
  {
    printf '%s\n' "\\set name \`cat $1.name\`" \
      "SELECT format('ALTER DATABASE %I RENAME TO lodestate_replaced_%s', datname, oid) FROM pg_database WHERE quote_ident(datname) = :'name' AND $is_foreign \\gexec"
    printf 'GRANT CONNECT, TEMPORARY ON DATABASE %s TO PUBLIC;\nALTER DATABASE %s RENAME TO %s;\n' "$2" "$2" "$(cat "$1.name")"
    sed '/^CREATE DATABASE /d; /^\\connect /d; /^\\encoding /d' /tmp/database.sql
  } >>/tmp/swap.sql
}

# A rename holds new sessions off, and waits five seconds for the old ones to end.
swap() {
  while sleep 0.2; do
    sql --command "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname <> 'template1'" >/dev/null || true
  done &
  code=0
  sql --single-transaction --file /tmp/swap.sql >/dev/null || code=$?
  kill $!
  return "$code"
}

"$@"
