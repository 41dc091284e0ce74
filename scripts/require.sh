#!/bin/sh
# Installs the Debian package of each PROGRAM:PACKAGE whose program is missing, and says so first.
set -eu

for bin in /usr/sbin /usr/lib/postgresql/*/bin; do PATH="$PATH:$bin"; done
missing=""
for pair in "$@"; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install these, or their like on this system, and run again:$missing" >&2
    exit 1
fi
echo "About to install with apt-get:$missing" >&2
as_root="env"
[ "$(id -u)" = 0 ] || as_root="sudo"
$as_root apt-get update -qq
# shellcheck disable=SC2086 # One word for each package.
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
