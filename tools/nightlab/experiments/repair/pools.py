"""An experiment's pool, and which of its tasks serve what."""

from nightlab.contract.errors import LabError
from nightlab.experiments.repair import listings
from nightlab.experiments.repair.pool.store import Pool
from nightlab.experiments.repair.pool.task import Task
from nightlab.experiments.repair.spec import RepairSpec, pool_folder
from nightlab.record.view import View


def opened(experiment: RepairSpec, record: View) -> Pool:
    pool = Pool.open(pool_folder(experiment.pool, record.root))
    if listings.recorded(record, pool.digest) is None:
        raise LabError(
            "is a pool that this project has no record of. Run here the `lab tasks generate` "
            "that made it.",
            pool.folder,
        )
    return pool


def key(task: Task) -> str:
    """How the record knows a task. A copy under another name has the same."""
    return task.digest[:16]


def for_smoke(pool: Pool) -> Task:
    """Always the same one, so that smoke trials and `lab check` use up no other."""
    return pool.tasks[0]


def for_trials(pool: Pool) -> dict[str, Task]:
    """In the order of admission, which was fixed before any was tried."""
    return {key(task): task for task in pool.tasks[1:]}
