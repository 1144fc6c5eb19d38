import re

import pytest

from nightlab.contract.errors import LabError
from nightlab.record import strict_json


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (" \n", "", "is empty"),
        ('```json\n{"a": 1}\n```', "1:", "Delete the Markdown fence"),
        ('{"a": 1,\n // why\n "b": 2}', "2:", "JSON has no comments"),
        ('{"a": [1, 2, ]}', "1:", "Delete the comma"),
        ('{"a": 1,}', "1:", "Delete the comma"),
        ("{'a': 1}", "1:", "straight double quotes"),
        ("{“a”: 1}", "1:", "straight double quotes"),
        ('{"a": True}', "1:", "in lower case"),
        ('{"a":\xa01}', "1:", "invisible character"),
        ('{"a": {"b": 1, "b": 2}}', "", "gives the key `b` twice"),
        ('{"a": 1e999}', "", "holds inf"),
        pytest.param("9" * 5000, "", "too long a number", id="long"),
        pytest.param("[" * 34 + "]" * 34, "", "more than 32 levels", id="deep"),
        pytest.param("[" * 10**6, "", "more than 32 levels", id="bottomless"),
    ],
)
def test_json_as_people_and_models_type_it_is_refused_with_its_cause(text, line, cause):
    with pytest.raises(LabError, match=rf"^a\.json:{line} .*{re.escape(cause)}"):
        strict_json.parse(text, "a.json")
