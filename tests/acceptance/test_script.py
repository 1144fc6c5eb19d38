import re
import subprocess

import pytest

from support.study import REPOSITORY


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_whole_contract_holds(tmp_path):
    script = REPOSITORY / "scripts/acceptance.sh"
    done = subprocess.run([script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, re.sub(r"(?m)^ok .*\n", "", done.stdout) + done.stderr
    assert re.fullmatch(r"\d{3} passed, 0 failed", done.stdout.splitlines()[-1])
