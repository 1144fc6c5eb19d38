#!/bin/sh
# Runs the lab until a gate, the conclusion or the cap on sessions. See `./loop.sh --help`.
cd "$(dirname "$0")" && exec sh tools/lab loop "$@"
