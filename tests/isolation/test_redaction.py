"""What is a secret, in every form, and what only looks like one."""

import base64
import json
import string
from random import Random
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightlab.record.redaction.redact import MARKER, Redactor

LONG = "MIIEvQIBADANBgkqhkiG9w0BAQEF"
ALPHANUMERIC = string.ascii_letters + string.digits
NOTHING_KNOWN = Redactor({})


def drawn(length, alphabet=ALPHANUMERIC, seed=0):
    return "".join(Random(seed).choices(alphabet, k=length))


def b64(text, encode=base64.b64encode):
    return encode(text.encode()).decode()


@pytest.fixture
def redactor(tmp_path, monkeypatch):
    monkeypatch.setenv("LISTED", "listed-value")
    monkeypatch.setenv("WANDB_KEY", "named-value")
    monkeypatch.setenv("PLAIN", "exported-value")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:tiger%2Flily@db.invalid/app")
    (tmp_path / ".lab-redact").write_bytes(b"\xef\xbb\xbfLISTED  # why\r\n")
    (tmp_path / ".env").write_text(
        f'URL=https://a.invalid/x\nDB_PASS=hunter\nQUOTED=\'a"b+c1\'\nPEM="BEGIN\n{LONG}\nEND"\n'
        "MODE=control\nMY_MODEL=model-4.5\nDOOR_PIN=123456\n"
    )
    return Redactor.for_project(tmp_path)


@pytest.mark.parametrize(
    "secret",
    [
        "listed-value", "named-value", "hunter", LONG, 'a"b+c1', "tiger/lily", "tiger%2Flily",
        json.dumps('a"b+c1')[1:-1], "sk-ant-12345678", "ghp_abcdefgh1", "Bearer abc.def-123",
        "AKIA0123456789AB", f"AIza{drawn(35)}", f"glpat-{drawn(20)}", f"sk-proj-{drawn(90)}",
        ".".join(b64(part).rstrip("=") for part in ('{"alg":"HS256"}', '{"sub":"12"}', "signed")),
    ],
)  # fmt: skip
def test_a_secret_is_redacted_at_any_depth(redactor, secret):
    assert redactor.value({secret: [f"a {secret} b"]}) == {"[REDACTED]": ["a [REDACTED] b"]}


@pytest.mark.parametrize(
    "text",
    [
        "exported-value", "control", "model-4.5", "task-specific-heads", "https://a.invalid/x",
        "hf_accuracy: 0.93", "sk-learn-rf", "hf_hub_download", "hf_ResNet50v2_20260101",
        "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", "xai-saliency-top10", "Bearer authentication",
        "http://localhost:8080/@scope/name", "docker://ubuntu:22.04@sha256:1234",
        "git+ssh://git@host.invalid:org/repo.git@v1", '{"a":"http://host:80","b":"x@y.invalid"}',
        "http://[::1]:80/a@b", "postgres://{user}:{password}@host", "redis://:${PASSWORD}@host",
        "postgres://app:***@host", "https://a.invalid/?key=accuracy&token=the",
        'HEAD = "-----BEGIN PRIVATE KEY-----"\nFOOT = "-----END PRIVATE KEY-----"',
        "headhunters", "runs/r001/hunter.json", "loss: 0.123456", "steps: 123456", "123456.5",
        '{"tokens": 123456}', "step 123456", "sha 9f123456ab",
    ],
)  # fmt: skip
def test_ordinary_text_stays(redactor, text):
    assert (redactor.text(text), redactor.find(text)) == (text, None)


