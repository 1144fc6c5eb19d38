#!/bin/sh
# Sets up whatever is missing, and runs the quick tests. With --all, the slow ones too.
# Other arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."

tools/lab --version >/dev/null
if ! cmp -s tools/requirements-dev.lock tools/.venv/requirements-dev.lock; then
    echo "Installing the test tools into tools/.venv, once..." >&2
    tools/.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
        --requirement tools/requirements-dev.lock
    cp tools/requirements-dev.lock tools/.venv/requirements-dev.lock
fi

tier="not slow"
if [ "${1:-}" = --all ]; then tier=""; shift; fi
exec tools/.venv/bin/python -m pytest --numprocesses auto --dist worksteal -m "$tier" "$@"
