#!/bin/sh
# Stops the service on removal ("remove" from dpkg, 0 from rpm), not on upgrade.
# The user and /var/lib/rotatord stay: a journal or a Terraform state may be there.
set -eu

case "${1-}" in
remove | 0)
	if [ -d /run/systemd/system ]; then
		systemctl disable --now rotatord.service
	fi
	;;
esac
