"""Statistics for small experiments, as pure functions. See docs/statistics.md.

Each name is loaded on first use, since numpy and scipy are slow to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "_inputs": ("StatsError",),
    "means": ("betting_bound", "guarded_t", "one_sample_t", "paired_t", "welch_t"),
    "multiplicity": ("holm",),
    "power": (
        "power_binomial",
        "power_guarded_t",
        "power_mcnemar",
        "power_t",
        "power_two_proportions_normal",
        "sample_size_t",
        "sample_size_two_proportions_normal",
    ),
    "proportions": (
        "clopper_pearson",
        "fisher_exact",
        "mcnemar_exact",
        "mcnemar_interval",
        "two_stage_admission",
        "wilson",
    ),
    "resampling": ("paired_bootstrap", "sign_flip_interval", "sign_flip_p"),
    "scores": ("brier", "pass_at_k", "pass_hat_k"),
    "sequential": ("obf_classic", "obf_lan_demets"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from nightlab.stats._inputs import StatsError as StatsError
    from nightlab.stats.means import *  # noqa: F403
    from nightlab.stats.multiplicity import *  # noqa: F403
    from nightlab.stats.power import *  # noqa: F403
    from nightlab.stats.proportions import *  # noqa: F403
    from nightlab.stats.resampling import *  # noqa: F403
    from nightlab.stats.scores import *  # noqa: F403
    from nightlab.stats.sequential import *  # noqa: F403
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
