#!/usr/bin/env bash
# conda-forge's builds of each Python that we support, and of the guest's oldest. Its 3.11 lacks some functions of `os`.
set -euo pipefail

for version in 3.8 3.11 3.12 3.13 3.14; do
    folder=$PWD/.peers/python$version
    [ -x "$folder/bin/python" ] || micromamba create -qy -p "$folder" -c conda-forge python=$version
    touch "$folder/.installed"
done
