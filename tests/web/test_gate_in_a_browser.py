"""From the message that Apprise sends to the loop going on, in Chromium."""

import shlex

import pytest
from playwright.sync_api import expect

from support.study import protocol
from support.waiting import until
from support.web import MARKUP, http, notifying_loop, served

pytestmark = pytest.mark.slow


def test_a_revision_is_approved_from_its_link_and_the_loop_goes_on(study, receiver, screen):
    study.write("PROTOCOL.md", protocol(autonomy="gated"))
    revised = protocol(autonomy="gated", revision=2).replace("Try a treatment.", MARKUP)
    study.agent(
        decide=f"printf %s {shlex.quote(revised)} >drafts/PROTOCOL.md\n"
        f"lab decide revise @drafts/PROTOCOL.md --reason {shlex.quote(MARKUP)}",
        init="lab gate request --type blocked --question 'And now?'",
    )
    study.walk_to("decide")
    with notifying_loop(study, receiver):
        link = receiver.link("another run needs your approval")
        assert screen.goto(link[:-1] + ("1" if link.endswith("0") else "0")).status == 404
        expect(screen.get_by_role("heading")).to_have_text("This link is not valid")

        screen.goto(link)
        expect(screen.locator(".question")).to_contain_text(MARKUP)
        expect(screen.locator(".added", has_text=MARKUP)).to_have_count(1)
        for words in (
            "-Try a treatment.",
            "GO · SUPPORTED",
            "score difference ≥ 0.1",
            "2.5% of the 5%",
        ):
            expect(screen.locator("main")).to_contain_text(words)
        assert screen.locator("img, script, u").count() == 0
        assert screen.evaluate("document.documentElement.scrollWidth <= innerWidth")
        screen.get_by_label("Your note").fill(MARKUP)
        screen.get_by_role("button", name="Approve").click()
        expect(screen.get_by_role("heading")).to_have_text("Approved")

        receiver.message("blocked")
        assert (study.state["run"], study.state["revision"]) == (2, 2)
        assert study.last("gate.resolved")["note"] == MARKUP
        assert screen.goto(link).status == 410
        expect(screen.get_by_role("heading")).to_have_text("This gate has been answered")
        assert screen.get_by_role("button").count() == 0


def test_an_expired_link_is_refused(started, receiver, screen):
    started.conf(remind_sec=0.3)
    started.lab("gate", "request", "--type", "question", "--question", "May I?")
    with notifying_loop(started, receiver):
        link = receiver.link("a question for you")
        until(lambda: http.get(link).status_code == 410)
        screen.goto(link)
        expect(screen.get_by_role("heading")).to_have_text("This link has expired")
    assert started.state["awaiting"]


def test_the_site_follows_a_loop_by_new_bytes_alone(study, receiver, screen):
    study.write("PROTOCOL.md", protocol(autonomy="gated"))
    study.lab("init")
    ranges = []
    screen.on("request", lambda r: r.url.endswith(".jsonl") and ranges.append(r.headers["range"]))
    with served(study) as url:
        screen.goto(url)
        expect(screen.locator("[aria-current]")).to_have_text("init")
        expect(screen.locator("#hypotheses")).to_contain_text("Untested")
        with notifying_loop(study, receiver):
            expect(screen.locator("header")).to_contain_text("Waiting for review")
            expect(screen.locator("header")).to_contain_text("Conclude the project?")
            expect(screen.locator("#hypotheses .badge")).to_have_text(["GO", "SUPPORTED"])
            http.post(receiver.link("ready to conclude"), {"decision": "approve"})
            expect(screen.locator("header .badge")).to_have_text("Concluded")
    trials = len(study.events("trial.done"))
    expect(screen.locator("#trials .choices button")).to_have_text(
        [f"all {trials}", f"ok {trials}"]
    )
    spans = [tuple(map(int, each.removeprefix("bytes=").split("-"))) for each in ranges]
    assert len(spans) >= 3
    assert [start for start, _ in spans] == [0, *(end for _, end in spans[:-1])]
