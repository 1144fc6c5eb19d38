"""The examples' own code, on small made-up tables. Their real data needs a download."""

import io
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from nightlab.driver import demo
from support.searching import candidates, explored
from support.study import Study, experiment, protocol


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"])  # laying one out changes it

    def lay_out(name):
        return Study(tmp_path / name, make=False), demo.lay_out(name, tmp_path / name, print)

    return lay_out


def edit(study, pattern, replacement):
    study.write("PROTOCOL.md", re.sub(pattern, replacement, study.read("PROTOCOL.md")))


@pytest.mark.slow
def test_mnist_uses_the_full_set_where_it_is_and_its_network_learns(example, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    labels = random.integers(10, size=900)
    images = random.integers(200, size=(10, 28, 28))[labels] + random.integers(
        50, size=(900, 28, 28)
    )
    parts = {"x_train": images[:600], "y_train": labels[:600]}
    np.savez(tmp_path / "full.npz", **parts, x_test=images[600:], y_test=labels[600:])
    monkeypatch.setenv("MNIST_NPZ", str(tmp_path / "full.npz"))
    study, prepared = example("mnist")
    edit(study, "candidates: 14", "candidates: 2")
    edit(study, "default: 3,", "default: 12,")
    with prepared:
        start, _ = candidates(explored(study))
    split = study.last("data.split")
    assert split["open"] + split["reserved"] == 900
    assert start["score"] > 0.9
    assert start["guards"] == {"latency_ms": 45.5}
    assert not (study / "prepare.py").exists()


@pytest.mark.slow
def test_the_materials_pipeline_serves_each_built_in_metric(example, tmp_path):
    study, _ = example("materials")
    x = np.random.default_rng(0).normal(size=(400, 4))
    np.savez(tmp_path / "table.npz", X=x, y=(x[:, 0] > 0).astype(int), host=np.arange(400) % 5)
    flags = {"mae": "", "rmse": "--unseen host", "accuracy": "--labels", "roc_auc": ""}
    experiments = [
        experiment(number, metric=metric, arms={"only": f"python code/run.py {flags[metric]}"})
        for number, metric in enumerate(flags, 1)
    ]
    data = {"path": str(tmp_path / "table.npz"), "target": "y"}
    study.write("PROTOCOL.md", protocol(experiments, data=data, criterion="It is at least 0.1."))
    study.walk_to("pilot")
    scores = {k: v for e in study.events("trial.done") for k, v in e["data"]["scores"].items()}
    assert max(scores["mae"], scores["rmse"]) < 0.4, "a constant guess would score 0.5"
    assert min(scores["accuracy"], scores["roc_auc"]) > 0.8


def test_the_materials_protocol_holds_a_search_for_each_axis_of_values_or_of_code(example):
    study, _ = example("materials")
    np.savez(demo.data_folder() / "diffusion.npz", X=np.eye(99), y=np.arange(99))
    edit(study, r"# (axes: .*\n) +parameters:\n(      .*\n)+", r"\1")
    study.lab("init")
    study.lab("plan", "set")
    axes = re.findall(r'"(code/\w+\.py)"', study.read("plan.json"))
    assert len({path for path in axes if (study / path).is_file()}) == 4


def test_a_wheel_that_is_already_here_is_not_downloaded_again(monkeypatch):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tables/a.csv", "1,2")
    (demo.data_folder() / "tables-1.0-py3-none-any.whl").write_bytes(wheel.getvalue())
    monkeypatch.setenv("PATH", "")
    assert demo.from_wheel("tables", "1.0", "tables/a.csv", pytest.fail) == b"1,2"


def test_a_demo_with_no_data_says_so_and_leaves_its_folder_empty(study, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path.home()))
    said = study.lab("demo", "--example", "materials", tmp_path / "demo", code=1)
    assert "pip download --no-deps --only-binary=:all: mastml==3.2.5" in said.err
    assert not any((tmp_path / "demo").iterdir())