@pytest.mark.parametrize(
    "line",
    [
        "admin:<123456>", "password of admin: <123456>", "got<named-value>x",
        "pin: <123456>", "DOOR_PIN=<123456>", "<123456>", "mysql -p<hunter>", "a\\n<hunter>",
        "\x1b[1m<hunter>\x1b[0m", "x%3D<hunter>%26y", "postgres://user:<password>@host",
        "redis://:<p@ss:w0rd>@host:6379/0", "mongodb+srv://me@a.invalid:<abc>@host/db",
        "s3://id:<ab/cd+ef>@bucket", f"https://<{drawn(32)}>@host/1", "jdbc:x://h?a=1&password=<ab>",
        "postgres%3A%2F%2Fuser%3A<a%2521b>%40host", r'"amqp:\/\/user:<pa55>@host\/"',
        f"https://a.invalid/x?X-Amz-Signature=<{drawn(64, '0123456789abcdef')}>&b=1",
        "{'Authorization': '<Basic dXNlcjpwdw==>'}",
    ],
)  # fmt: skip
def test_the_secret_goes_and_the_rest_of_its_line_stays(redactor, line):
    before, secret, after = line.replace(">", "<").split("<")
    assert redactor.text(before + secret + after) == before + MARKER + after


@pytest.mark.parametrize(
    "setting",
    [
        "RESULTS_FILE=results.json", "OUT=results.json", "DATA=/tmp/tmpa8x9k2lq7z/rows",
        "X=runs/r001", "LR=0.000125", "STEPS=100000000", "LR=2.5e-05", "GPUS=0,1,2,3",
        "BASE=meta-llama/Llama-3.1-8B-Instruct", "JUDGE=claude-sonnet-4-5-20250929",
        "NET=Wav2Vec2-Base", "NET=resnet50v2", "DEVICE=cuda:0", "DTYPE=bfloat16", "TZ=Europe/Paris",
        "API=https://api.example.invalid:8443/v1", "TORCH=2.1.0+cu118", "MAIL=me@example.invalid",
        "SORT_KEY=accuracy", "PAD_TOKEN=<|endoftext|>", "SSH_KEY=~/.ssh/id_ed25519",
        "PASSWORD_FILE=/run/secrets/db", "USE_AUTH=disabled", "API_KEY_HEADER=X-Api-Key",
        "TOKEN_LIMIT=1000000", "KEY_COLUMN=customer_id", "MAX_TOKENS=1000000",
        f"GIT_COMMIT={drawn(40, '0123456789abcdef')}", "PROMPT='Answer in 3 words!'",
        """ARGS='{"lr":0.1}'""", "GOOGLE_APPLICATION_CREDENTIALS=service-account.json",
        "SMILES=CC(=O)Oc1ccccc1C(=O)O", "ARGS='--key accuracy --pad-token padding'",
        "ARGS='--password-file secrets.txt --max-tokens 1000000 --use-auth --verbose'",
    ],
)  # fmt: skip
def test_an_ordinary_setting_is_no_secret_unless_it_is_listed(tmp_path, setting):
    name, _, value = setting.replace("'", "").partition("=")
    (tmp_path / ".env").write_text(setting)
    assert Redactor.for_project(tmp_path).text(value) == value
    (tmp_path / ".lab-redact").write_text(name)
    assert Redactor.for_project(tmp_path).text(value) == MARKER


@pytest.mark.parametrize(
    "line",
    [
        f"MINE=<{drawn(32)}>", f"MINE=<{drawn(40, '0123456789abcdef')}>", "MINE=<Tr0ub4dor>",
        "MINE=<summer#2026>", "MINE=<3f2b8c1e-9a4d-4e6f-b1c2-7d8e9f0a1b2c>",
        "db_password=<plainly>", f"COSMOS_PRIMARY_KEY=<{drawn(60)}>", "MY_TOKEN=<my.token>",
        "API_KEY_2=<plainly>", "PGPASSWORD=<plainly>", "SECRET_KEY_BASE=<plainly>",
        f"HOOK=<https://chat.invalid/services/T01/{drawn(24)}>", "DB=mysql://me:<plainly>@host/db",
        "DB='host=db password=<plainly> user=me'", "LAB_NOTIFY='json://a/b, <ntfy://my-topic>'",
        f"API_KEY_USER=<{drawn(32)}>", "DB_PASSWORD_ROOT=<Tr0ub4dor>",
        "TOKEN_PROD=<482910573829>", f"WALLET_SEED=<{drawn(64, '0123456789abcdef')}>",
        f"DATA_PATH=az://a?sig=<{drawn(30)}>", 'EXTRA_ARGS="--password <goldenrod> --lr 0.1"',
        "ARGS='--fast --db-pass <goldenrod>'", "ARGS=--api-key=<goldenrod>",
        """ARGS='--hf_token "<golden rod>"'""", "ARGS='lr=1 wandb.api_key=<goldenrod>'",
        "ARGS='--auth admin:<chamomile>'", "NEO4J_AUTH=neo4j/<periwinkle>",
        "BASIC_AUTH=admin:<chamomile>", "DB_CREDS=me@a.invalid:<chamo:mile>",
    ],
)  # fmt: skip
def test_a_secret_in_dotenv_is_known_by_its_name_or_its_looks(tmp_path, line):
    before, secret, after = line.replace(">", "<").split("<")
    (tmp_path / ".env").write_text(before + secret + after)
    assert Redactor.for_project(tmp_path).text(f"got {secret}.") == f"got {MARKER}."


