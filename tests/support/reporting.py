"""A project with an eventful past, and what a reader's browser makes of a document."""

import json
import shutil
from html.parser import HTMLParser
from random import Random

from markdown_it import MarkdownIt

from nightlab.contract import chance
from support.study import Study, experiment, protocol

MARKUP = "<script>x()</script> | ![i](http://example.invalid/i.png) [l](javascript:x()) <b>"
SAFE_TAGS = {
    "a", "blockquote", "code", "em", "li", "ol", "p", "pre", "strong", "ul",
}  # fmt: skip

_EASIER = {"direction": ">=", "value": 0.01}
_GUARD = {"metric": "score", "direction": "<=", "value": 2, "of": "each"}
_built = []


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    @classmethod
    def of_markdown(cls, text):
        """By a renderer that lets all raw HTML and every link through."""
        renderer = MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"])
        renderer.validateLink = lambda _url: True
        return cls(renderer.render(text))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def predict(study, message="A guess", **data):
    study.lab("log", "prediction", "--msg", message, "--data", json.dumps(data))


def _protocol(third, revision):
    experiments = [
        experiment(1, gate={"direction": ">=", "value": 1.2, "of": "ratio"}, guards=[_GUARD]),
        experiment(2, treatment=0.3),
        third,
    ]
    text = protocol(experiments, revision=revision, title=f"A study {MARKUP}")
    lower = third["gate"]["value"]
    for name, words in (("H1", "1.2 times"), ("H3", f"{lower} higher than")):
        old = f"**{name}**: The score is at least 0.1 higher than"
        text = text.replace(old, f"**{name}**: The score is at least {words}")
    return text.replace("**H2**: The treatment helps.", f"**H2**: It helps {MARKUP}")


def _build(root):
    """Run 1 supports H1, refutes H2, and loses a trial of H3. Run 2 is abandoned before its seal.

    Run 3 tests H3 against an easier gate, under `test: point`.
    """
    study = Study(root)
    flaky = "if [ -e code/broken ]; then exit 9; fi; sh code/score.sh 0.57"
    third = experiment(3, arms={"control": "sh code/score.sh 0.52", "treatment": flaky})
    study.write("PROTOCOL.md", _protocol(third, 1))
    study.walk_to("build")
    study.write("code/broken", "")
    study.lab("run", "smoke", code=None)
    (study / "code/broken").unlink()
    study.walk_to("pilot")
    predict(study, MARKUP, exp="exp01", interval=[1, 3], verdict_guess="GO", confidence=0.9)
    predict(
        study, exp="exp02", point=0.2, interval=[0.15, 0.25], verdict_guess="GO", confidence=0.7
    )
    predict(study, exp="exp02", verdict_guess="NO-GO", confidence=1)
    predict(study, exp="exp03", confidence="high")
    study.lab("gate", "request", "--type", "question", "--question", f"Go on? {MARKUP}")
    study.lab("gate", "resolve", "--approve", "--note", f"Yes. {MARKUP}")
    study.walk_to("execute")
    predict(study, exp="exp03", verdict_guess="NO-GO", confidence=1)
    study.walk_to("decide")
    study.lab("report", "--prose", "Then H3 stood at {{H3.verdict}}.")
    study.write("PROTOCOL.md", _protocol({**third, "gate": _EASIER, "test": "point"}, 2))
    study.lab("protocol", "activate", "--diff-summary", "An easier gate")
    study.lab("state", "set", "phase=init")
    study.lab("run", "abandon", "--reason", f"No time. {MARKUP}")
    study.lab("state", "set", "phase=init")
    only = json.dumps({"experiments": [{"id": "exp03"}]})
    study.lab("plan", "set", "@-", stdin=only)
    study.lab("state", "set", "phase=build")
    study.walk_to("decide").lab("report")
    return study


def eventful(tmp_path_factory):
    """Built once, so a test that writes takes a `copy`."""
    if not _built:
        with chance.drawn_from(Random(0)):  # whichever test comes first
            _built.append(_build(tmp_path_factory.mktemp("eventful") / "study"))
    return _built[0]


def copy(study, folder):
    return Study(shutil.copytree(study.root, folder / "copy", symlinks=True), make=False)
