#!/usr/bin/env bash
# conda-forge's OpenSSH, because Debian's package would start a server for the whole machine.
set -euo pipefail

folder=$PWD/.peers/openssh
[ -x "$folder/bin/sshd" ] || micromamba create -qy -p "$folder" -c conda-forge openssh
touch "$folder/.installed"
