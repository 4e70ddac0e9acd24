package script

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// expand spells out the short forms of the tables: WIPE is a forced format, and ?? a hole.
var expand = strings.NewReplacer("WIPE", "mkfs.xfs -f /dev/sdf", "??", Hole).Replace

var forced = map[string][]string{
	"tools": {
		`mkfs.ext4 /dev/sdf`, `mkfs.ext4 -qF -L data /dev/sdf`, `/sbin/mkfs -t ext4 /dev/sdf`, `mkfs -text4 /dev/sdf`,
		`mkfs /dev/sdf`, `mkfs --type=xfs -f /dev/sdf`, `mke2fs -t ext4 /dev/sdf`, `mkfs.btrfs --force /dev/sdf`,
		`mkfs.?? -f /dev/sdf`, `mkfs.xfs -f -n ftype=1 /dev/sdf`, `mkfs -t xfs -f -n ftype=1 /dev/sdf`, `mkfs.vfat /dev/sdf`,
		`wipefs -af /dev/sdf`, `dd if=/dev/zero of=/dev/sdf bs=1M count=8`, `sgdisk --zap-all /dev/sdf`,
		`parted -s /dev/sdf mklabel gpt`, `echo 'type=83' | sfdisk /dev/sdf`, `pvcreate -ff -y /dev/sdf`, `yes | pvcreate /dev/sdf`,
		`mdadm --create /dev/md0 --run -l 0 -n 2 /dev/sdf /dev/sdg`, `yes | mdadm -C /dev/md0 -l 0 -n 2 /dev/sdf /dev/sdg`,
		`cryptsetup -q luksFormat /dev/sdf /etc/key`, `zpool create -f tank /dev/sdf`, `zpool create -f tank nvme1n1`,
		`pvcreate /dev/sdf; vgcreate vg /dev/sdf; lvcreate -n data -l 100%FREE vg; mkfs.ext4 /dev/vg/data`,
		`blkdiscard /dev/sdf`, `mkswap /dev/sdf`, `shred -n 1 /dev/sdf`, `cat /dev/zero > /dev/sdf`,
	},
	"images": {
		`mkfs.ext4 -F /srv/disk.img`, `mkfs.ext4 -F ??/disk.img`, `mkfs.ext4 -q -F disk.img`, `mkfs.ext4 -F /srv/??.img 64M`,
		`mkfs.ext4 -F ??`, `mkfs.ext4 /dev/loop7`, `wipefs -a /srv/disk.img`,
		`mkfs.ext4 -F /tmp/TestEphemeral1/disk.img`, `mkfs.ext4 -F /srv/disk.img && touch /srv/disk.img`,
		`dd if=/dev/zero of=/srv/disk.img bs=1M count=1 conv=notrunc`,
		`truncate -s 1G /srv/other.img; mkfs.ext4 /srv/disk.img`,
		`loop=$(losetup -f --show /srv/disk.img); mkfs.ext4 "$loop"`,
		`blkid /srv/other.img || mkfs.ext4 -F /srv/disk.img`,
	},
	"a probe that guards nothing": {
		"WIPE\nblkid /dev/sdf", "# blkid /dev/sdf ||\nWIPE", `echo "blkid /dev/sdf"; WIPE`, `echo blkid /dev/sdf && WIPE`,
		`blkid /dev/sdf; WIPE`, `blkid /dev/sdf || true; WIPE`, `type=$(blkid /dev/sdf); WIPE`, `blkid /dev/sdf && WIPE`,
		`blkid /dev/sdg || WIPE`, `if ! blkid /dev/sdg; then WIPE; fi`, `[ -z "$(lsblk -no FSTYPE /dev/sdg)" ] && WIPE`,
		`blkid /dev/xvda1 && WIPE`, `if blkid /dev/sdf; then WIPE; fi`, `if ! blkid /dev/sdf; then echo blank; fi; WIPE`,
		`if blkid /dev/sdf; then echo kept; fi; WIPE`, `(blkid /dev/sdf && exit 0); WIPE`,
		`check() { blkid /dev/sdf && exit; }; WIPE`, `check() { blkid /dev/sdf && return; }; check; WIPE`,
		`blkid /dev/sdf || mkfs.xfs /dev/sdf; WIPE`, `mkfs.xfs /dev/sdf || WIPE`,
		`file -s /dev/sdf | grep -q data && WIPE`, `[[ $(file -s /dev/sdf) == *data* ]] && WIPE`,
		`for d in /dev/sdf /dev/sdg; do blkid /dev/sdf || mkfs.ext4 $d; done`,
		`command -v blkid && WIPE`, `set -e; lsblk -f; WIPE`, `blkid -V && WIPE`,
	},
	"a test that a new instance passes": {
		`[ -b /dev/sdf ] && WIPE`, `[ -f /var/lib/done ] || { WIPE; touch /var/lib/done; }`, `mountpoint -q /data || WIPE`,
		`grep -q /data /etc/fstab || WIPE`, `if ! mount | grep -q /data; then WIPE; fi`, `[ -d /data ] && exit; WIPE`,
		`if ! grep -qs /data /proc/mounts; then WIPE; fi`, `df -h | grep -q /data || WIPE`, `cloud-init-per once disk WIPE`,
		`until [ -e /dev/sdf ]; do sleep 1; done; WIPE`, `while true; do [ -b /dev/sdf ] && break; sleep 1; done; WIPE`,
		`while ! lsblk /dev/sdf; do sleep 1; done; WIPE`, `[ "$(id -u)" -eq 0 ] || exit 1; WIPE`,
		`if [ "$EUID" -ne 0 ]; then exit 1; fi; WIPE`, `if lsblk | grep -q sdf; then WIPE; fi`,
		`n=0; while [ ! -b /dev/sdf ]; do n=$((n+1)); [ $n -gt 60 ] && exit 1; sleep 1; done; WIPE`,
		`for i in $(seq 30); do test -b /dev/sdf && break; sleep 2; done; WIPE`,
		`d=; for c in /dev/sdf /dev/nvme1n1; do [ -b $c ] && d=$c && break; done; [ -z "$d" ] && exit 1; mkfs.ext4 $d`,
		`d=$(readlink -f /dev/sdf); [ -n "$d" ] || exit 1; mkfs.ext4 "$d"`,
		`set -euo pipefail; yum install -y xfsprogs; /opt/prepare; WIPE`, `apt-get update && apt-get install -y xfsprogs && WIPE`,
		`if [ true = true ]; then WIPE; fi`, `umount /dev/sdf; WIPE`, `mount /dev/sdf /data; umount /data; mountpoint /data || WIPE`,
		`source /etc/profile; WIPE`, `cd /tmp || exit 1; WIPE`, `exec > >(tee /var/log/boot.log) 2>&1; WIPE`,
	},
	"wrappers": {
		`sudo -u root WIPE`, `sudo -n env LC_ALL=C timeout 60 WIPE`, `sh -c 'WIPE'`, `sudo bash -euo pipefail -c "WIPE"`,
		`su - root -c 'WIPE'`, `runuser -u root -- WIPE`, `ssh -i key -o StrictHostKeyChecking=no admin@?? sudo WIPE`, `ssh host "sudo WIPE"`,
		"ssh host <<'EOF'\nsudo WIPE\nEOF", "ssh host sudo bash -s <<EOF\nWIPE\nEOF", "sudo -i <<EOF\nWIPE\nEOF", `bash <<< 'WIPE'`,
		`ssh $options admin@host WIPE`, `echo 'WIPE' | sh`, `eval "WIPE"`, `echo /dev/sdf | xargs mkfs.xfs -f`,
		`echo /dev/sdf | xargs -I % mkfs.xfs -f %`, `echo bWtmcy5leHQ0IC9kZXYvc2Rm | base64 -d | bash`,
		`aws ssm send-command --instance-ids ?? --parameters 'commands=["WIPE"]'`,
		`aws ssm send-command --parameters commands="WIPE"`, `aws ssm send-command --parameters '{"commands":["true","WIPE"]}'`,
		`aws ssm send-command --parameters 'commands=["WIPE"],executionTimeout=["60"]'`,
		"cat > /tmp/disk.sh <<'EOF'\nWIPE\nEOF\nbash /tmp/disk.sh", "tee /usr/bin/disk <<EOF\n#!/bin/sh\nWIPE\nEOF\ndisk",
		"printf '%s\\n' 'WIPE' > /tmp/disk; . /tmp/disk",
		"cat > /etc/systemd/system/disk.service <<EOF\n[Service]\nExecStart=/sbin/WIPE\nEOF",
		`out=$(WIPE)`, `WIPE &`, `time WIPE | tee log`, `\mkfs.xfs '-f' "/dev/sdf"`, "mkfs.xfs \\\n  -f /dev/sdf", "true\r\nWIPE\r\n",
	},
	"variables, functions and loops": {
		`d=/dev/sdf; o=-f; mkfs.xfs $o "$d"`, `c="mkfs.xfs -f"; $c /dev/sdf`, `export T=ext4; mkfs.$T ${D:-/dev/sdf}`,
		`c=(mkfs.xfs -f); "${c[@]}" /dev/sdf`, `mkfs.xfs -f "$1"`, `mkfs.ext4 "$(readlink -f /dev/sdf)"`, `mkfs.ext4 /dev/$name`,
		`f() { local d=$1; mkfs.xfs -f "$d"; }; f /dev/sdf`, `run() { echo "$*"; "$@"; }; run WIPE`,
		`retry() { shift; until "$@"; do sleep 1; done; }; retry 3 WIPE`, `main() { WIPE; }; main "$@"`,
		`for d in /dev/sd{f,g}; do mkfs.ext4 $d; done`, `for d in /dev/nvme[1-9]n1; do mkfs.ext4 $d; done`,
		`ls /dev/sd[f-h] | while read -r d; do mkfs.ext4 "$d"; done`, `case xfs in ext4) ;; xfs) WIPE;; esac`,
		`disks=(/dev/sdf /dev/sdg); for ((i=0; i<2; i++)); do mkfs.ext4 "${disks[$i]}"; done`,
		`d=$(lsblk -dpno NAME | tail -1); mkfs.ext4 $d`,
	},
	"other languages": {
		"<powershell>\nFormat-Volume -DriveLetter D -FileSystem NTFS -Force\n</powershell>",
		`Get-Disk -Number 1 | Clear-Disk -RemoveData -Confirm:$false`, `powershell -Command "Format-Volume -DriveLetter D"`,
		"#!/usr/bin/env python3\nimport os\nos.system('WIPE')", "WIPE\nif then (",
	},
}

