import numpy as np
import pytest

from nightlab.contract.rules import CURRENT
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import loading


@pytest.fixture
def load(tmp_path):
    """Read text, bytes or a dict of arrays as a data file, whose target is `label`."""

    def load(content, name="rows.csv", rules=CURRENT, **keys):
        if isinstance(content, dict):
            np.savez(tmp_path / name, **content)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        source = Data(path=name, **{"target": "label", **keys})
        return loading.load(source, tmp_path / name, rules)

    return load
