"""One search of MNIST settings, proposed by a real model on an OpenAI-compatible endpoint.

`benchmarks/local_model.sh DIR` serves a small one.
"""

import argparse
import contextlib
import re
import sys
from pathlib import Path

from nightlab import cli
from nightlab.contract import layout
from nightlab.driver import demo


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the project")
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="SmolLM2-135M-Instruct")
    parser.add_argument("--candidates", type=int, default=4)
    args = parser.parse_args()
    root = args.folder.resolve()
    if root.exists():
        parser.error(f"{root} exists. Name a new folder.")

    with demo.lay_out("mnist", root, print), contextlib.chdir(root):
        keys = (
            f"candidates: {args.candidates}\n    patience: {args.candidates}\n    proposer: model"
        )
        protocol = Path(layout.PROTOCOL)
        text = re.sub(r"candidates: \d+", keys, protocol.read_text())
        protocol.write_text(re.sub(r"accept: .*\n", "", text))  # that waiver assumes no model
        with Path(layout.CONF).open("a") as conf:
            conf.write(f"proposer={args.model}\nproposer_url={args.url}\n")
        return cli.main(["loop"])


if __name__ == "__main__":
    sys.exit(main())
