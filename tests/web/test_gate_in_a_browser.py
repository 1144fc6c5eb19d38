"""From the message that Apprise sends to the loop going on, in Chromium."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from support.study import SCORE_SCRIPT, protocol
from support.waiting import until
from support.web import MARKUP, http, notifying_loop, running, served

pytestmark = pytest.mark.slow


def test_a_revision_is_approved_from_its_link_and_the_loop_goes_on(study, receiver, phone):
    study.write("PROTOCOL.md", protocol(autonomy="gated"))
    revised = protocol(autonomy="gated", revision=2).replace("Try a ", f"Try {MARKUP} ")
    study.agent(
        decide=f"printf %s {shlex.quote(revised)} >drafts/PROTOCOL.md\n"
        f"lab decide revise @drafts/PROTOCOL.md --reason {shlex.quote(MARKUP)}",
        init="lab gate request --type blocked --question 'And now?'",
    )
    study.walk_to("decide")
    with notifying_loop(study, receiver):
        link = receiver.link("another run needs your approval")
        assert phone.goto(link[:-1] + ("1" if link.endswith("0") else "0")).status == 404
        expect(phone.get_by_role("heading")).to_have_text("This link is not valid")

        phone.goto(link)
        expect(phone.locator(".question")).to_contain_text(MARKUP)
        expect(phone.locator(".added", has_text=MARKUP)).to_have_count(1)
        expect(phone.locator(".removed", has_text="Try").locator("mark")).to_have_text(["a"])
        expect(phone.locator(".added", has_text="revision:").locator("mark")).to_have_text(["2"])
        for words in (
            "-Try a treatment.",
            "H1 is supported",
            "the threshold of ≥ 0.1",
            "2.5% of the 5%",
        ):
            expect(phone.locator("main")).to_contain_text(words)
        assert phone.locator("img, script, u").count() == 0
        assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
        phone.get_by_label("Your note").fill(MARKUP)
        phone.get_by_role("button", name="Approve").click()
        expect(phone.locator("h1")).to_have_text("approved")

        receiver.message("blocked")
        assert (study.state["run"], study.state["revision"]) == (2, 2)
        assert study.last("gate.resolved")["note"] == MARKUP
        assert phone.goto(link).status == 410
        expect(phone.locator("h1")).to_have_text("approved")
        expect(phone.locator("main")).to_contain_text("The protocol was revised")
        expect(phone.locator("#now")).to_contain_text("And now?")
        assert phone.get_by_role("button").count() == 0


def test_an_expired_link_is_refused(started, receiver, phone):
    started.conf(remind_sec=0.3)
    started.lab("gate", "request", "--type", "question", "--question", "May I?")
    with notifying_loop(started, receiver):
        link = receiver.link("a question for you")
        until(lambda: http.get(link).status_code == 410)
        phone.goto(link)
        expect(phone.get_by_role("heading")).to_have_text("This link has expired")
    assert started.state["awaiting"]


def press(page, button, heading):
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.locator("h1")).to_have_text(heading)


def spending(study, cap, revision=1):
    study.write("PROTOCOL.md", protocol(budgets={"money_usd": cap}, revision=revision))
    study.write("code/score.sh", f"echo 'cost_usd: 5'\n{SCORE_SCRIPT}")
    return study


def test_rejecting_a_spent_budget_does_what_its_page_said(study, receiver, phone):
    with notifying_loop(spending(study, 20), receiver) as loop:
        phone.goto(link := receiver.link("budget spent"))
        reject = phone.get_by_role("button", name="Reject")
        expect(reject).to_have_accessible_description(
            re.compile("No waiting trial runs.*may then conclude")
        )
        launched = len(study.events("trial.launch"))
        press(phone, "Reject", "rejected")
        assert loop.wait() == 0
    assert len(study.events("trial.launch")) == launched
    phone.goto(link)
    expect(phone.locator(".step").first).to_contain_text("the owner added no more")
    expect(phone.locator("#now .badge")).to_have_text("Concluded")


def test_the_owner_chooses_the_amount_and_a_revised_cap_gets_none(study, receiver, phone):
    with notifying_loop(spending(study, 20), receiver):
        phone.goto(receiver.link("budget spent"))
        phone.get_by_label("Amount to add").fill("a lot")
        press(phone, "Approve", "budget spent")
        expect(phone.get_by_role("alert")).to_contain_text("`a lot` is no amount")
        phone.get_by_label("Amount to add").fill("$3.50")
        press(phone, "Approve", "approved")
        expect(phone.locator("main")).to_contain_text("of $23.50")
        until(lambda: len(receiver.documents) == 3)
        spending(study, 40, revision=2).lab("protocol", "activate")
        phone.goto(receiver.documents[-1]["message"].split()[0])
        expect(phone.get_by_label("Amount to add")).to_have_value("0")
        press(phone, "Approve", "approved")
        expect(phone.locator("main")).to_contain_text("of $40.00")


def test_rejecting_the_end_leaves_the_project_open_and_says_what_to_do(study, receiver, phone):
    study.write("PROTOCOL.md", protocol(autonomy="gated"))
    with notifying_loop(study.walk_to("decide"), receiver) as loop:
        phone.goto(link := receiver.link("ready to conclude"))
        press(phone, "Reject", "rejected")
        assert "The project stays open" in loop.communicate()[0]
    assert (loop.returncode, study.state["status"]) == (0, "running")
    phone.goto(link)
    for words in ("chosen not to conclude. No loop is running.", "lab protocol activate"):
        expect(phone.locator("#now")).to_contain_text(words)
    assert "lab decide conclude" in study.lab("loop").out
    study.lab("decide", "conclude", "--reason", "After all.")


@pytest.mark.parametrize("own", [False, True])
def test_a_long_question_is_whole_and_takes_a_choice_or_an_own_answer(
    started, receiver, phone, own
):
    question = "Which data set?\n\n" + "Some context. " * 200 + "The last word."
    choices = ("--choice", "The small one", "--choice", MARKUP)
    started.lab("gate", "request", "--type", "question", "--question", question, *choices)
    with notifying_loop(started, receiver):
        phone.goto(receiver.link("a question for you"))
        assert phone.locator(".question").text_content() == question
        press(phone, "Send this answer", "a question for you")
        expect(phone.get_by_role("alert")).to_contain_text("Pick a choice")
        phone.get_by_label("Your note").fill("Both") if own else phone.get_by_label(MARKUP).check()
        press(phone, "Send this answer", "approved")
    assert started.last("gate.resolved")["note"] == ("Both" if own else MARKUP)


def test_self_reported_code_is_vouched_for_once_after_the_loop_has_ended(study, receiver, phone):
    study.agent(build="sed -i 's|/ 50|/ 60|' code/score.sh; lab run smoke")
    with notifying_loop(study, receiver) as loop:
        assert loop.wait() == 0
    phone.goto(link := receiver.link("code for you to read"))
    expect(phone.locator(".diff mark")).to_have_text(["50", "60"])
    assert "/ 60" in study.lab("approve", "--diff").out
    assert study.events("code.approved") == []
    press(phone, "Vouch for this code", "You have vouched for the code of run 1")
    expect(phone.locator(".card .badge")).to_have_text("H1 is supported")
    assert http.post(link, {"decision": "approve"}).status_code == 410
    assert len(study.events("code.approved")) == 1


def test_the_first_message_leads_to_a_status_page_that_stops_only_its_own_loop(
    started, receiver, phone
):
    started.agent(init="sleep 100")
    with notifying_loop(started, receiver) as loop:
        until(lambda: started.events("session.start"))
        phone.goto(link := receiver.link("the loop has started"))
        expect(phone.locator("#now")).to_contain_text("The init session is at work")
        loop.kill()
    phone.reload()
    expect(phone.locator("h1")).to_have_text("Stopped")
    port = started.lab("conf", "link_port").out.strip()
    with running(started, "loop", LAB_NOTIFY=f"json://{receiver.address}") as loop:
        fresh = until(lambda: receiver.documents[1:])[0]["message"].split()[0]
        assert f":{port}/" in fresh
        assert http.post(link, {"decision": "stop now"}).status_code == 410
        phone.goto(fresh)
        phone.get_by_role("button", name="Stop now").click()
        assert loop.wait() == 0
    phone.goto(fresh)
    expect(phone.locator("h1")).to_have_text("Stopped")
    expect(phone.get_by_role("button")).to_have_count(0)


def test_a_loop_that_fails_has_its_cause_on_the_page(study, receiver, phone):
    study.walk_to("build").agent(build="sleep 1")
    with notifying_loop(study, receiver) as loop:
        until(lambda: study.events("session.start"))
        (study / ".git/MERGE_HEAD").write_text(study.git("rev-parse", "HEAD"))
        assert loop.wait() == 1
    phone.goto(receiver.link("the loop has started"))
    expect(phone.locator("h1")).to_have_text("Failed")
    expect(phone.locator("#now")).to_contain_text("A merge is under way")
    assert "A merge is under way" in receiver.message("the loop has failed")["message"]


def test_the_site_follows_a_loop_by_new_bytes_alone(study, receiver, phone):
    study.write("PROTOCOL.md", protocol(autonomy="gated"))
    study.lab("init")
    ranges = []
    phone.on("request", lambda r: r.url.endswith(".jsonl") and ranges.append(r.headers["range"]))
    with served(study) as url:
        phone.goto(url)
        expect(phone.locator("[aria-current]")).to_have_text("init")
        expect(phone.locator("#hypotheses")).to_contain_text("Untested")
        with notifying_loop(study, receiver):
            expect(phone.locator("header")).to_contain_text("Waiting for review")
            expect(phone.locator("header")).to_contain_text("Conclude the project?")
            expect(phone.locator("#hypotheses .badge")).to_have_text(["GO", "SUPPORTED"])
            http.post(receiver.link("ready to conclude"), {"decision": "approve"})
            expect(phone.locator("#status .badge")).to_have_text("Concluded")
    trials = len(study.events("trial.done"))
    expect(phone.locator("#trials .choices button")).to_have_text([f"all {trials}", f"ok {trials}"])
    spans = [tuple(map(int, each.removeprefix("bytes=").split("-"))) for each in ranges]
    assert len(spans) >= 3
    assert [start for start, _ in spans] == [0, *(end for _, end in spans[:-1])]
