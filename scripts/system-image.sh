#!/bin/sh
# Installs what `make test-system` needs, unless it is there: systemd-nspawn on
# this machine, and a small Debian to boot in .tools/system/image.
set -eu
cd "$(dirname "$0")/.."

release=bookworm
# What a server has anyway, what the package recommends, and what the boot script calls.
packages=systemd,systemd-sysv,dbus,sudo,ca-certificates,git,tzdata,e2fsprogs,xfsprogs,fdisk

fail() {
  echo "make test-system: $*" >&2
  exit 1
}

need() {
  command -v "$1" >/dev/null && return
  command -v apt-get >/dev/null || fail "$1 is missing, and there is no apt-get to install it with"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$2"
}

mirror() {
  # shellcheck disable=SC2016 # The field is apt's.
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1
}

[ "$(id -u)" = 0 ] || fail "it boots a container and attaches loop devices, so it must run as root"
need systemd-nspawn systemd-container
need ip iproute2

dir=$PWD/.tools/system
[ "$(cat "$dir/contents" 2>/dev/null)" != "$release $packages" ] || exit 0

need debootstrap debootstrap
[ -n "$(mirror)" ] || apt-get update -qq
[ -n "$(mirror)" ] || fail "apt on this machine has no Debian mirror to take $release from"

echo "Installing into .tools/system: Debian $release with $packages"
rm -rf --one-file-system "$dir"
# Only root may enter: the image has setuid programs, and gets no updates.
install -d -m 0700 "$dir"
# Whatever debootstrap mounts ends with its namespace.
unshare --mount debootstrap --variant=minbase --include="$packages" "$release" "$dir/image" "$(mirror)" >"$dir/log" 2>&1 ||
  fail "debootstrap failed: $(tail "$dir/log")"
rm -f "$dir"/image/var/cache/apt/archives/*.deb
echo "$release $packages" >"$dir/contents"
