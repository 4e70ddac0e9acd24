#!/bin/sh
# Usage: install.sh BINARY EXTRAS DESTDIR PREFIX
# Lays out an installation. EXTRAS holds the manual pages and the completions.
# `make install`, the packages and the tarball all come from here.
set -eu
umask 022

binary=$1 extras=$2 root=$3$4 prefix=$4
deploy=$(dirname "$0")/..

put() {
	folder=$root/$1
	shift
	mkdir -p "$folder"
	install -m 0644 "$@" "$folder"
}

mkdir -p "$root/bin" "$root/lib/systemd/system" "$root/lib/sysusers.d"
install -m 0755 "$binary" "$root/bin/rotatord"
ln -sf rotatord "$root/bin/rotate"

sed "s|^ExecStart=/usr/bin/|ExecStart=$prefix/bin/|" "$deploy/rotatord.service" >"$root/lib/systemd/system/rotatord.service"
install -m 0644 "$deploy/rotatord.sysusers" "$root/lib/sysusers.d/rotatord.conf"

put share/rotatord "$deploy/rotatord.hcl" "$deploy/alerts.yml"
put share/rotatord/iam "$deploy"/iam/*.json
put share/doc/rotatord "$deploy"/../docs/*.md
put share/man/man1 "$extras"/man/*
put share/bash-completion/completions "$extras"/bash/*
put share/zsh/site-functions "$extras"/zsh/*
put share/fish/vendor_completions.d "$extras"/fish/*