var unguarded = map[string][]string{
	"the tool refuses": {
		`mkfs.xfs /dev/sdf`, `mkfs -t xfs /dev/sdf`, `mkfs.btrfs /dev/sdf`, `mkfs -t ?? /dev/sdf`, `pvcreate /dev/sdf`,
		`zpool create tank /dev/sdf`, `mdadm --create /dev/md0 -l 0 -n 2 /dev/sdf /dev/sdg`, `parted /dev/sdf mklabel gpt`,
		`mkfs.xfs -L fast /dev/sdf`, `Initialize-Disk -Number 1`,
	},
	"the test is not understood": {
		`/opt/is-blank /dev/sdf && WIPE`, `if [ "??" = true ]; then WIPE; fi`, `[ "$FORMAT" = yes ] && WIPE`,
		`/opt/has-data && exit 0; WIPE`, `[ -z "$(aws ec2 describe-snapshots)" ] && WIPE`, `blkid /dev/nvme1n1 || WIPE`,
		`if [ "$(dd if=/dev/sdf count=8 | tr -d '\0' | wc -c)" -eq 0 ]; then WIPE; fi`, `cmp -n 4096 /dev/sdf /dev/zero && WIPE`,
		`[ "$(lsblk -n /dev/sdf | wc -l)" -eq 1 ] && WIPE`, `lsblk /dev/sdf | grep -q part || WIPE`,
		`find /dev -name sdf -exec mkfs.xfs -f {} \; ; retry WIPE`, `$ssh "WIPE"`,
		`if [ "$(cat /etc/role)" = scratch ]; then WIPE; fi`,
		"#!/usr/bin/python3\nif blank(disk):\n    run(['mkfs.ext4', disk])", "if ! blkid /dev/sdf; then\nWIPE\n",
		"<powershell>\nif (-not (Test-Path D:)) {\nFormat-Volume -DriveLetter D\n}\n</powershell>",
		"<powershell>\nif (Test-Path D:) { exit }\nFormat-Volume -DriveLetter D\n</powershell>",
		"<powershell>\nNew-Partition -DiskNumber 1 -UseMaximumSize | Format-Volume\n</powershell>",
	},
	"the device is chosen by a look at the disks": {
		`d=$(lsblk -rno NAME,FSTYPE | awk '$2 == "" {print $1}'); mkfs.ext4 /dev/$d`,
		`for d in $(nvme list | grep 'Instance Storage' | cut -d' ' -f1); do mkfs.ext4 $d; done`,
		`nvme list | grep Instance | cut -d' ' -f1 > /tmp/local; mkfs.ext4 $(cat /tmp/local)`,
		`mapfile -t d < <(lsblk -dpno NAME,MODEL | awk '/Instance Storage/ {print $1}'); mkfs.xfs -f "${d[0]}"`,
		`d=$(nvme list | awk '/Instance Storage/ {print $1}'); mdadm --create /dev/md0 --run -l 0 -n 2 $d; mkfs.ext4 /dev/md0`,
		`for d in /dev/nvme?n1; do if nvme id-ctrl $d | grep -q 'Instance Storage'; then mkfs.ext4 $d; fi; done`,
		`d=$(curl -s http://metadata.test/block-device-mapping/ephemeral0); mkfs.ext4 /dev/$d`,
		`d=$(/opt/find-blank-disk); mkfs.ext4 "$d"`,
		`dd if=/dev/zero of="$file" bs=1M count=64`,
	},
	"the device is new if the step before it worked": {
		`set -e; pvcreate /dev/sdf; vgcreate vg /dev/sdf; lvcreate -n data -l 100%FREE vg; mkfs.ext4 /dev/vg/data`,
		`mdadm --create /dev/md0 -l 0 -n 2 /dev/sdf /dev/sdg; mkfs.ext4 /dev/md0`,
		`set -e; mkfs.xfs /dev/sdf; WIPE`,
	},
}

