"""Settings of this clone alone, which outrank every branch's and the owner's global ones."""

from nightlab.contract import layout
from nightlab.record import files
from nightlab.record.git import Git

_IGNORED = (layout.DOTENV, f"/{layout.SCRATCH}/")
_PLAIN = (
    *(f"/{name}" for name in (*layout.RECORD, *layout.NOTEBOOKS) if "." in name),
    f"/{layout.REVISIONS}/**",
    f"/{layout.RUNS}/r[0-9][0-9][0-9]/**",
    f"/{layout.TEMPLATE_BASE}",
    "/.claude/*settings.json",
)


def protect(git: Git) -> None:
    """Secrets stay ignored on every branch, and no filter, such as LFS, touches the record."""
    info = git.shared_folder / "info"
    files.add_missing_lines(info / "exclude", [name.encode() for name in _IGNORED])
    files.add_missing_lines(info / "attributes", [f"{path} -filter".encode() for path in _PLAIN])
