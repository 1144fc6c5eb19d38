import os
import re
import subprocess

import pytest

from support.study import REPOSITORY, Study

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CONTRIBUTING.md",
    *sorted(REPOSITORY.glob("docs/*.md")),
]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.slow
def test_the_tutorial_works_as_written(tmp_path):
    blocks = re.findall(
        r"```(\w+)\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL
    )
    (tmp_path / "estimate.py").write_text(next(text for kind, text in blocks if kind == "python"))
    script = "".join(text for kind, text in blocks if kind == "sh")
    env = {**os.environ, "PATH": f"{REPOSITORY / 'tools'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, check=True)
    assert Study(tmp_path / "study", make=False).last("run.done")["findings"] == {"H1": "SUPPORTED"}
