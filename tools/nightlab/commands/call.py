"""One call of `lab`, the same whether it came from a terminal or through a driver's socket."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import Role
from nightlab.machine.study.lab import Host, Lab
from nightlab.record import files, strict_json
from nightlab.record.strict_json import Json

# Agents' text must not be able to move the cursor or retitle the terminal.
_CONTROLS = dict.fromkeys(
    (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0), *range(0xD800, 0xE000)),
    "\N{REPLACEMENT CHARACTER}",
)


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


class Call:
    def __init__(
        self,
        role: Role,
        cwd: Path,
        argv: Sequence[str],
        *,
        out: Callable[[str], object],
        err: Callable[[str], object],
        read: Callable[[str], bytes],
        driver: Host | None = None,
    ) -> None:
        """`read` reads a file as the caller sees it, or their standard input for `-`."""
        self.role, self.cwd, self.argv = role, cwd, argv
        self.out, self.err, self.read = out, err, read
        self.args = Namespace()
        self.host = driver
        self.root = driver.record.root if driver else None
        self.forwarded = driver is not None
        """Whether a driver runs it for the caller, and so will run any job that it asks for."""

    @property
    def project(self) -> Path:
        if self.root is None:
            raise LabError(
                f"There is no {layout.PROTOCOL} here or in any folder above. "
                "Go to a project, or make one with `lab new DIR`."
            )
        return self.root

    @property
    def lab(self) -> Lab:
        assert self.host
        return Lab(self.host, self.role)

    def print(self, text: str) -> None:
        self.out(printable(text) + "\n")

    def warn(self, text: str) -> None:
        self.err(f"lab: warning: {printable(text)}\n")

    def print_json(self, document: object) -> None:
        self.out(strict_json.pretty(document))

    def report(self, document: object, text: str) -> None:
        """Print one or the other, as `--json` asks."""
        if self.args.json:
            self.print_json(document)
        elif text:
            self.print(text)

    def next_step(self, for_session: str, for_owner: str = "Run `./loop.sh`.") -> None:
        """On standard error, so that scripts can capture the output alone."""
        self.err(f"Next: {for_session if self.role == 'phase' else for_owner}\n")

    def text(self, argument: str, flag: str) -> tuple[str, str]:
        """An argument's text, which `@file` takes from a file, and what errors should call it."""
        if re.fullmatch(r"[^@\s]\S*\.(md|txt)", argument):
            raise LabError(f"{flag} takes the text itself. For that file, write @{argument}.")
        if not argument.startswith("@"):
            return argument, flag
        return self.file(argument)

    def file(self, argument: str) -> tuple[str, str]:
        """The text and the name of a file, given with or without its `@`."""
        name = argument.removeprefix("@")
        try:
            return files.decode(self.read(name), name), name
        except OSError as error:
            raise LabError(f"cannot be read: {error.strerror or error}.", name) from None

    def json_object(self, argument: str | None, flag: str) -> Json:
        return strict_json.parse_object(*self.text(argument, flag)) if argument else {}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain columns, which a terminal, a pipe and a model all read alike."""
    cells = [header, *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
