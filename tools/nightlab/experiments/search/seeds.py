"""Whether a search's code sets a seed of its own. On a GPU, its scores would not show that."""

from nightlab.experiments.search import staging
from nightlab.experiments.search.history import SearchHistory
from nightlab.experiments.search.spec import WINNER, SearchSpec
from nightlab.protocol import units
from nightlab.record.store import Record
from nightlab.trials import seeding


def fixed(spec: SearchSpec, history: SearchHistory, record: Record) -> str:
    """Where the start does and takes none from the lab, or the winner adds one."""
    assert history.start
    assert history.best
    command, committed = spec.arms[WINNER], staging.committed(record, history.start.commit)
    if units.is_timing(spec.metric, ""):  # it needs none
        return ""
    start = seeding.sources(command, record.root, imported=True)
    edited = {path: text or "" for path, text in history.best.source.files.items()}
    places = (
        *(seeding.fixed_seed(command, texts) for texts in (start, start | edited)),
        *(seeding.added_seed(path, committed(path) or "", text) for path, text in edited.items()),
    )
    return next(filter(None, places), "")
