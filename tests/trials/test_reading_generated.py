"""Generated output, with decoys around the value: the lab reads the right one, or refuses."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.printing import read

FORMS = (
    "{label}: {value}",
    "{label} = {value}",
    "{label}={value}, lr=0.001",
    "step 7 | {label} {value}",
    "epoch 3: grad 1.5, {label} {value}",
    "12:00:01 INFO {label}: {value}",
    "| {label} | {value} |",
    "{{'{label}': '{value}', 'epoch': 3.0}}",
    '{{"{label}": "{value}"}}',
    "\x1b[1m{label}\x1b[0m: {value}",
    '{{\n  "n": 2,\n  "{label}": "{value}"\n}}',
    "9/9 ━━ 0s 30ms/step - {label}: {value} - lr: 0.1",
)
LONGER = (
    "train {}", "best val {}", "top-5 {}", "top 5 {}", "ema_{}", "train/{}", "{}_std", "{}@10",
    "{} (train)", "mean  {}", "class 2 {}", "{} 95% CI", "{} 5-fold", "{} 99 percentile",
)  # fmt: skip
SETTINGS = (
    "[train] ",
    "Baseline: ",
    "fold 2: ",
    "model=tree ",
    "Best so far, ",
    "Train:\n  ",
    "lr: None ",
    "epoch 2 failed ",
    "best_epoch=3 ",
    "Train set:\n",
)
CASES = (str.lower, str.upper, str.title)
IN_SECONDS = {
    "{}": 1, "{} s": 1, "{}ms": 1e-3, "{} milliseconds": 1e-3, "{} min": 60, "tensor({})": 1,
    "np.float64({})": 1, "[{}]": 1, "{} ± 3 ms": 1e-3, "{} (0.1) min": 60,
    "0 days 00:00:0{}": 1, "0 min, {} sec": 1, "0 hours and {} minutes": 60,
}  # fmt: skip
UNREADABLE = ("N/A", "diverged", "None", "np.nan", "1,250", "45/50", "[0.1, 0.2]", "3 MB", "93%")
UNREADABLE += ("0.81 0.85 0.9", "0.31, 0.92")


@st.composite
def saying(draw, label, value):
    label = draw(st.sampled_from(CASES))(label)
    return draw(st.sampled_from(FORMS)).format(label=label, value=value)


@st.composite
def outputs(draw):
    """A name, some output, its last value if that can be read, and whether it has a rival."""
    name = draw(st.sampled_from(["time", "step time", "eval/time", "wall_time"]))
    decoys = st.integers(1000, 9999).map(lambda n: f"{n}.5")

    def longer():
        label = st.sampled_from(LONGER).map(lambda each: each.format(name))
        return st.tuples(label, decoys).flatmap(lambda each: saying(*each))

    lines = draw(st.lists(decoys.flatmap(lambda v: saying(name, v)) | longer(), max_size=4))
    number, written = (
        draw(st.integers(1, 999)) / 100,
        draw(st.sampled_from([*IN_SECONDS, *UNREADABLE])),
    )
    lines.append(draw(saying(name, written.format(number))))
    lines += draw(st.lists(longer(), max_size=3))
    if doubtful := draw(
        st.sampled_from(["", "", "", *SETTINGS[:3]]) | st.sampled_from(["", *SETTINGS])
    ):
        lines.append(f"{doubtful}{name}: {draw(decoys)}")
    truth = number * IN_SECONDS[written] if written in IN_SECONDS else None
    return name, "\n".join(lines), truth, bool(doubtful)


@settings(max_examples=400)
@given(outputs(), st.integers(1, 200))
def test_among_other_labels_units_cases_and_forms_it_reads_the_value_or_says_why(
    tmp_path_factory, output, size
):
    name, printed, truth, doubtful = output
    if doubtful and "/" in name:
        printed = printed.replace("[train]", "[best]").replace("Train:", "Best:")
        printed = printed.replace("Train set:\n", "Best: ")
    chunks = [printed[at : at + size] for at in range(0, len(printed), size)]
    found = read(tmp_path_factory.getbasetemp(), *chunks, name=name, unit="s")
    if doubtful:
        assert "more than one label" in found
    elif truth is None:
        assert "cannot be read" in found or "does not convert" in found
    else:
        assert found == pytest.approx(truth)
