# Read by `make package`, which lays out ROOT first.
name: rotatord
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The rotatord project
homepage: https://github.com/rotatord/rotatord
description: |
  Keeps Terraform-managed stateful EC2 fleets on fresh AMIs
  rotatord moves a fleet to each new AMI a batch at a time, with its data
  volumes. It needs Terraform or OpenTofu on its PATH.
recommends: [ca-certificates, git, tzdata]
umask: 0o022

contents:
  - { src: "${ROOT}/usr/bin/rotatord", dst: /usr/bin/rotatord, expand: true }
  - { src: rotatord, dst: /usr/bin/rotate, type: symlink, file_info: { mode: 0o777 } }
  # Globs, so that the rpm does not claim folders that belong to the system.
  - { src: "${ROOT}/usr/lib/**", dst: /usr/lib, expand: true }
  - { src: "${ROOT}/usr/share/**", dst: /usr/share, expand: true }
  - { dst: /etc/rotatord, type: dir, file_info: { mode: 0o755 } }

scripts:
  postinstall: deploy/scripts/postinstall.sh
  preremove: deploy/scripts/preremove.sh