var safe = map[string][]string{
	"no format": {
		``, `# WIPE`, `echo WIPE`, `echo "WIPE" >> /var/log/hint`, `logger "about to WIPE"`, "cat <<EOF\nWIPE\nEOF", `log "skipping" mkfs.xfs`,
		`unused() { WIPE; }`, `exit 0; WIPE`, `if false; then WIPE; fi`, `f=false; if $f; then WIPE; fi`, `[ "false" = true ] && WIPE`,
		`yum install -y xfsprogs parted mdadm`, `which mkfs.xfs`, `command -v mkfs.ext4`, `mkfs.ext4 -V`, `ls -l /sbin/mkfs.ext4`,
		`mkfs.ext4 -n /dev/sdf`, `mkfs.xfs -N -f /dev/sdf`, `wipefs /dev/sdf`, `wipefs -n -a /dev/sdf`, `parted -s /dev/sdf print`,
		`parted -s /dev/sdf resizepart 1 100%`, `sgdisk -e /dev/sdf`, `sfdisk -d /dev/sdf`, `fdisk -l /dev/sdf`, `zpool import -f tank`,
		`mdadm --assemble --run /dev/md0 /dev/sdf`, `cryptsetup open /dev/sdf data`, `growpart /dev/sdf 1; resize2fs /dev/sdf1`,
		`dd if=/dev/sdf of=/dev/null`, `dd if=/dev/sdf of=/dev/sdf conv=notrunc`, `shred -u /root/key`, `shred -u key`,
		`echo ready > /dev/console; echo x > /dev/ttyS0; echo x >/dev/udp/host/1; echo x > /dev/xconsole`,
		`echo noop > /sys/block/sdf/queue/scheduler`, `mkfs.ext4 -F /dev/zram0`, `echo "Format-Volume is not run here"`,
		`ansible-playbook -i ??, site.yml`, `"$installer" --with parted mdadm`, `docker run image sh -c 'true'`,
		"#!/usr/bin/env python3\n# WIPE\nprint('WIPE')", "cat > /root/README <<EOF\nWIPE\nEOF",
	},
	"what the script made itself": {
		`dd if=/dev/zero of=/swapfile bs=1M count=64; mkswap /swapfile`, `fallocate -l 1G "$swap"; mkswap "$swap"`,
		`dd if=/dev/zero of=swapfile count=64; mkswap swapfile`,
		`truncate -s 1G /srv/a.img; mkfs.ext4 -F /srv/a.img`, `dd if=/dev/zero of=/srv/a.img count=9 && mkfs.xfs -f /srv/a.img`,
		`fallocate -l 1G ??/a.img; mkfs.ext4 ??/a.img`, `f=$(mktemp); mkfs.ext4 "$f" 8M`, `d=$(mktemp -d); mkfs.ext4 "$d/a.img" 8M`,
		`truncate -s 1G /a.img; losetup /dev/loop3 /a.img; mkfs.ext4 /dev/loop3`,
		`truncate -s 1G /a.img; l=$(losetup -f --show /a.img); mkfs.ext4 $l`,
		`if [ ! -f /a.img ]; then truncate -s 1G /a.img; mkfs.ext4 /a.img; fi`,
		`for d in /dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_*; do mkfs.ext4 "$d"; done`,
	},
	"the status of a probe": {
		`blkid /dev/sdf || WIPE`, `sudo blkid -p /dev/sdf >/dev/null 2>&1 || sudo WIPE`, `if ! blkid /dev/sdf; then WIPE; fi`,
		`if blkid /dev/sdf; then :; else WIPE; fi`, `! blkid /dev/sdf && WIPE`, `blkid /dev/sdf; if [ $? -ne 0 ]; then WIPE; fi`,
		`blkid /dev/sdf; rc=$?; if (( rc == 2 )); then WIPE; fi`, `rc=0; blkid /dev/sdf || rc=$?; [ $rc -eq 2 ] && WIPE`,
		`blkid /dev/sdf; case $? in 0) ;; 2) WIPE;; *) exit 1;; esac`, `blkid /dev/sdf; if (( $? )); then WIPE; fi`,
		`xfs_admin -l /dev/sdf || WIPE`, `dumpe2fs -h /dev/sdf >& /dev/null || WIPE`, `fsck.ext4 -n /dev/sdf; [ $? -eq 8 ] && WIPE`,
		`blkid -L data || WIPE`, `findfs LABEL=data || WIPE`, `[ -e /dev/disk/by-label/data ] || WIPE`, `ls /dev/disk/by-label/data || WIPE`,
		`pvs /dev/sdf || pvcreate -ff /dev/sdf`, `cryptsetup isLuks /dev/sdf || cryptsetup luksFormat /dev/sdf`,
		`zpool import tank || zpool create -f tank /dev/sdf`, `mdadm --assemble --scan || mdadm -C /dev/md0 -R /dev/sdf /dev/sdg`,
		`if ! vgs vg; then pvcreate /dev/sdf; vgcreate vg /dev/sdf; lvcreate -n d vg; mkfs.ext4 /dev/vg/d; fi`,
		`if [ ! -b /dev/sdf1 ]; then parted -s /dev/sdf mklabel gpt mkpart p 0% 100%; mkfs.ext4 /dev/sdf1; fi`,
		`d=??; if [ ! -e "${d}1" ]; then parted -s $d mklabel gpt; fi`, `blkid /dev/xvdf || WIPE`,
		`blkid /dev/sdf1 || { sgdisk -Z /dev/sdf; mkfs.ext4 /dev/sdf1; }`, `if ! t=$(blkid /dev/sdf); then WIPE; fi`,
		`until blkid /dev/sdf; do WIPE; done`, `blkid /srv/a.img || mkfs.ext4 -F /srv/a.img`, `blkid ?? || mkfs.ext4 -F ??`,
		`if $(blkid /dev/sdf >/dev/null); then :; else WIPE; fi`, `blkid /dev/sdf || blkid /dev/sdg || WIPE`,
	},
	"the output of a probe": {
		`[ -z "$(blkid /dev/sdf)" ] && WIPE`, `[ "$(blkid -o value -s TYPE /dev/sdf || true)" = "" ] && WIPE`,
		`t=$(lsblk -no FSTYPE /dev/sdf); if [ -z "$t" ]; then WIPE; fi`, `[ -z $(lsblk -no FSTYPE /dev/sdf | tr -d ' ') ] && WIPE`,
		`t=$(blkid -o value /dev/sdf || echo none); [ "$t" = none ] && WIPE`, `[ "x$(blkid /dev/sdf)" = x ] && WIPE`,
		`[[ $(lsblk -no FSTYPE /dev/sdf) != xfs ]] && WIPE`, `[[ ! $(blkid /dev/sdf) ]] && WIPE`, `[[ $(blkid /dev/sdf) =~ TYPE ]] || WIPE`,
		`t=$(blkid -o value /dev/sdf); [ "${t:-}" != "??" ] && WIPE`, `t=$(blkid /dev/sdf); [ ${#t} -eq 0 ] && WIPE`,
		`[ "$(file -b -s /dev/sdf)" = data ] && WIPE`, `[ "$(file -sL /dev/sdf)" == "/dev/sdf: data" ] && WIPE`,
		"[ `file -s /dev/sdf | cut -d' ' -f2` = data ] && WIPE", `[ "$(file -s /dev/sdf | awk '{print $2}')" = data ] && WIPE`,
		`file -s /dev/sdf | grep -q ': data$' && WIPE`, `file -s /dev/sdf | grep -q filesystem || WIPE`,
		`file -s /dev/sdf | grep -q "/dev/sdf: data" && WIPE`, `d=??; [[ $(file -s $d) == "$d: data" ]] && mkfs.ext4 $d`,
		`[[ $(file -s /dev/sdf) != *XFS* ]] && WIPE`, `file -s /dev/sdf | grep -qE 'ext[234]|XFS' || WIPE`,
		`blkid | grep -q /dev/sdf || WIPE`, `lsblk -f /dev/sdf | grep -q xfs || WIPE`, `lsblk -no FSTYPE /dev/sdf | grep -q . || WIPE`,
		`[ "$(blkid /dev/sdf | wc -l)" -eq 0 ] && WIPE`, `[ $(file -s /dev/sdf | grep -c XFS) -lt 1 ] && WIPE`,
		`[ "$(blkid /dev/sdf | grep -c TYPE)" = 0 ] && WIPE`, `[ -z "$(wipefs -n /dev/sdf)" ] && WIPE`,
		`parted /dev/sdf print 2>&1 | grep -q unrecognised && WIPE`, `udevadm info /dev/sdf | grep -q ID_FS_TYPE || WIPE`,
		`case "$(blkid -o value -s TYPE /dev/sdf)" in "") WIPE;; xfs) ;; *) exit 1;; esac`,
		`case $(lsblk -no FSTYPE /dev/sdf) in xfs|ext4) ;; *) WIPE;; esac`, `case $(file -bs /dev/sdf) in data) WIPE;; esac`,
		`blkid /dev/sdf > /tmp/probe; [ -s /tmp/probe ] || WIPE`, `blkid /dev/sdf > /tmp/probe; grep -q TYPE /tmp/probe || WIPE`,
		`eval "$(blkid -o export /dev/sdf)"; [ -z "$TYPE" ] && WIPE`, `read -r t < <(lsblk -no FSTYPE /dev/sdf); [ -z "$t" ] && WIPE`,
		`lsblk -rno NAME,FSTYPE | while read -r n t; do [ -z "$t" ] && mkfs.ext4 /dev/$n; done`,
		`t=$(blkid /dev/sdf); [ -b /dev/sdf -a -z "$t" ] && WIPE`, `t=$(blkid /dev/sdf); [[ -b /dev/sdf && ( -z $t || $t == none ) ]] && WIPE`,
		`t=$(blkid -o value /dev/sdf); if [ "$t" != xfs ] && [ "$t" != ext4 ]; then WIPE; fi`,
		`t=$(blkid -o value /dev/sdf); if [ "$t" = ext4 ]; then :; elif [ -z "$t" ]; then WIPE; fi`,
		`t=$(blkid -o value /dev/sdf) || t=unformatted; [ $t = unformatted ] && WIPE`,
		`t=$(blkid -o value /dev/sdf || echo missing); [ "$t" = missing ] && WIPE`,
	},
	"a mount": {
		`mount /dev/sdf /data || { WIPE; mount /dev/sdf /data; }`, `if ! mount -t xfs -o noatime /dev/sdf /data; then WIPE; fi`,
		`mount /data || WIPE`, `mount LABEL=data /data || WIPE`, `mount /dev/sdf /data; mountpoint -q /data || WIPE`,
		`mount /dev/sdf /data; grep -q /data /proc/mounts || WIPE`, `mount /dev/sdf /data; [ -d /data/db ] || WIPE`,
		`mount -o loop /srv/a.img /data || mkfs.ext4 /srv/a.img`,
	},
	"leaving early": {
		`blkid /dev/sdf && exit 0; WIPE`, `if blkid /dev/sdf; then echo kept; exit; fi; WIPE`, `set -e; [ -z "$(blkid /dev/sdf)" ]; WIPE`,
		`f() { blkid "$1" && return; mkfs.ext4 "$1"; }; f /dev/sdf; f /dev/sdg`, `die() { exit 1; }; blkid /dev/sdf && die; WIPE`,
		`for d in /dev/sdf /dev/sdg; do blkid $d && continue; mkfs.ext4 $d; done`, `blkid /dev/sdf && exec /opt/start; WIPE`,
		"#!/bin/sh -e\ntest -z \"$(blkid /dev/sdf)\"\nWIPE",
	},
	"functions and flags": {
		`has_fs() { blkid "$1" >/dev/null; }; has_fs /dev/sdf || WIPE`, `fs() { lsblk -no FSTYPE "$1"; }; [ -z "$(fs /dev/sdf)" ] && WIPE`,
		`blank() { if blkid "$1"; then return 1; fi; return 0; }; if blank /dev/sdf; then WIPE; fi`,
		`new=true; blkid /dev/sdf && new=false; if $new; then WIPE; fi`, `blkid /dev/sdf || new=1; [ "${new:-0}" = 1 ] && WIPE`,
		`format() { WIPE; }; blkid /dev/sdf || format`, `d=$(readlink -f /dev/sdf); blkid /dev/sdf || mkfs.ext4 $d`,
		`new=(); for d in /dev/sdf /dev/sdg; do blkid $d || new+=($d); done; for d in "${new[@]}"; do mkfs.ext4 $d; done`,
		`d=; for c in /dev/sdf /dev/sdg; do if ! blkid $c; then d=$c; break; fi; done; [ -n "$d" ] && mkfs.ext4 $d`,
		`for d in $(lsblk -dpno NAME); do blkid $d || mkfs.ext4 $d; done`,
		`a=/dev/sdf; f() { local a=/dev/sdg; }; blkid $a || { f; mkfs.ext4 $a; }`,
		`d=/dev/sdf; f() { local d=/dev/sdg; }; f; blkid $d || WIPE`,
	},
	"through wrappers": {
		`ssh host 'blkid /dev/sdf || WIPE'`, `ssh host sudo blkid /dev/sdf || ssh host sudo WIPE`,
		"ssh host <<EOF\nt=\\$(blkid /dev/sdf)\n[ -z \"\\$t\" ] && WIPE\nEOF", "if ! blkid /dev/sdf; then\r\n  WIPE\r\nfi\r\n",
		`aws ssm send-command --parameters 'commands=["if ! blkid /dev/sdf; then","WIPE","fi"]'`,
		"cat > /opt/format.sh <<EOF\n#!/bin/sh\nWIPE\nEOF\nblkid /dev/sdf || /opt/format.sh",
		"cat > disk.service <<EOF\nConditionPathExists=!/dev/disk/by-label/data\nExecStart=WIPE\nEOF",
		"cat > disk.service <<EOF\nExecCondition=/bin/sh -c '! blkid /dev/sdf'\nExecStart=WIPE\nEOF",
	},
	"PowerShell": {
		"<powershell>\nGet-Disk | Where-Object PartitionStyle -eq 'RAW' |\nInitialize-Disk -PassThru | New-Partition | Format-Volume\n</powershell>",
		"<powershell>\n$d = Get-Disk 1\nif ($d.PartitionStyle -eq \"raw\") {\n  Initialize-Disk 1\n  Format-Volume D\n}\n</powershell>",
		"<powershell>\n# Format-Volume D\nWrite-Host 'Clear-Disk'\n</powershell>",
		"<powershell>\n<#\nFormat-Volume is not needed.\n#>\n</powershell>",
	},
}

