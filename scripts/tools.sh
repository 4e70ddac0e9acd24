#!/bin/sh
# Installs pinned tools from conda-forge into .tools, unless they are there.
# Usage: scripts/tools.sh [SET]...; without arguments, lab, aws5 and lint.
# The other sets are servers for the live tests. Patroni comes from Debian.
set -eu
cd "$(dirname "$0")/.."

pins() {
  case $1 in
    lab) echo terraform=1.15.5 opentofu=1.11.5 terraform-provider-aws=6.46.0 moto=5.1.22 flask=3.1 python=3.12 ;;
    aws5) echo terraform-provider-aws=5.100.0 ;;
    lint) echo golangci-lint=2.12.2 ;;
    etcd) echo etcd=3.4.16 ;;
    mongodb) echo mongodb=8.3.7 ;;
    opensearch) echo opensearch=3.5.0 ;;
    postgresql) echo postgresql=15.18 ;;
    *) echo "$0: no set of tools is named $1; there are lab, aws5, lint, etcd, mongodb, opensearch, postgresql and patroni" >&2; exit 2 ;;
  esac
}

# The installer records each package as conda-meta/NAME-VERSION-BUILD.json.
installed() {
  for pin in $2; do
    ls "$1/conda-meta/${pin%=*}-${pin#*=}"[-.]*.json >/dev/null 2>&1 || return 1
  done
}

installer() {
  for name in micromamba mamba conda; do
    command -v "$name" && return
  done
  echo "The test tools come from conda-forge, but none of micromamba, mamba and conda is on PATH." >&2
  echo "Install one (micromamba is a single file), then run this again." >&2
  exit 1
}

[ $# -gt 0 ] || set -- lab aws5 lint
for set in "$@"; do
  if [ "$set" = patroni ]; then
    scripts/patroni.sh
    continue
  fi
  prefix=$PWD/.tools/$set
  packages=$(pins "$set")
  installed "$prefix" "$packages" && continue

  program=$(installer)
  echo "Installing into .tools/$set: $packages"
  verb=create
  [ -f "$prefix/conda-meta/history" ] && verb=install
  # shellcheck disable=SC2086 # One word for each package.
  "$program" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge $packages
done
