"""Telling a missing label from a class."""

from nightlab.contract.errors import LabError
from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import columns
from nightlab.protocol.tables.cells import Distinct

# Beside the common ones: those of pandas, SAS, C, databases, typesetters and spreadsheets.
_MARKS = columns.MISSING | {
    "<na>", ".", "n.a.", "#na", "-nan", "\\n", "(null)", "<null>", "--", "–", "—", "(blank)",
    "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!",
}  # fmt: skip

LIKELY_CLASS = "none"
"""As beside `mild` and `severe`. No program writes a missing value so: Python's has a capital."""


def refuse_missing(answers: Distinct, all_lines: Indices, data: Data) -> None:
    texts = {answer for answer in answers.values if isinstance(answer, str)}
    classes = {*data.not_missing, LIKELY_CLASS, *(["-"] if "+" in texts else [])}
    marks = {t for t in texts if t.strip().lower() in _MARKS and t.strip() not in classes}
    missing = answers.where(lambda each: each is None or (isinstance(each, str) and each in marks))
    if lines := all_lines[missing].tolist():
        others = f", in {len(lines)} rows from this one on" if lines[1:] else ""
        raise LabError(
            f"has no value in the column `{data.target}`, or only a mark for a missing one, such "
            f"as NA{others}. Fill it in, or delete the row if it has no label or holds totals, "
            "units or notes. If the mark is a class, list it under `data.not_missing`.",
            data.path,
            lines[0],
        )
