#!/bin/sh
# Install the Codex CLI that the tests drive into DIR, and print the line that puts it on the PATH:
#     eval "$(.ci/codex.sh DIR)"
set -eu

VERSION=0.177.3

[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
mkdir -p "$1"
folder=$(cd "$1" && pwd)
npm install --prefix "$folder" --no-audit --no-fund --save-exact "@openai/codex@$VERSION" >&2
quoted=$(printf '%s\n' "$folder/node_modules/.bin" | sed "s/'/'\\\\''/g")
printf "export PATH='%s':\"\$PATH\"\n" "$quoted"
