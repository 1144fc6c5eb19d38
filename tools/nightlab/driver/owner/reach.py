"""Reaching the owner while a loop runs: messages, reminders, and the link that answers a gate."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.clock import duration
from nightlab.contract.errors import LabError
from nightlab.contract.events import Role
from nightlab.driver.owner import gate_summary
from nightlab.driver.owner.links import GateLinks
from nightlab.machine.study.lab import Lab
from nightlab.notify import settings
from nightlab.notify.messages import Messenger
from nightlab.record import pending
from nightlab.record.pending import OpenGate
from nightlab.report import history

DEFAULT_PORT = 8765
REMINDERS_A_LINK_LASTS = 3
_LOOK_SECONDS = 0.1

Tell = Callable[[str, str], None]
"""Sends the owner a subject and a text. It never waits, and never raises."""


def has_channel(root: Path) -> bool:
    return bool(settings.read(root, settings.CHANNELS))


@contextmanager
def owner(lab: Lab, say: Callable[[str], None], *, wait: bool, role: Role) -> Iterator[Tell]:
    """Keep the owner informed for as long as the loop inside runs, and tell them how it ended."""
    messenger = Messenger(
        lab.record,
        lambda service: say(f"A message did not reach {service}. Check {settings.CHANNELS}."),
    )

    def send(subject: str, text: str) -> None:
        messenger.send(f"{lab.state['project']}: {subject}", text)

    def tell(subject: str, text: str) -> None:
        send(subject, lab.record.redactor.text(text))

    # Other output may end in a log, or be read by the agent that started the loop.
    show = say if role == "owner" and sys.stderr.isatty() else None
    with ExitStack() as stack:
        stack.callback(messenger.close)
        if messenger.services:
            say(f"Messages go to: {', '.join(messenger.services)}")
        if wait and (messenger.services or show):
            stack.enter_context(_offering_links(lab, send, show))
        try:
            yield tell
        except Exception as error:
            tell("the loop has failed", str(error) or type(error).__name__)
            raise
        if messenger.services:
            _tell_the_end(lab, tell)


def _tell_the_end(lab: Lab, tell: Tell) -> None:
    if lab.state["status"] == "concluded":
        findings = history.standing(lab.record)
        lines = [f"{each.id} {each.finding}: {each.statement}" for each in findings]
        tell("concluded", "\n".join([*lines, f"Spent: {gate_summary.cost(lab)}."]))
    elif not lab.host.stopping.is_set():
        last = next(lab.record.events_backwards())["msg"]
        text = f"It got as far as {lab.state['phase']}. The last event: {last}"
        tell("the loop has stopped", f"{text}\n./loop.sh carries on from there.")


def _listen(lab: Lab) -> socket.socket:
    from nightlab.driver import web

    conf = lab.host.conf
    port = conf.link_port or DEFAULT_PORT
    try:
        return web.listen(web.LOOPBACK, port)
    except OSError as error:
        if not (conf.link_port or conf.public_url):  # no tunnel counts on the port
            return web.listen(web.LOOPBACK, 0)
        cause = os.strerror(error.errno or 0)
        message = f"Gate links cannot use port {port}: {cause}. Set `link_port=` to a free one."
        raise LabError(message, layout.CONF) from None


@contextmanager
def _offering_links(lab: Lab, send: Tell, show: Callable[[str], None] | None) -> Iterator[None]:
    from nightlab.driver import web
    from nightlab.driver.owner import gate_page  # slow to import, and most loops need neither

    conf, listener = lab.host.conf, _listen(lab)
    links = GateLinks(conf.remind_sec * REMINDERS_A_LINK_LASTS)
    base = (conf.public_url or web.url_of(listener)).rstrip("/") + gate_page.PREFIX

    def announce(gate: OpenGate, again: bool) -> None:
        link = base + links.issue(gate.seq)
        # The link comes first, since some services cut a message short.
        text = f"{link}\n\n{gate.question}\n\nThe link lasts {duration(links.lifetime)}."
        send(gate_summary.subject(gate) + (" (reminder)" if again else ""), text)
        if show:
            show(f"Or answer it here: {link}")

    leaving = threading.Event()
    watcher = threading.Thread(target=_watch, args=[lab, announce, leaving], daemon=True)
    with web.in_background(gate_page.app(lab.host, links), listener):
        watcher.start()
        try:
            yield
        finally:
            leaving.set()
            watcher.join()


def _watch(lab: Lab, announce: Callable[[OpenGate, bool], None], leaving: threading.Event) -> None:
    announced, due = None, 0.0
    while not leaving.wait(_LOOK_SECONDS):
        with lab.record.mutex:
            # A session may raise a gate and work on. Until it has ended, nobody can answer.
            gate = None if lab.host.session or lab.memory["session"] else pending.gate(lab.record)
        if gate and (gate.seq != announced or time.time() >= due):
            announce(gate, gate.seq == announced)
            announced, due = gate.seq, time.time() + lab.host.conf.remind_sec
