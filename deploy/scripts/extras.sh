#!/bin/sh
# Usage: extras.sh BINARY DIR
# Has a binary for this machine write its manual pages and completions.
set -eu

binary=$(cd "$(dirname "$1")" && pwd)/$(basename "$1") dir=$2

rm -rf "$dir"
mkdir -p "$dir/bin" "$dir/bash" "$dir/zsh" "$dir/fish"
"$binary" man "$dir/man"
gzip -9n "$dir"/man/*
for name in rotatord rotate; do
	# The binary takes its commands from the name that it is run under.
	ln -s "$binary" "$dir/bin/$name"
	"$dir/bin/$name" completion bash >"$dir/bash/$name"
	"$dir/bin/$name" completion zsh >"$dir/zsh/_$name"
	"$dir/bin/$name" completion fish >"$dir/fish/$name.fish"
done
