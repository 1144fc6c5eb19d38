"""What the page shows of a record, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from nightlab.contract.events.logged import Noted
from nightlab.contract.manifest import manifest
from nightlab.experiments.registry import event_kinds
from nightlab.record.store import Record
from nightlab.report.site import assets
from support.nights import ideas_night, setting
from support.sealing import rerun
from support.study import Study, experiment, protocol
from support.web import MARKUP, served, static_host

pytestmark = pytest.mark.slow


def log(study, kind, msg, **data):
    study.lab("log", kind, "--msg", msg, "--data", json.dumps(data))


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2


def test_a_static_site_under_a_path_shows_the_whole_study(study, tmp_path, phone):
    study.write("PROTOCOL.md", protocol([experiment(1), experiment(2, treatment=0.5)]))
    study.walk_to("pilot")
    log(study, "prediction", "A gain", exp="exp01", point=0.4, interval=[0.5, 0.3])
    log(study, "prediction", "Another", exp="exp02", point=0.2, interval=[0.1, 0.3])
    trial = study.lab("trial", "new", "exp01").out.strip()
    study.write(f"{trial}/summary.md", "It diverged.")
    study.lab("trial", "done", trial, "--killed", "--reason", "The loss blew up")
    study.walk_to("decide")
    log(study, "prediction", "In hindsight", exp="exp02", point=0)
    study.lab("site", tmp_path / "www/study")
    with static_host(tmp_path / "www") as url:
        phone.goto(f"{url}study/#report")
        expect(phone.locator("#full-report h1")).to_contain_text("A study")
        phone.get_by_role("link", name="nightlab").click()
        cards = phone.locator(".hypothesis")
        expect(cards.locator(".facts .badge")).to_have_text(["GO", "SUPPORTED", "NO-GO", "REFUTED"])
    estimate = study.results()["H1"]["claims"][0]["first"]["gate"]["estimate"]
    shown = re.findall(r"[\d.]+", cards.first.locator("g tspan").first.text_content())
    computed = [estimate[key] for key in ("value", "low", "high")]
    assert list(map(float, shown)) == pytest.approx(computed, abs=0.001)
    assert centre(cards.first.locator("circle").first) > centre(cards.first.locator(".gate"))
    assert centre(cards.last.locator("circle")) < centre(cards.last.locator(".gate"))
    expect(phone.locator("#metrics h3")).to_have_text(["exp01 · score", "exp02 · score"])
    expect(phone.locator("#predictions tbody tr")).to_contain_text(
        ["made after the seal", "NO-GO outside the interval", "GO inside the interval"]
    )
    expect(phone.locator("#spend")).to_contain_text("2.5% of 5%")
    phone.get_by_role("button", name="killed 1").click()
    expect(phone.locator("#trials tbody tr")).to_contain_text(["The loss blew up"])
    phone.get_by_role("button", name="news").click()
    expect(phone.locator("#timeline .badge")).to_have_text(["run.done", "project.created"])


def test_a_search_is_shown_as_it_goes_and_then_beside_its_certificate(study, phone):
    ideas_night(study, [setting(0, 0.5), setting(1, -0.4, MARKUP)], candidates=3).walk_to("pilot")
    with served(study) as url:
        phone.goto(url)
        live = phone.locator("#live")
        expect(phone.locator(".hypothesis")).to_be_visible()
        expect(live).to_be_hidden()
        study.lab("loop", "--max-iterations", 2)
        expect(live.locator("table").nth(1).locator("tbody tr")).to_contain_text(
            ["baseline", "Step 0 by 0.5.", MARKUP]
        )
        expect(live.locator("svg circle").first).to_be_visible()
        expect(live.locator("pre")).to_contain_text("+s00 0.5")
        study.lab("loop")
        expect(live.locator("table").first).to_contain_text("GO")
        expect(phone.locator("#metrics .legend")).to_contain_text("winner")
        live.get_by_role("link", name="c001").click()
        expect(phone.locator("#detail .added").last).to_have_text("+s00 0.5")


def test_a_run_abandoned_before_its_seal_replaces_no_verdict(study, page):
    study.write("PROTOCOL.md", protocol([experiment(test="point", units=1)]))
    rerun(study)
    study.lab("run", "abandon", "--reason", "No time.")
    with served(study) as url:
        page.goto(url)
        expect(page.locator(".hypothesis")).to_contain_text("run 2 INCONCLUSIVE")
        assert page.locator(".hypothesis .facts .badge").all_inner_texts() == ["GO", "UNCERTAIN"]


def test_markup_and_odd_data_stay_text(study, phone):
    text = protocol(title=MARKUP).replace("The treatment helps.", MARKUP)
    study.write("PROTOCOL.md", text)
    study.walk_to("conclude").write("drafts/report.md", f"{MARKUP}\n\n[a](javascript:alert)")
    study.lab("report", "--prose", "@drafts/report.md")
    log(study, "note", MARKUP + "W" * 70)
    log(study, "metric", "m", trial=MARKUP, **{MARKUP: 1, "nested": {"toString": 1}})
    log(study, "prediction", MARKUP, exp=MARKUP, point=MARKUP, verdict_guess=MARKUP)
    odd = {"toString": 1, "valueOf": 2}
    log(study, "prediction", "Odd", exp=odd, point=odd, interval=[odd, 1], verdict_guess=odd)
    study.lab("gate", "request", "--type", "question", "--question", MARKUP)
    with served(study) as url:
        phone.goto(url)
        parts = (
            "header h1",
            "header .notice",
            "#hypotheses",
            "#metrics",
            "#predictions",
            "#timeline",
        )
        for part in parts:
            expect(phone.locator(part)).to_contain_text(MARKUP)
        for address, part in (("report", "#full-report h1"), ("hypothesis/H1", "#detail h3")):
            phone.goto(f"{url}#/{address}")
            expect(phone.locator(part)).to_contain_text(MARKUP)
    assert phone.title() == MARKUP
    assert phone.locator("main").locator("img, script, u, [href^=javascript]").count() == 0


def _old_event(event_type, msg, minute=0, **data):
    envelope = {"format": "1.3", "ts": f"2026-01-01T00:{minute:02d}:00Z", "type": event_type}
    return json.dumps(
        {**envelope, "phase": "execute", "run": 1, "revision": 1, "msg": msg, "data": data}
    )


def test_a_feed_in_format_1_3_is_shown_and_followed(tmp_path, page):
    site = Study(tmp_path, make=False)
    for name, content in assets.read().items():
        site.write(name, content.decode())
    contract = {**manifest(event_kinds()), "format": "1.3"}
    contract["state"]["status_badges"] = {"running": "At work"}
    state = {"project": "old", "phase": "execute", "run": 1, "revision": 1, "status": "running"}
    gate = {"value": 2, "direction": ">="}
    headline = {"H1": {"observed": 2.0004, "gate": 2, "unit": "points"}}
    lines = [
        _old_event("session.start", "In", requested="opus"),
        _old_event("session.end", "Out", requested="opus", served=["a-model"], phase_ran="build"),
        _old_event("campaign.start", "Of a type unknown"),
        "not JSON",
        _old_event("trial.launch", "Launched", exp="exp01", trial="t1"),
        *(_old_event("metric", "Chart data", n, trial="t1", loss=1 / n) for n in range(1, 4)),
        _old_event("trial.done", "Done", exp="exp01", trial="t1", verdict="GO", killed=False),
        _old_event("run.done", "H1 GO", verdicts={"H1": "GO"}, headline=headline),
    ]
    last = _old_event("note", "Écrit plus tard").replace("\\u00c9", "É")
    site.write("FORMAT.json", json.dumps(contract))
    site.write("state.json", json.dumps({**state, "active_trials": [], "awaiting": None}))
    plan = {"run": 1, "experiments": [{"id": "exp01", "hypothesis": "H1", "gate": gate}]}
    site.write("plan.json", json.dumps(plan))
    site.write("events.jsonl", "\n".join([*lines, last[:40]]))
    with static_host(tmp_path) as url:
        page.goto(url)
        expect(page.locator("#status .badge")).to_have_text("At work")
        expect(page.locator(".intervals tspan")).to_have_text(["threshold ≥ 2", "2.0004"])
        expect(page.locator("#metrics circle")).to_have_count(3)
        expect(page.locator("#models td")).to_have_text(["opus", "a-model", "build"])
        expect(page.locator("#trials")).to_contain_text("opinion: GO")
        told = ["H1 GO", "Done", "Launched", "Out", "In"]
        expect(page.locator(".events p")).to_have_text(told)
        site.write("events.jsonl", "\n".join([*lines, last, ""]))
        expect(page.locator(".events p")).to_have_text(["Écrit plus tard", *told])


@pytest.mark.parametrize("host", ["lab serve", "no ranges"])
def test_a_long_feed_shows_its_end_and_its_verdicts_and_the_rest_when_asked(
    study, tmp_path, page, host
):
    study.walk_to("decide")
    with Record(study.root).transaction() as tx:
        for number in range(3000):
            tx.emit(f"Note {number}", Noted.from_json({"padding": "é" * 1750}))
    study.lab("site", tmp_path / "www")
    with served(study) if host == "lab serve" else static_host(tmp_path / "www") as url:
        page.goto(url)
        expect(page.locator(".events p").first).to_have_text("Note 2999")
        expect(page.locator("#hypotheses .badge")).to_have_text(["GO", "SUPPORTED"])
        expect(page.locator("#trials")).to_contain_text("No trial")
        page.get_by_role("button", name="Load them all").click()
        expect(page.locator("#earlier")).to_be_hidden()
        expect(page.locator("#timeline .more")).to_contain_text(f"of {len(study.events()):,}")


def test_the_page_says_when_it_loses_the_record_and_takes_up_another(started, tmp_path, page):
    started.lab("log", "note", "--msg", "Of the first project")
    started.lab("site", tmp_path / "www")
    other = Study(tmp_path / "other")
    other.write("PROTOCOL.md", protocol(title="Another study"))
    other.lab("init")
    log(other, "note", "Its feed is the longer", padding="x" * 500)
    with static_host(tmp_path / "www") as url:
        page.goto(url)
        expect(page.locator("#timeline")).to_contain_text("Of the first project")
        (tmp_path / "www/state.json").unlink()
        expect(page.locator("#trouble")).to_contain_text("state.json: 404")
        other.lab("site", tmp_path / "www")
        expect(page.locator(".events p")).to_have_text(["Its feed is the longer", "Another study"])
        expect(page.locator("#trouble")).to_be_hidden()
