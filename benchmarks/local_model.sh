#!/bin/sh
# Serves SmolLM2-135M-Instruct with llama.cpp at http://127.0.0.1:PORT/v1, until it is stopped.
# The first run sets both up in DIR, which needs micromamba, the network and about 2 GB.
set -eu
[ $# -ge 1 ] || { echo "usage: $0 DIR [PORT [LLAMA-SERVER OPTIONS...]]" >&2; exit 2; }
mkdir -p "$1"
folder=$(cd "$1" && pwd)
port=${2:-8080}
shift $(($# > 1 ? 2 : 1))
name=SmolLM2-135M-Instruct

if [ ! -f "$folder/$name.gguf" ]; then
    command -v micromamba >/dev/null || { echo "$0: install micromamba first." >&2; exit 1; }
    micromamba create --yes --quiet --prefix "$folder/env" --override-channels -c conda-forge \
        'llama.cpp=*=cpu*' gguf huggingface_hub safetensors
    "$folder/env/bin/python" "$(dirname "$0")/local_model.py" "HuggingFaceTB/$name" "$folder/$name.gguf"
fi
exec "$folder/env/bin/llama-server" --model "$folder/$name.gguf" --alias "$name" --offline \
    --host 127.0.0.1 --port "$port" --ctx-size 8192 --parallel 1 "$@"