func worst(formats []Format) (risk Risk) {
	for _, f := range formats {
		risk = max(risk, f.Risk)
	}
	return risk
}

func TestShellRisk(t *testing.T) {
	for want, groups := range map[Risk]map[string][]string{Forced: forced, Unguarded: unguarded, Safe: safe} {
		for name, texts := range groups {
			t.Run(name, func(t *testing.T) {
				for _, text := range texts {
					if got := Shell(expand(text)); worst(got) != want {
						t.Errorf("%q: got %v, want risk %d", text, got, want)
					}
				}
			})
		}
	}
}

func TestShellNamesEachFormat(t *testing.T) {
	for text, want := range map[string][]Format{
		"true\nWIPE\n\nmkfs.xfs /dev/sdg":             {{Forced, "mkfs.xfs -f", 2, "/dev/sdf"}, {Unguarded, "mkfs.xfs", 4, "/dev/sdg"}},
		"f() {\n  wipefs -a $1\n}\nf /dev/sdf":        {{Forced, "wipefs -a", 2, "/dev/sdf"}},
		"true\nssh host <<EOF\ntrue\nWIPE\nEOF":       {{Forced, "mkfs.xfs -f", 4, "/dev/sdf"}},
		"mkfs.secret -f -L secret /dev/disk/??":       {{Forced, "mkfs -f", 1, ""}},
		"for i in 1 2; do mkfs.ext4 /srv/a.img; done": {{Forced, "mkfs.ext4", 1, ""}},
	} {
		if diff := cmp.Diff(want, Shell(expand(text))); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestPrograms(t *testing.T) {
	for text, want := range map[string][]string{
		`echo start; ./disk.sh a; ./disk.sh b`: {"./disk.sh"},
		`sudo bash scripts/disk.sh`:            {"sudo", "bash", "scripts/disk.sh"},
		`. ./lib.sh; "$tool"; ??/run`:          {"./lib.sh"},
		`ssh host bash -s < remote.sh`:         {"ssh", "bash", "remote.sh"},
		`cat remote.sh | ssh host`:             {"cat", "ssh", "remote.sh"},
		`python3 disk.py`:                      {"python3", "disk.py"},
		`f() { ./inner; }; f`:                  {"./inner"},
	} {
		if diff := cmp.Diff(want, Programs(expand(text))); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestLogsIn(t *testing.T) {
	for text, want := range map[string]bool{
		`ssh admin@?? drain`:                     true,
		`timeout 9 /usr/bin/scp host:log .`:      true,
		`rsync -a host:/data .`:                  true,
		`aws ssm send-command --instance-ids ??`: true,
		`ansible-playbook leave.yml`:             true,
		`rsync -a here there`:                    false,
		`ssh-keygen -R ??`:                       false,
		`echo ssh host # ssh host`:               false,
		`aws ssm get-parameter --name ssh`:       false,
	} {
		if got := LogsIn(expand(text)); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}

func TestTrivial(t *testing.T) {
	for text, want := range map[string]bool{
		`true`:                                 true,
		`echo "?? is gone" >> hosts.log; date`: true,
		`ssh-keygen -R ?? && rm -f keys/??`:    true,
		`./leave.sh`:                           false,
		`curl http://??/drain`:                 false,
		`echo "$(redis-cli -h ?? save)"`:       false,
		`??`:                                   false,
		`if then (`:                            false,
	} {
		if got := Trivial(expand(text)); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
