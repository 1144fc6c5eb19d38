"""Files as people really save them, through the commands, and through a whole night."""

import json
import os
import random
import re
import subprocess
from unicodedata import normalize

import pytest

from nightlab.contract import chance
from support.study import LAB, Study, experiment, protocol

# It reads the length, if that is a number, and guesses otherwise.
TRIAL = r"""
awk -F '"' -v skill="$1" -v seed="$LAB_SEED" -v form="$(cat code/prédiction)" '
BEGIN { srand(seed % 1000003 + skill) }
{
    size = substr($0, index($0, "\"length\":") + 9) + 0
    printf form "\n", $4, (rand() * 10 < skill ? size < 20.25 : rand() < 0.5) ? small : "帝企鹅"
}' small="$(cat code/small)" "$LAB_CASES" >"$LAB_OUT/predictions.jsonl"
cat code/results >"$LAB_OUT/results.jsonl"
cat code/printed
printf 'mot-de-%s\n' passe-42
"""
SCORER = r"""
count=$(grep -c 帝企鹅 "$LAB_OUT/predictions.jsonl")
printf "$(cat scorers/form)" "$count"
"""
SECRET = "mot-de-passe-42"


def as_windows_and_macos_save(text):
    return "\ufeff" + normalize("NFD", text).replace("\n", "\r\n")


def penguins(delimiter=",", point="."):
    lines = [delimiter.join(("île", "length", "ringed", "espèce"))]
    for n in range(600):
        length = f"{(n * 7 % 600) / 15:.3f}"
        label = "Adélie" if float(length) < 20.25 else "帝企鹅"
        cells = (
            ("São Tomé", "Кергелен")[n % 2],
            length.replace(".", point),
            str(n % 3 == 0),
            label,
        )
        lines.append(delimiter.join(cells))
    return "\n".join(lines) + "\n"


def study_text(data):
    arms = {"control": "sh code/essai.sh 1", "treatment": "sh code/essai.sh 9"}
    guards = [
        {"metric": name, "direction": "<=", "value": 2, "of": "each"} for name in ("durée", "coût")
    ]
    first = experiment(arms=arms, metric="accuracy", guards=guards, units=8, looks=False)
    second = experiment(2, arms=arms, metric="aperçus", scorer="sh scorers/count.sh", units=8)
    front = {"data": {"path": data, "target": "espèce", "per_seal": 1}, "accept": ["audited"]}
    text = protocol([first, second], **front)
    return re.sub(r"\\u(00..)", lambda escape: chr(int(escape[1], 16)), text)


def clean(folder):
    study = Study(folder / "study")
    (folder / "penguins.csv").write_text(penguins())
    return study, {
        "PROTOCOL.md": study_text("../penguins.csv"),
        ".env": f"MY_PASSWORD={SECRET}\n",
        "code/prédiction": '{"id": "%s", "prediction": "%s"}',
        "code/small": "Adélie",
        "code/results": '{"coût": 1.25}\n',
        "code/printed": "durée: 1.5\n",
        "scorers/form": '{"aperçus": %s}',
    }


def awkward(folder):
    study, save = Study(folder / "l’étude n° 1 (研究)"), as_windows_and_macos_save
    head, _, body = penguins(" ; ", ",").partition("\n")
    body = body.replace("True", "TRUE").replace("1", "\uff11").replace("\n", ";\n;;;;\n")
    table = f"Espèce, par île;;;\n\n{head.replace('espèce', 'ESPÈCE')};\n{body}"
    (folder / normalize("NFD", "mes données.CSV")).write_text(save(table))
    text = re.sub(r"## .*", lambda m: f"#{m[0].upper()} ", study_text("../mes données.CSV"))
    text = "# Mon étude\n\n" + text.replace("\n", " \n\n").replace('"auto"', "Auto")
    settings = study.read(".claude/loop.conf").replace("agent=builtin", ' AGENT = "Builtin" ')
    return study, {
        "PROTOCOL.md": save(text),
        ".claude/loop.conf": save(settings),
        ".env": save(f'\n export MY_PASSWORD = "{SECRET}"  # à moi\n'),
        "code/prédiction": ' {"ID": "%s", "Prediction": " %s"}\\r\\n',
        "code/small": normalize("NFD", "Adélie"),
        "code/results": save('\n{"Co\\u00fbt": "1.25"} \n\n'),
        "code/printed": save("Résultats\n\n \x1b[1mDurée\x1b[0m :\xa0\uff11.5 \n"),
        "scorers/form": save('Comptage\n{\n "Aperçus": %s\n}\n'),
    }