def test_a_logins_stock_password_stays_an_ordinary_word(tmp_path):
    (tmp_path / ".env").write_text("NEO4J_AUTH=neo4j/password")
    assert Redactor.for_project(tmp_path).text("password neo4j/password") == f"password {MARKER}"


def test_a_default_password_in_a_url_is_hidden_there_alone(tmp_path):
    (tmp_path / ".env").write_text("DB=postgres://postgres:postgres@localhost/db")
    redactor = Redactor.for_project(tmp_path)
    assert redactor.text("postgres://postgres:postgres@h") == f"postgres://postgres:{MARKER}@h"
    assert redactor.find("import postgres  # postgres://postgres:postgres@h") is None


@pytest.mark.parametrize(
    ("prefix", "length", "alphabet"),
    [("hf_", 34, string.ascii_letters), ("sk-", 48, ALPHANUMERIC), ("sk-", 32, "0123456789abcdef")],
)
def test_keys_that_nobody_declared_are_told_from_names(prefix, length, alphabet):
    keys = [prefix + drawn(length, alphabet, seed) for seed in range(2000)]
    assert [key for key in keys if NOTHING_KNOWN.text(key) != MARKER] == []
    assert all(map(NOTHING_KNOWN.find, keys))


BODY = base64.encodebytes(Random(0).randbytes(400)).decode()
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}-----END RSA PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    "printed",
    [PEM, json.dumps({"k": PEM}), PEM.replace("\n", "\r\n12:00 INFO "), PEM.replace("\n", " ")],
    ids=["as it is", "in JSON", "through a logger", "on one line"],
)
def test_a_private_key_loses_its_body(printed):
    redacted = NOTHING_KNOWN.text(f"{printed}score: 1")
    assert not any(line in redacted for line in BODY.split())
    assert (redacted.count("PRIVATE KEY"), redacted[-8:]) == (2, "score: 1")
    assert NOTHING_KNOWN.find(printed)[1] == "a private key"
    assert NOTHING_KNOWN.find(redacted) is None


def test_a_private_key_that_is_cut_short_or_comes_in_pieces_is_still_redacted():
    pieces = NOTHING_KNOWN.text(PEM[:186]), NOTHING_KNOWN.text(PEM[186:])
    assert NOTHING_KNOWN.text(f"{PEM[:186]}score: 1\n").endswith(f"{MARKER}\nscore: 1\n")
    assert NOTHING_KNOWN.text("".join(pieces)) == PEM.replace(BODY, f"{MARKER}\n")
    assert json.loads(NOTHING_KNOWN.text(json.dumps(PEM))) == PEM.replace(BODY, f"{MARKER}\n")


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("x = 1\nkey = 'named-value'", (2, "the value of WANDB_KEY")),
        (f"\n\nkey = '{b64('me:named-value')}'", (3, "the value of WANDB_KEY")),
        ("key = 'sk-A1b2C3d4E5f6G7h8I9j0'", (1, "what looks like a key")),
        ("connect('mysql://app:Summer26@db')", (1, "a password in a URL")),
        ("# such as mysql://user:password@host", None),
        ("from huggingface_hub import hf_hub_download_everything", None),
    ],
)
def test_code_is_refused_only_for_a_real_secret(redactor, code, found):
    leak = redactor.find(code)
    assert (leak and (leak.line, leak.what)) == found
    assert bool(leak and ".lab-redact" in leak.refusal) == ("WANDB_KEY" in str(found))


