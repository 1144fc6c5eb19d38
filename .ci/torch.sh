#!/usr/bin/env bash
# Puts PyTorch, Transformers and a small model in the folder $1, and prints the line that tests need.
set -euo pipefail
python3 -m venv "$1/venv"
"$1/venv/bin/pip" install --quiet --disable-pip-version-check torch==2.13.0 transformers >&2
HF_HOME=$1/huggingface "$1/venv/bin/python" >&2 <<'END'
from transformers import AutoModel, AutoTokenizer

for part in (AutoModel, AutoTokenizer):
    part.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
END
printf 'export NIGHTLAB_TEST_TORCH=%q\n' "$1"
