#!/usr/bin/env bash
# Puts PyTorch, Transformers and a small model in the folder $1, and prints the line that tests need.
set -euo pipefail
/usr/bin/python3 -m venv "$1/venv"
"$1/venv/bin/pip" install --quiet --no-compile --disable-pip-version-check torch==2.13.0 transformers >&2
# This compiles just what is used, as a trial cannot: it sees the folder read-only.
unset PYTHONDONTWRITEBYTECODE
HF_HOME=$1/huggingface "$1/venv/bin/python" >&2 <<'END'
import torch
from transformers import AutoModel, AutoTokenizer

name = "sentence-transformers/all-MiniLM-L6-v2"
model = AutoModel.from_pretrained(name)
model(**AutoTokenizer.from_pretrained(name)("good", return_tensors="pt"))
torch.optim.SGD(model.parameters()).step()
END
printf 'export NIGHTLAB_TEST_TORCH=%q\n' "$1"
