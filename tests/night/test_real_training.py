"""A PyTorch and Transformers script, in its own virtualenv, with a model from the owner's cache."""

import os
import subprocess
from pathlib import Path

import pytest

from support import backends
from support.study import Study

PREPARED = "NIGHTLAB_TEST_TORCH"
"""A folder that .ci/torch.sh has filled."""

TRAIN = """\
import argparse, subprocess, torch
from transformers import AutoModel, AutoTokenizer

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int)
parser.add_argument("--seed", type=int)
args = parser.parse_args()
print("commit", subprocess.check_output(["git", "rev-parse", "HEAD"], text=True))
torch.manual_seed(args.seed)
name = "sentence-transformers/all-MiniLM-L6-v2"
words = AutoTokenizer.from_pretrained(name)(["good", "great", "bad", "awful"], return_tensors="pt")
features = AutoModel.from_pretrained(name)(**words).last_hidden_state.mean(1).detach()
head = torch.nn.Linear(384, 2)
optimiser = torch.optim.SGD(head.parameters(), 0.05)
for _ in range(args.steps):
    optimiser.zero_grad()
    loss = torch.nn.functional.cross_entropy(head(features), torch.tensor([1, 1, 0, 0]))
    loss.backward()
    optimiser.step()
print("loss:", loss.item())
"""


@pytest.mark.slow
def test_it_goes_from_lab_new_to_a_verdict_unedited(tmp_path, monkeypatch):
    backends.require("bubblewrap")
    if PREPARED not in os.environ:
        backends.missing(f"Run .ci/torch.sh, which sets {PREPARED}.")
    prepared, study = Path(os.environ[PREPARED]), Study(tmp_path / "repo", make=False)
    monkeypatch.setenv("HF_HOME", str(prepared / "huggingface"))
    monkeypatch.setenv("PATH", f"{prepared}/venv/bin{os.pathsep}{os.environ['PATH']}")
    study.write("train.py", TRAIN)
    for step in ("init --quiet", "add .", "commit --quiet --message=Train"):
        subprocess.run(["git", *step.split()], cwd=study.root, check=True)
    control, longer = (f"python train.py --seed {{seed}} --steps {n}" for n in (1, 200))
    study.lab("new", ".", "--control", control, "--run", longer, "--metric=loss", "--gate=<= -0.1")
    few = "  units: 1\n  test: point\n  arms:"  # each trial spends seconds on its imports
    study.write("PROTOCOL.md", study.read("PROTOCOL.md").replace("  arms:", few))
    study.conf(check_arms="false")
    study.lab("loop")
    assert study.state["status"] == "concluded"
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert study.last("run.done")["isolation"] == "enforced"
    assert study.read("train.py") == TRAIN
