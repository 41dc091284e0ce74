#!/bin/sh
# Builds rowferry, loads a sample file twice, and shows the rows. It works in a throwaway MariaDB,
# or in the database of ROWFERRY_URL, where it leaves a table called rowferry_quickstart.
set -eu
cd "$(dirname "$0")/.."

scripts/require.sh cc:gcc
echo "Building rowferry; the first time takes a few minutes."
cargo build --locked --quiet --bin rowferry --example show_rows
built="${CARGO_TARGET_DIR:-$PWD/target}/debug"
PATH="$built:$built/examples:$PATH:/usr/sbin"

work=$(mktemp -d) server=""
trap '[ -z "$server" ] || { kill "$server"; wait "$server"; }; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

if [ -z "${ROWFERRY_URL:-}" ]; then
    scripts/require.sh mariadbd:mariadb-server
    echo "Starting a throwaway MariaDB."
    set -- --no-defaults --datadir="$work/data" --user="$(id -un)"
    mariadb-install-db "$@" --auth-root-authentication-method=normal >/dev/null
    mariadbd "$@" --skip-networking --socket="$work/socket" --log-error="$work/log" >/dev/null 2>&1 &
    server=$!
    export ROWFERRY_URL="mysql://root:@localhost/test?socket=$work/socket&ssl-mode=disabled"
fi

# `seed` picks the schema of the server at hand. With no data file beside it, it empties nothing.
table=rowferry_quickstart
mkdir "$work/schema"
for kind in mysql doris starrocks; do
    sed "s/orders/$table/" "sql/orders.$kind.sql" >"$work/schema/schema.$kind.sql"
done
rowferry seed "$work/schema" --wait 60s --quiet

for _ in 1 2; do
    printf '\n$ rowferry load examples/data/orders.csv --table %s\n' "$table"
    rowferry load examples/data/orders.csv --table "$table"
done
printf '\nThe rows of %s:\n' "$table"
show_rows "SELECT * FROM $table ORDER BY id"
