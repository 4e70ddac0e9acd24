#!/bin/sh
# A look with blkid belongs here.
mkfs.ext4 /dev/sdh
