"""The report as HTML that needs no other file."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import zip_longest
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from nightlab.contract import layout
from nightlab.judge.results import WeakerFinding
from nightlab.record.view import View
from nightlab.report import history, markdown, prose

_FIGURE = re.compile(r"\S+ \[[-+\d.e]+, [-+\d.e]+\]|[≥≤] \S+|\d\S* vs \S*\d|not applicable")
"""What reads badly when it wraps."""
_BADGES = {
    **dict.fromkeys(("GO", "SUPPORTED"), "go"),
    **dict.fromkeys(("NO-GO", "REFUTED", "failed"), "no-go"),
    **dict.fromkeys(("INCONCLUSIVE", "UNCERTAIN", "unchecked"), "inconclusive"),
}


def stylesheet() -> str:
    return (files("nightlab.report") / "templates" / "report.css").read_text("utf-8")


def body(record: View, weaker: Sequence[WeakerFinding] = ()) -> str:
    text = markdown.report(record, prose.stored(record, layout.REPORT), weaker)
    return _fragment(text, markdown.report_plots(record))


def live(record: View) -> str:
    return _fragment(*markdown.live(record))


def _fragment(text: str, drawn: Mapping[str, str]) -> str:
    """It has no script, no style and nothing to fetch."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(text)
    quoted = False
    for token in tokens:
        if token.tag == "blockquote" and token.level == 0:
            quoted = token.nesting == 1
        elif token.attrs.pop("style", None):  # a policy on content may forbid style attributes
            token.attrSet("class", "number")
        elif token.children and not quoted:
            _decorate(token.children, drawn)
    fragment: str = parser.renderer.render(tokens, parser.options, {})
    wrapped = fragment.replace("<table>", '<div class="table"><table>')
    return f"<article>\n{wrapped.replace('</table>', '</table></div>')}</article>\n"


def _decorate(spans: Sequence[Token], drawn: Mapping[str, str]) -> None:
    """Only the lab's own Markdown has an image, a link to a file, or bold outside a quotation."""
    for span, following in zip_longest(spans, spans[1:]):
        if span.type == "image":
            svg = drawn[unquote(str(span.attrs["src"]))]
            span.type, span.content = "html_inline", f'<span class="plot">{svg}</span>'
        elif span.type == "text":
            unbroken = _FIGURE.sub(r'<span class="figure">\g<0></span>', escape(span.content))
            span.type, span.content = "html_inline", unbroken
        elif span.type == "link_open":
            span.attrs.clear()  # the file does not travel with the page
        elif span.type == "strong_open" and following and following.content in _BADGES:
            span.attrSet("class", f"badge {_BADGES[following.content]}")


def page(record: View, weaker: Sequence[WeakerFinding] = ()) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(history.protocol(record).front.title)}</title>\n"
        f"<style>\n{stylesheet()}</style>\n</head>\n<body>\n"
        f"{body(record, weaker)}</body>\n</html>\n"
    )
