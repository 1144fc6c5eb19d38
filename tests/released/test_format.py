"""A project of format 1.5 takes on today's with its first new event, and not before."""

import json

import pytest
from jsonschema import Draft202012Validator

from nightlab.contract.events import FORMAT
from nightlab.template import base


@pytest.fixture
def stored(released):
    return released("waiting")


def test_the_lab_knows_the_files_that_the_release_wrote(stored):
    for path, content in base.released().items():
        added = b"agent=builtin\nbackoff_sec=0\n" if path == ".claude/loop.conf" else b""
        assert (stored / path).read_bytes() == content + added


def test_its_state_is_rebuilt_as_the_release_wrote_it(stored):
    before = stored.snapshot()
    (stored / "state.json").unlink()
    stored.lab("status")
    assert stored.snapshot() == before


def test_a_refused_command_leaves_it_at_its_format(stored):
    assert "gate is open" in stored.refused("state", "set", "phase=conclude")


def test_its_first_new_event_brings_the_contract_that_describes_it(stored):
    stored.lab("log", "note", "--msg", "Back again")
    assert [event["format"] for event in stored.events()[-2:]] == ["1.5", FORMAT]
    assert stored.git("status", "--porcelain") == ""
    clone = stored.clone()
    assert json.loads(clone.read("FORMAT.json"))["format"] == clone.state["format"] == FORMAT
    schema = Draft202012Validator(json.loads(clone.read("protocol/schemas/event.json")))
    assert all(map(schema.is_valid, clone.events()))
    clone.lab("validate")
    clone.lab("verify")


def test_the_new_format_keeps_all_that_the_release_promised(stored):
    def kept(old, new):
        if isinstance(old, dict):
            return all(key in new and kept(old[key], new[key]) for key in old.keys() - prose)
        return set(old) <= set(new) if isinstance(old, list) else old == new

    prose = {"format", "note"}
    then, now = json.loads(stored.read("FORMAT.json")), stored.lab("format", "show").json
    assert kept(then, now)
    assert all(then[part]["keys"] == now[part]["keys"] for part in ("state", "events"))


def test_a_contract_that_is_not_the_releases_still_fails(stored):
    stored.write("FORMAT.json", stored.read("FORMAT.json").replace("140", "280"))
    assert "FORMAT.json: is missing, or is not" in stored.refused("validate")


def test_the_releases_contract_does_not_describe_newer_events(stored):
    then = stored.read("FORMAT.json")
    stored.lab("log", "note", "--msg", "Back again")
    stored.write("FORMAT.json", then)
    assert "lab format sync" in stored.refused("validate")
