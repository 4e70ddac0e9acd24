#!/bin/sh
# Unpacks Debian 12's Patroni into .tools/patroni, unless it is there.
# Installing the package instead would add a service to the machine.
set -eu
cd "$(dirname "$0")/.."

version=3.0.2
# Debian replaces these with each security fix, so that a pin would stop resolving.
libraries="python3-dateutil python3-dnspython python3-etcd python3-psutil python3-psycopg2 python3-six python3-urllib3 python3-yaml"
system="python3 libpq5 libyaml-0-2"
prefix=$PWD/.tools/patroni

works() { [ "$("$1/bin/patroni" --version 2>/dev/null)" = "patroni $version" ]; }

fail() {
  echo "$0: $1" >&2
  exit 1
}

has_system() {
  for package in $system; do
    [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || return 1
  done
}

works "$prefix" && exit
command -v apt-get >/dev/null || fail "Patroni $version comes from Debian 12, and this machine has no apt-get"

echo "Installing into .tools/patroni: patroni=$version"
if [ "$(id -u)" = 0 ]; then
  apt-get update -qq
  # shellcheck disable=SC2086 # One word for each package.
  has_system || DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $system
fi
has_system || fail "run this first: sudo apt-get install $system"

mkdir -p .tools
work=$(mktemp -d "$prefix.XXXXXX")
trap 'rm -rf "$work"' EXIT
# shellcheck disable=SC2086 # Likewise.
(cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "patroni=$version-*" $libraries) ||
  fail "cannot download Patroni $version, which needs Debian 12's package lists: sudo apt-get update"
for deb in "$work"/*.deb; do
  dpkg-deb --extract "$deb" "$work/new"
done

mkdir "$work/new/bin"
cat >"$work/new/bin/patroni" <<'LAUNCHER'
#!/usr/bin/python3 -IS
# Debian's interpreter, with none of the machine's own libraries.
import os, socket, sys
sys.path.append(os.path.join(os.path.dirname(__file__), "../usr/lib/python3/dist-packages"))
# Python's HTTP server would ask DNS for the name of its own address.
socket.getfqdn = lambda name="": name
from patroni.__main__ import main
if __name__ == "__main__":
    main()
LAUNCHER
chmod +x "$work/new/bin/patroni"
works "$work/new" || fail "Patroni does not run: $("$work/new/bin/patroni" --version 2>&1)"
rm -rf "$prefix"
mv "$work/new" "$prefix"