def test_secrets_that_overlap_both_go():
    assert (
        Redactor({"abc123-x9": "A", "x9-def456": "B"}).text("(abc123-x9-def456)") == "([REDACTED])"
    )


def test_the_labs_own_json_keeps_its_keys_names_and_paths():
    commit = drawn(40, "0123456789abcdef")
    own = {
        "file": "runs/r001/results.json",
        "commit": commit,
        "status": "failed",
        "scores": {"f1-macro": 1},
    }
    redactor = Redactor(
        dict.fromkeys(["results.json", commit, "failed", "status", "f1-macro"], "X")
    )
    quoted = {"argv": ["failed"], "why": "It failed.", "served": [commit]}
    assert redactor.document(own | quoted) == own | {
        "argv": [MARKER], "why": f"It {MARKER}.", "served": [MARKER],
    }  # fmt: skip


def in_json(text):
    return json.dumps(text)[1:-1]


ENCODINGS = [
    str, quote, quote_plus, in_json, b64, repr,
    lambda text: quote(quote(text, safe="")),
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    lambda text: repr(text.encode()),
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
    lambda text: in_json(in_json(text)),
    lambda text: in_json(quote(text)),
    lambda text: b64(text, base64.urlsafe_b64encode),
    lambda text: b64(text, base64.encodebytes),
    lambda text: in_json(b64(text, base64.encodebytes)),
    lambda text: quote(b64(text), safe=""),
    lambda text: text.encode().hex(),
]  # fmt: skip
NAMES = st.builds(
    "".join,
    st.tuples(
        st.sampled_from(["", "hf_", "sk-", "val/", "xai-"]),
        st.sampled_from(["accuracy", "learn-rf", "BertScore", "top5_error", "resnet50v2_loss"]),
        st.sampled_from(["", "_20260101", "@10"]),
    ),
)
METRIC_LINES = st.lists(
    st.builds("{}: {}\n".format, NAMES, st.floats() | st.integers()), max_size=4
)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.integers(0, 2**32), st.integers(12, 120), st.sampled_from(ENCODINGS),
    st.integers(0, 80), METRIC_LINES, METRIC_LINES,
)  # fmt: skip
def test_a_known_secret_goes_in_any_encoding_and_metric_lines_stay(
    seed, length, encode, offset, above, below
):
    def log(secret):
        return "".join([*above, encode(f"{'.' * offset}{secret};;;"), "\n", *below])

    alphabet = ALPHANUMERIC + string.punctuation + " é😀"
    secret = f"Z{drawn(length, alphabet, seed)}9"
    redactor = Redactor({secret: "KEY"})
    redacted = redactor.text(log(secret))
    head, tail = redacted.split(MARKER)
    assert head.startswith("".join(above))
    assert tail.endswith("".join(below))
    # What is left would be the same for another secret, so it tells nothing of this one.
    other = log(f"a{secret[1:-1]}z")
    assert other.startswith(head)
    assert other.endswith(tail)
    assert redactor.text(redacted) == redacted
    assert redactor.find(log(secret))


@pytest.mark.parametrize(
    "part",
    [
        "sk-", "eyJ-", "://a:", "://", "a:b@", "?token=", "bearer ", "authorization: ", "%25", "\\",
        "-----BEGIN PRIVATE KEY-----", "aA1", "hunter ", "123456 ", "A" * 64 + "\n", "\x1b[",
    ],
)  # fmt: skip
def test_a_long_repetitive_text_is_no_trap(redactor, part):
    """A quadratic scan would outlast the suite's timeout."""
    text = part * (2**18 // len(part))
    assert redactor.text(f"{text}\n named-value").endswith(MARKER)
