#!/usr/bin/env bash
# Node 24, the official conformance suite, three clients and a proxy, for the tests of the gateway and the drivers.
set -euo pipefail
folder=$PWD/.peers/node

[ -x "$folder/bin/node" ] || micromamba create -qy -p "$folder" -c conda-forge nodejs=24
PATH=$folder/bin:$PATH npm install --prefix "$folder" --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
    @modelcontextprotocol/conformance@0.2.0-alpha.12 @modelcontextprotocol/sdk@1.32 @modelcontextprotocol/client@2.6 \
    @ai-sdk/mcp@2.0.108 mcp-remote@0.18.3
touch "$folder/.installed"
