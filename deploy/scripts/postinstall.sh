#!/bin/sh
# Creates the user, and moves a running daemon to the new binary. It never
# enables the service, which has no settings yet.
set -eu

if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers rotatord.conf
elif ! getent passwd rotatord >/dev/null; then
	useradd --system --user-group --home-dir /var/lib/rotatord --shell /usr/sbin/nologin rotatord
fi
[ -d /var/lib/rotatord ] || install -d -o rotatord -g rotatord -m 0750 /var/lib/rotatord

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	# Without waiting: a batch in flight may take a long time to reach a safe point.
	systemctl try-restart --no-block rotatord.service
fi
