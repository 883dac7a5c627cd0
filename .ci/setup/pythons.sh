#!/usr/bin/env bash
# conda-forge's builds of our oldest Python, which lacks some functions of `os`, and of the guest's oldest.
set -euo pipefail

for version in 3.11 3.8; do
    folder=$PWD/.peers/python$version
    [ -x "$folder/bin/python" ] || micromamba create -qy -p "$folder" -c conda-forge python=$version
    touch "$folder/.installed"
done