def night(make, folder):
    folder.mkdir()
    study, files = make(folder)
    for path, text in {**files, "code/essai.sh": TRIAL, "scorers/count.sh": SCORER}.items():
        study.write(path, text)
    with chance.drawn_from(random.Random(1)):
        study.lab("loop")
    study.lab("verify")
    assert SECRET not in study.git("log", "--patch")
    done = [event["data"] for event in study.events("trial.done")]
    scores = [[each.get(key) for key in ("exp", "arm", "seed", "scores")] for each in done]
    return study.events("run.done")[0]["data"], sorted(map(json.dumps, scores))


@pytest.mark.slow
def test_a_night_on_awkward_files_gives_the_clean_ones_result(tmp_path):
    outcome, scores = night(clean, tmp_path / "clean")
    assert outcome["findings"]["H1"] == "SUPPORTED"
    assert any('"dur\\u00e9e": 1.5, "co\\u00fbt": 1.25' in each for each in scores)
    saved, saved_scores = night(awkward, tmp_path / normalize("NFD", "Mes études"))
    assert saved_scores == scores
    assert (saved["verdicts"], saved["findings"]) == (outcome["verdicts"], outcome["findings"])


@pytest.mark.parametrize("path", ["PROTOCOL.md", ".claude/loop.conf", ".env", ".lab-redact"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("# é", "utf-16"), ":1: is not UTF-8 text"),
        (lambda path: path.write_text("\n# é", "cp1252"), ":2: is not UTF-8 text"),
        (lambda path: (path.touch(), os.truncate(path, 2**40)), ": is larger than the limit"),
        (os.mkfifo, ": is a folder, a pipe or a device"),
        (lambda path: path.symlink_to("/dev/zero"), ": is a folder, a pipe or a device"),
    ],
    ids=["UTF-16", "Windows-1252", "huge", "pipe", "device"],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(study, path, make, cause):
    (study / path).unlink(missing_ok=True)
    make(study / path)
    said = study.lab("init", code=1).err
    is_project = (study / "PROTOCOL.md").is_file()
    assert (path + cause if is_project else "There is no PROTOCOL.md here") in said


def test_an_argument_from_a_file_may_come_from_a_pipe_but_never_waits_for_one(started):
    os.mkfifo(started.root.parent / "pipe")
    log = ("log", "note", "--msg", "Piped.", "--data")
    assert "../pipe: is empty" in started.refused(*log, "@../pipe")
    assert "larger than the limit" in started.refused(*log, "@/dev/zero")
    saved = as_windows_and_macos_save('\n{\n "n": 1\n}\n').encode()
    subprocess.run([*LAB, *log, "@/dev/stdin"], cwd=started.root, input=saved, check=True)
    assert started.last("note") == {"n": 1}


@pytest.mark.parametrize("line", ["FIRST, MINE", "first;mine;", " $MINE # why", "export MINE="])
def test_a_name_to_redact_counts_however_it_is_listed(study, monkeypatch, line):
    monkeypatch.setenv("MINE", SECRET)
    study.write(".lab-redact", as_windows_and_macos_save(line + "\n"))
    study.lab("init")
    study.lab("log", "note", "--msg", f"It is {SECRET}.")
    assert study.events("note")[-1]["msg"] == "It is [REDACTED]."
