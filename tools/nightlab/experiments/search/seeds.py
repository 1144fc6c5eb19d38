"""Whether a search's code sets a seed of its own. On a GPU, its scores would not show that."""

from pathlib import Path

from nightlab.agents import shell
from nightlab.experiments.search.history import SearchHistory
from nightlab.experiments.search.spec import WINNER, SearchSpec
from nightlab.protocol import units
from nightlab.trials import seeding


def fixed(spec: SearchSpec, history: SearchHistory, root: Path) -> str:
    """Where the start or the winner does, and takes none from the lab. A timing needs none."""
    assert history.best
    command = spec.arms[WINNER]
    if units.is_timing(spec.metric, ""):
        return ""
    scripts = (path for path in shell.named_paths(command, root) if path.suffix == ".py")
    beside = (module for script in scripts for module in script.parent.glob("*.py"))
    start = seeding.sources(command, root, filter(Path.is_file, beside))
    winner = start | {path: text or "" for path, text in history.best.source.files.items()}
    return seeding.fixed_seed(command, start) or seeding.fixed_seed(command, winner) or ""
