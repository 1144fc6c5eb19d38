import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nightlab.template.merge import Conflict, Versions, merge

CONF, SETTINGS = ".claude/loop.conf", ".claude/settings.json"


def merged(path, mine, base, new, prefer=None):
    return merge(path, Versions(mine.encode(), base.encode(), new.encode()), prefer).decode()


def merged_json(mine, base, new, prefer=None):
    texts = (json.dumps(each, indent=2) for each in (mine, base, new))
    return json.loads(merged(SETTINGS, *texts, prefer))


def test_windows_line_endings_are_kept_and_clash_with_nothing():
    found = merged("a.md", "mine\r\nb\r\nc\r\n", "a\nb\nc\n", "a\nb\nnew\n")
    assert found == "mine\r\nb\r\nnew\r\n"


@pytest.mark.parametrize("side", ["mine", "new"])
def test_a_preferred_side_wins_only_where_the_two_clash(side):
    found = merged("a.md", "A\nb\nmine\nd\ne\n", "a\nb\nc\nd\ne\n", "a\nb\nnew\nd\nE\n", side)
    assert found == f"A\nb\n{side}\nd\nE\n"


def test_lines_that_merge_into_a_broken_script_are_a_conflict():
    base = "#!/bin/sh\nif true; then\none\ntwo\nfi\n"
    mine = base.replace("then\n", "then\nzero\nelse\n")
    new = base.replace("fi\n", "else\nthree\nfi\n")
    with pytest.raises(Conflict) as conflict:
        merged("loop.sh", mine, base, new)
    assert all(text.encode() in conflict.value.marked for text in (mine, new))
    assert merged("loop.sh", mine, base, new, "new") == new


def test_files_that_are_no_text_conflict_whole():
    with pytest.raises(Conflict):
        merged("a.png", "\0mine", "\0", "\0new")
    assert merged("a.png", "\0mine", "\0", "\0new", "mine") == "\0mine"


def test_both_may_add_to_one_list_of_settings():
    mine, base, new = ["b", "mine"], ["a", "b"], ["a", "b", "new"]
    found = merged_json({"allow": mine, "env": {}}, {"allow": base, "old": 1}, {"allow": new})
    assert found == {"allow": ["b", "mine", "new"], "env": {}}


@pytest.mark.parametrize("form", [lambda word: word, lambda word: [{"command": word}]])
def test_a_setting_or_hook_that_both_rewrote_is_a_conflict(form):
    sides = [{"hook": form(word)} for word in ("mine", "base", "new")]
    with pytest.raises(Conflict):
        merged_json(*sides)
    assert merged_json(*sides, "new") == {"hook": form("new")}


def test_a_key_that_both_added_in_other_places_is_not_doubled():
    base = {"a": 1, "b": 2, "c": 3}
    with pytest.raises(Conflict):
        merged_json({"env": "mine", **base}, base, {"a": 1, "b": 2, "env": "new", "c": 3})


def test_a_list_gains_the_new_lines_and_loses_none():
    found = merged(".gitignore", "old\nmine", "old\ndropped\n", "dropped\nnew\n")
    assert found.split() == ["old", "mine", "new"]


def test_neighbouring_settings_do_not_clash():
    found = merged(CONF, "a=mine\nb=1\nz=mine", "a=1\nb=1\n", "a=new\nb=new\n# Why\nz=new\n")
    assert sorted(found.splitlines()) == ["# Why", "a=mine", "b=new", "z=mine"]


def in_force(lines):
    return dict(line.split("=") for line in lines if "=" in line)


LINES = st.lists(st.sampled_from(["", "# Why", *(f"{k}={v}" for k in "abcd" for v in "123")]))


@settings(max_examples=100)
@given(LINES, LINES, LINES)
@example(mine=["", "a=1"], base=["a=1", "", "a=1"], new=[])
def test_each_key_ends_as_the_owner_set_it_or_else_as_the_template_does(mine, base, new):
    found = merged(CONF, *("".join(f"{line}\n" for line in each) for each in (mine, base, new)))
    for key in "abcd":
        own, before = ([line for line in each if line[:1] == key] for each in (mine, base))
        assert in_force(found.splitlines()).get(key) == in_force(
            new if own == before else mine
        ).get(key)
