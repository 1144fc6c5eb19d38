"""lab clean"""

from collections import Counter

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.machine.budget import room
from nightlab.report import figures
from nightlab.trials import disks


def _parser(parser: Parser) -> None:
    # It needs no lock, so that it works beside a loop that a full disk has paused.
    parser.does(clean, "reading", json=True)
    parser.add_argument("--yes", action="store_true", help="remove them")


def clean(call: Call) -> None:
    lab = call.lab
    sizes = {folder: disks.size(folder) for folder in room.spent_outputs(lab)}
    counts, lines = Counter(folder.parent for folder in sizes), []
    for parent, count in counts.items():
        size = disks.amount(sum(size for each, size in sizes.items() if each.parent == parent))
        place = parent.relative_to(lab.root)
        lines.append(f"{place}: {size}, which {figures.count(count, 'trial')} wrote to $LAB_OUT")
    folders = [str(folder.relative_to(lab.root)) for folder in sizes]
    document = {"folders": folders, "bytes": sum(sizes.values()), "removed": call.args.yes}
    if call.args.yes:
        for folder in sizes:
            room.remove(folder)
        lines = [f"Removed from {line}" for line in lines]
    call.report(document, "\n".join(lines) or "No closed trial has left any output.")
    if sizes and not call.args.yes:
        call.next_step("", "Copy any checkpoint that you want. `lab clean --yes` removes them.")


PARSERS = {"clean": _parser}
