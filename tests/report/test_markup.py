import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightlab.report import markup
from support.reporting import MARKUP, SAFE_TAGS, Page

PIECES = (
    "<b>", "<img src=x>", "<!--", "`", "``", "```", "~~~", "\\", "|", "|---|", "[", "]", "(", "![",
    "](javascript:x)", "](http://a.invalid/)", "<http://a.invalid/>", "[1, 2]", ":", "!", "\n",
    "\n\n", "\r", " ", "    ", "\t", "\xa0", "# ", "> ", "- ", "1. ", "---", "===", "*", "**", "_",
    "&lt;", "&#10;", "&#96;", "a",
)  # fmt: skip
scraps = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@settings(max_examples=300)
@given(scraps)
def test_prose_stays_one_quotation_of_harmless_tags(prose):
    page = Page.of_markdown(markup.quoted(prose))
    assert set(page.tags) <= SAFE_TAGS
    assert page.tags.count("blockquote") == 1
    assert page.tags[0] == "blockquote"
    assert all(link.startswith("http://") for link in page.links)


@settings(max_examples=300)
@given(scraps, scraps)
def test_text_stays_in_its_cell_and_its_paragraph(first, second):
    first, second = markup.text(first), markup.text(second)
    row = Page.of_markdown(f"| a | b | c |\n|-|-|-|\n| {first} | {second} | last |")
    assert set(row.tags) <= {"table", "thead", "tbody", "tr", "th", "td", "code"}
    assert row.text.split()[-1] == "last"
    assert set(Page.of_markdown(first + second).tags) <= {"p", "code"}


@pytest.mark.parametrize("words", [MARKUP, "a_b *c* $5 &amp; ~~d~~ C:\\e", "1. one", "# 1", "- a"])
def test_text_reads_as_it_was_typed(words):
    assert Page.of_markdown(markup.text(words)).text.strip() == words


@pytest.mark.parametrize("words", ["1.31x [1.24, 1.38]", "-0.05 val_bpb", "the check `a b` failed"])
def test_figures_and_names_need_no_escapes(words):
    assert markup.text(words) == words


def test_an_address_cannot_become_an_autolink_that_swallows_an_escape():
    assert markup.text("http://a.invalid/[ www.a.invalid") == r"http\://a.invalid/\[ www\.a.invalid"


def test_lists_emphasis_code_and_web_links_survive():
    prose = "1. *a* **b** `c`\n2. [paper](https://a.invalid/p)\n   - deep\n\n```mermaid\nx<y\n```"
    quoted = markup.quoted(prose)
    page = Page.of_markdown(quoted)
    assert {"ol", "ul", "em", "strong", "code", "pre", "a"} <= set(page.tags)
    assert page.links == ["https://a.invalid/p"]
    assert "mermaid" not in quoted


def test_a_heading_or_a_table_cannot_pass_for_the_labs():
    page = Page.of_markdown(markup.quoted("## Verdicts\n| H | Verdict |\n|-|-|\n| H2 | GO |"))
    assert page.tags == ["blockquote", "p", "strong", "pre", "code"]
    assert page.text.split() == ["Verdicts", "H", "Verdict", "H2", "GO"]


def test_a_command_is_one_code_span():
    page = Page.of_markdown(markup.code("echo `a` <b>\n# c"))
    assert (page.tags, page.text.strip()) == (["p", "code"], "echo `a` <b> # c")
