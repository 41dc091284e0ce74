#!/bin/sh
# Builds the wheel, installs it into a new virtual environment, and runs this folder's tests from
# outside the repository, against a throwaway MariaDB. PROFILE=dev builds sooner.
set -eu
cd "$(dirname "$0")/../.."

scripts/require.sh cc:gcc mariadbd:mariadb-server python3:python3
python3 -c 'import ensurepip' 2>/dev/null || scripts/require.sh ensurepip:python3-venv
work=$(mktemp -d) server=""
trap '[ -z "$server" ] || { kill "$server"; wait "$server"; }; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
python3 -m venv "$work/venv"
PATH="$work/venv/bin:$PATH:/usr/sbin"
pip install --quiet maturin ruff mypy types-PyMySQL --requirement examples/pytest/requirements.txt

ruff format --check --no-cache .
ruff check --no-cache .
mypy --cache-dir "$work/mypy" examples/pytest/conftest.py tests/it/support/*.py
maturin build --quiet --profile "${PROFILE:-release}" --out "$work/wheels"
pip install --quiet "$work"/wheels/*.whl

set -- --no-defaults --datadir="$work/data" --user="$(id -un)"
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
mariadb-install-db "$@" --auth-root-authentication-method=normal >/dev/null
mariadbd "$@" --bind-address=127.0.0.1 --port="$port" --socket="$work/socket" >"$work/log" 2>&1 &
server=$!
export ROWFERRY_URL="mysql://root:@127.0.0.1:$port/test"

cp -r examples "$work"
cd "$work"
rowferry load examples/data/orders.csv --create --wait 60s --quiet
pytest --quiet examples/pytest
