#!/bin/sh
# Regenerates both lock files from pyproject.toml. Needs uv. Arguments go to it, such as --upgrade.
set -eu
cd "$(dirname "$0")/.."
compile() {
    uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
        --custom-compile-command scripts/lock.sh pyproject.toml "$@"
}
compile --output-file tools/requirements.lock "$@"
compile --output-file tools/requirements-dev.lock --group dev --all-extras \
    --constraint tools/requirements.lock "$@"
