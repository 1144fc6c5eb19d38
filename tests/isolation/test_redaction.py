import json

import pytest

from nightlab.record.redact import Redactor

LONG = "MIIEvQIBADANBgkqhkiG9w0BAQEF"


@pytest.fixture
def redactor(tmp_path, monkeypatch):
    monkeypatch.setenv("LISTED", "listed-value")
    monkeypatch.setenv("WANDB_KEY", "named-value")
    monkeypatch.setenv("PLAIN", "exported-value")
    (tmp_path / ".lab-redact").write_bytes(b"\xef\xbb\xbfLISTED  # why\r\n")
    (tmp_path / ".env").write_text(
        f'URL=https://a.invalid/x\nDB_PASS=hunter\nQUOTED=\'a"b+c1\'\nPEM="BEGIN\n{LONG}\nEND"\n'
        "MODE=control\nMY_MODEL=model-4.5\n"
    )
    return Redactor.for_project(tmp_path)


@pytest.mark.parametrize(
    "secret",
    [
        "listed-value", "named-value", "https://a.invalid/x", "hunter", LONG, 'a"b+c1',
        json.dumps('a"b+c1')[1:-1], "sk-ant-12345678", "ghp_abcdefgh1", "Bearer abc.def-123",
        "AKIA0123456789AB",
    ],
)  # fmt: skip
def test_a_secret_is_redacted_at_any_depth(redactor, secret):
    assert redactor.value({secret: [f"a {secret} b"]}) == {"[REDACTED]": ["a [REDACTED] b"]}


@pytest.mark.parametrize("text", ["exported-value", "control", "model-4.5", "task-specific-heads"])
def test_ordinary_text_stays(redactor, text):
    assert redactor.text(text) == text


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("x = 1\nkey = 'named-value'", (2, "the value of WANDB_KEY")),
        ("key = 'sk-A1b2C3d4E5f6G7h8I9j0'", (1, "what looks like a key")),
        ("from huggingface_hub import hf_hub_download_everything", None),
    ],
)
def test_code_is_refused_only_for_a_real_secret(redactor, code, found):
    assert redactor.find(code) == found
