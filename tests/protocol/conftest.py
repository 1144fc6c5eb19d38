import numpy as np
import pytest

from nightlab.contract.rules import CURRENT
from nightlab.protocol import data
from nightlab.protocol.schema import Data


@pytest.fixture
def load(tmp_path):
    """Read text, bytes or a dict of arrays as a data file, whose target is `label`."""

    def load(content, name="rows.csv", rules=CURRENT, **keys):
        if isinstance(content, dict):
            np.savez(tmp_path / name, **content)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return data.load(Data(path=name, **{"target": "label", **keys}), tmp_path / name, rules)

    return load
