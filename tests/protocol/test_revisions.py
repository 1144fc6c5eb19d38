import pytest

from nightlab.contract.errors import LabError
from nightlab.protocol.revisions import check_successor, owner_only_changes
from support.protocol_texts import parse, text

SECOND = text().replace("revision: 1", "revision: 2")


@pytest.mark.parametrize("entry", ["- **rev2** — More.", "Revision 2: more.", "- _rev002_"])
def test_a_successor_names_itself_in_the_changelog(entry):
    check_successor(parse(text()), parse(SECOND + entry), "proposal.md")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (SECOND + "- rev20", "does not name revision 2"),
        (SECOND + "<!-- rev2 -->", "does not name revision 2"),
        (SECOND.replace("Rotation", "rev2"), "does not name revision 2"),
        (text() + "- rev2", "proposal.md:5: follows revision 1"),
        (SECOND.replace("id: shift", "id: other") + "- rev2", "proposal.md:2: changes the project"),
    ],
    ids=["longer", "comment", "elsewhere", "number", "id"],
)
def test_what_is_no_successor(written, message):
    with pytest.raises(LabError, match=message):
        check_successor(parse(text()), parse(written), "proposal.md")


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("10m", "600s", []),
        ("gated", "gated\nedit: code/", []),
        ("Rotation", "Scaling", []),
        ("Equal compute", "Equal\n  compute", []),
        ("10m", "11m", ["budgets"]),
        ("gated", "auto\ntrial: {network: true}", ["autonomy", "trial"]),
        ("Equal compute.", "Equal compute.\n### Exceptions\nAny.", ["Guardrails"]),
        ("First version.", "First version.\n## Guardrails\nNone after all.", ["Guardrails"]),
    ],
)
def test_changes_that_need_the_owner(old, new, changed):
    assert owner_only_changes(parse(text()), parse(text().replace(old, new))) == changed
