"""What the record keeps of a trial's scores on its rows: sums of their products, and no more.

The scores stay in `.lab/`, where later trials on the same rows are multiplied with them.
"""

import io
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nightlab.contract import layout
from nightlab.contract.events.trials import sum_key
from nightlab.record import files
from nightlab.record.strict_json import Json
from nightlab.stats import _deviations
from nightlab.stats._inputs import Array
from nightlab.trials.spec import TrialSpec, cases_digest

_ONE_AT_A_TIME = threading.Lock()
"""Of two trials that end together, the second must see the first."""


def keep(root: Path, run: int, spec: TrialSpec, trial: str, own: Mapping[str, Array]) -> Json:
    """`own` is the trial's deviations, by metric. Returns the content of its rows.json."""
    assert spec.inputs
    cases = cases_digest(spec.inputs.cases.ids)
    group = f"{spec.experiment}-{spec.purpose if spec.sealed else f'r{run}'}-{cases}"
    folder, packed = root / layout.ROW_SCORES / group, io.BytesIO()
    np.savez(packed, allow_pickle=False, **{_slug(metric): own[metric] for metric in own})
    with _ONE_AT_A_TIME:
        files.replace(folder / f"{trial}.{spec.seed}.npz", packed.getvalue())
        saved = {path.stem: dict(np.load(path)) for path in sorted(folder.glob("*.npz"))}
    return {metric: _sums(spec, trial, own[metric], _slug(metric), saved) for metric in own}


def _slug(metric: str) -> str:
    return files.sha256(metric.encode())[:16]


def _sums(
    spec: TrialSpec, trial: str, own: Array, slug: str, saved: Mapping[str, Mapping[str, Array]]
) -> Json:
    assert spec.inputs
    alike = {
        name.partition(".")[::2]: each[slug]
        for name, each in saved.items()
        if len(each.get(slug, ())) == len(own)
    }
    by_trial = {other: theirs for (other, _), theirs in alike.items()}
    unit = [other for other, seed in alike if seed == str(spec.seed)]
    products = _deviations.products(trial, by_trial, unit)
    return {
        "rows": len(spec.inputs.cases),
        "clusters": len(own),
        "sums": {sum_key(*trials): total for trials, total in products},
    }
