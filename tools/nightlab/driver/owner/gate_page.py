"""The page on which the owner answers a gate. It runs no script, and only a POST has an effect."""

import secrets
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from nightlab.contract.errors import LabError
from nightlab.driver.owner import gate_summary
from nightlab.driver.owner.links import GateLinks
from nightlab.machine.study import gates
from nightlab.machine.study.lab import Host, Lab
from nightlab.record import pending
from nightlab.record.redaction.credentials import MARKER
from nightlab.report import figures
from nightlab.report.site import assets

PREFIX = "/gate/"
MAX_FORM_BYTES = 32 * 1024

_TEMPLATE = Environment(autoescape=True, undefined=StrictUndefined).from_string(
    (files(__package__) / "gate_page.html").read_text("utf-8"), {"figures": figures}
)
_THEME = assets.read()["css/theme.css"].decode()


@dataclass(frozen=True)
class SubmittedAnswer:
    approve: bool
    note: str


def _page(status: int, **content: object) -> Response:
    nonce = secrets.token_urlsafe()
    headers = {
        "Cache-Control": "no-store",
        "Content-Security-Policy": f"default-src 'none'; style-src 'nonce-{nonce}'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-Robots-Tag": "noindex",
    }
    return HTMLResponse(_TEMPLATE.render(nonce=nonce, theme=_THEME, **content), status, headers)


def _notice(status: int, heading: str, advice: str) -> Response:
    return _page(status, heading=heading, advice=advice)


def _miss(links: GateLinks) -> Response:
    if links.allows_miss():
        advice = "It is incomplete, or from a loop that has ended. Use the latest message's link."
        return _notice(404, "This link is not valid", advice)
    response = _notice(429, "Too many wrong links", "The link in your latest message still works.")
    response.headers["Retry-After"] = "60"
    return response


def _respond(lab: Lab, links: GateLinks, secret: str, answer: SubmittedAnswer | None) -> Response:
    with lab.record.mutex:
        link, gate = links.find(secret), pending.gate(lab.record)
        if link is None or gate is None or gate.seq != link.gate:
            return _notice(410, "This gate has been answered", "A link is good for one answer.")
        if links.has_expired(link):
            return _notice(410, "This link has expired", "The latest reminder has a fresh one.")
        if answer is None:
            return _page(200, gate=gate_summary.summary(lab, gate), note="", refusal="")
        note = answer.note.replace(secret, MARKER)
        try:
            gates.resolve(lab, approve=answer.approve, note=note, via="link", gate=link.gate)
        except LabError as refusal:
            return _page(422, gate=gate_summary.summary(lab, gate), note=note, refusal=str(refusal))
    return _notice(200, "Approved" if answer.approve else "Rejected", "The loop goes on.")


async def _read_answer(request: Request) -> SubmittedAnswer | None:
    async with request.form(max_files=0) as form:
        decision, note = form.get("decision"), str(form.get("note", ""))
    if decision not in ("approve", "reject"):
        return None
    return SubmittedAnswer(decision == "approve", note.replace("\r\n", "\n").strip())


def app(host: Host, links: GateLinks) -> Starlette:
    async def visit(request: Request) -> Response:
        # A tunnel may keep a path of its own in front.
        secret, answer = request.path_params["path"].rpartition("/")[2], None
        if links.find(secret) is None:
            return _miss(links)
        if request.method == "POST":
            if int(request.headers.get("content-length", MAX_FORM_BYTES)) >= MAX_FORM_BYTES:
                return _notice(413, "That note is too long", "Go back, and shorten it.")
            if (answer := await _read_answer(request)) is None:
                return _notice(400, "No answer was given", "Go back, and press Approve or Reject.")
        try:
            return await run_in_threadpool(_respond, Lab(host, "owner"), links, secret, answer)
        except (LabError, OSError) as error:
            return _notice(500, "The lab cannot use its record", str(error))

    return Starlette(routes=[Route("/{path:path}", visit, methods=["GET", "POST"])])
