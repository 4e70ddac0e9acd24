#!/bin/sh
# Usage: system-sandbox.sh TEST-BINARY ARGS...
# Runs the system tests, for `go test -exec`, with no network but loopback and with
# processes, mounts and scratch space of their own, which end when they do.
set -eu

fail() {
  echo "make test-system: $*" >&2
  exit 1
}

if [ $$ = 1 ]; then
  ip link set lo up
  mount -t tmpfs -o mode=0755 scratch /run
  mkdir /run/checkout /run/lab
  # The unit hides /home and /tmp from the service, and the checkout has its provider.
  mount --rbind "$(dirname "$0")/.." /run/checkout
  cd /run/checkout/e2e
  # No exec: the first process of a namespace has orphans to reap.
  TMPDIR=/run/lab ROTATORD_SANDBOX=1 "$@"
  exit
fi

isolate="unshare --net --mount --pid --mount-proc --kill-child"
$isolate true || fail "this machine does not allow new namespaces"

# systemd makes cgroups below the one that it starts in, and no namespace takes
# them away. So it starts in a new one, in each hierarchy that it uses.
cgroups='' sandbox=''
add_cgroup() {
  [ -e "$1/cgroup.procs" ] || return 0
  cgroup=$1$(sed -n "s/^[0-9]*:$2://p" /proc/self/cgroup)/rotatord-test-$$
  mkdir "$cgroup" || fail "this machine does not allow a new cgroup in $1"
  cgroups="$cgroups $cgroup"
}

clean_up() {
  [ -z "$sandbox" ] || kill -KILL "$sandbox"
  for cgroup in $cgroups; do
    # The kernel takes a moment to end the processes.
    for _ in $(seq 300); do
      find "$cgroup" -depth -type d -delete 2>/dev/null && continue 2
      sleep 0.2
    done
    fail "could not remove $cgroup"
  done
}
trap clean_up EXIT
trap 'exit 1' HUP INT QUIT TERM

add_cgroup /sys/fs/cgroup ''
add_cgroup /sys/fs/cgroup/unified ''
add_cgroup /sys/fs/cgroup/systemd name=systemd
[ -n "$cgroups" ] || fail "systemd needs cgroups, and /sys/fs/cgroup has none"

(
  for cgroup in $cgroups; do echo 0 >"$cgroup/cgroup.procs"; done
  # shellcheck disable=SC2086 # A command and its options.
  exec setpriv --pdeathsig KILL $isolate "$0" "$@"
) &
sandbox=$! status=0
wait "$sandbox" || status=$?
sandbox=''
exit "$status"
