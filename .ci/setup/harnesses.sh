#!/usr/bin/env bash
# Claude Code and Codex, which the tests run only in a sandbox with no network, and with a made-up key.
# No install script runs, so nothing of theirs runs out here.
set -euo pipefail
folder=$PWD/.peers/harnesses

npm install --prefix "$folder" --no-save --no-package-lock --no-audit --no-fund --ignore-scripts --silent \
    @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
# This is what Claude Code's install script does.
ln -f "$folder"/node_modules/@anthropic-ai/claude-code-linux-*/claude "$folder/node_modules/@anthropic-ai/claude-code/bin/claude.exe"
touch "$folder/.installed"
