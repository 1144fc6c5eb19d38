"""A session can write its own transcripts, so nothing in them may break or mislead the lab."""

import json
import os

import pytest

from nightlab.agents.base import Tokens
from nightlab.agents.claude.transcripts import read_spend


def reply(key, **usage):
    return json.dumps({"type": "assistant", "message": {"id": key, "model": "m", "usage": usage}})


@pytest.fixture
def transcript(home):
    (home / ".claude/projects/p").mkdir(parents=True)
    return home / ".claude/projects/p/s.jsonl"


def spend(home):
    return read_spend(home, home / ".claude", "s")


def test_lines_that_make_no_sense_count_for_nothing(home, transcript):
    lines = [
        reply("a", input_tokens=7),
        reply("b", input_tokens=-7, output_tokens="many"),
        '{"type": "cost-state", "totalCostUSD": NaN}',
        '{"message": []}',
        "[" * 100_000,
        reply("torn", input_tokens=7)[:-5],
    ]
    transcript.write_bytes(b"\xff\n" + "\n".join(lines).encode())
    assert (spend(home).tokens(), spend(home).cost_usd) == ({"m": Tokens(input=7)}, None)


def test_a_link_is_not_followed(home, transcript, tmp_path):
    (tmp_path / "elsewhere").write_text(reply("a", input_tokens=7))
    transcript.symlink_to(tmp_path / "elsewhere")
    assert spend(home).tokens() == {}


def test_a_pipe_is_not_waited_on(home, transcript):
    os.mkfifo(transcript)
    assert spend(home).tokens() == {}
