"""Where the next candidate comes from: a session, a model's endpoint, or the optimiser."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nightlab.agents import endpoint
from nightlab.agents.base import FINISHED
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.sessions import SessionEnded
from nightlab.experiments.base import Bench, NeedsSession
from nightlab.experiments.search import ending, staging, values
from nightlab.experiments.search.events import CandidateAsked
from nightlab.experiments.search.history import Candidate, Proposal, SearchHistory, Variant
from nightlab.experiments.search.proposing import ideas, memory, merging
from nightlab.experiments.search.proposing.recovery import FixRequest
from nightlab.experiments.search.spec import SearchSpec
from nightlab.protocol.conf import Conf
from nightlab.record import dotenv, files, strict_json
from nightlab.record.strict_json import Json

PROMPT = "candidate"
KEY_VARIABLE = "LAB_PROPOSER_KEY"

_ANSWER_FORMAT = 'Answer with JSON alone: {"parameters": {…}, "hypothesis": "why it should help"}'
_MAX_ANSWER_TOKENS = 4000


def editable(spec: SearchSpec, edit: Sequence[str]) -> list[str]:
    return [path for axis in spec.axes.values() for path in axis.files] or list(edit)


def obstacle(spec: SearchSpec, conf: Conf) -> str | None:
    if not spec.parameters and conf.agent_for(PROMPT) == "builtin":
        remedy = f"Set `agent.{PROMPT}=` in {layout.CONF}, or give it `parameters`."
        return f"{spec.id} searches code, which needs an agent with a model. {remedy}"
    if spec.proposer == "model" and not (conf.proposer and conf.proposer_url):
        return f"`proposer: model` needs `proposer=MODEL` and `proposer_url=URL` in {layout.CONF}."
    return None


class Answer(NamedTuple):
    proposal: Proposal
    parent: str
    """What the proposer was shown, and so what its queue is written for."""
    queue: Sequence[Json] = ()


class Proposer:
    def __init__(
        self, spec: SearchSpec, history: SearchHistory, bench: Bench, fix: FixRequest | None
    ) -> None:
        assert history.start
        self._spec, self._history, self._bench, self._fix = spec, history, bench, fix
        self._start = history.start
        self._committed = staging.committed(bench.record, history.start.commit)
        self._allowed = editable(spec, bench.edit)
        self._seed = (history.start.seed + sum(len(x.candidates) for x in history.nights)) % 2**31
        fixable = fix is not None and fix.diagnosis != "schema error"
        self._parent: Candidate = (
            fix.candidate if fix and fixable else history.best or history.candidates[0]
        )
        no_model = spec.proposer == "agent" and bench.conf.agent_for(PROMPT) == "builtin"
        self._origin = "builtin" if no_model else spec.proposer

    def propose(self, *, may_ask: bool) -> Answer | None:
        """None if it needs a session, and may not ask for one."""
        if why := obstacle(self._spec, self._bench.conf):
            raise LabError(why)
        parent, text = self._parent.id, None
        blank = Proposal(Variant(), "", self._origin, parent)
        if self._fix:
            blank = replace(blank, parent=self._fix.candidate.id, mends=self._fix.diagnosis)
        if self._origin in ("builtin", "random"):
            return Answer(self._from_optimiser(blank), parent)
        queue = ideas.waiting(self._bench.record, self._history)
        if queue and not (self._fix and may_ask):
            return Answer(self._from_queue(queue[0]), parent)
        if self._origin == "model":
            blank, text = self._from_model(blank)
        elif may_ask:
            self._await_session()
        else:
            return None
        try:
            return self._read(blank, text)
        except LabError as error:
            return Answer(replace(blank, void="schema error", fault=str(error)), parent)

    def _brief(self) -> str:
        spec, history, bench = self._spec, self._history, self._bench
        spare = bench.spare_trials(spec)
        in_all = ending.most_candidates(spec, spare) - len(history.run)
        affordable = spare / (spec.folds or self._start.folds) - len(history.waiting)
        situation = memory.Situation(
            parent=self._parent,
            fix=self._fix,
            files=self._allowed,
            left=int(min(in_all, affordable)),
            slots=bench.slots,
            queued=[
                str(each.idea.get("hypothesis")) for each in ideas.waiting(bench.record, history)
            ],
            guardrails=bench.guardrails,
            advice=spec.advice and files.read_text(bench.record.root / spec.advice, spec.advice),
        )
        return memory.brief(spec, history, situation)

    def _from_queue(self, queued: ideas.Queued) -> Proposal:
        """It goes on top of the best. Where the two cannot be merged, it is run as written."""
        written_for, best = self._history.get(queued.parent), self._history.best
        proposal = Proposal(Variant(), "", "queue", written_for.id)
        try:
            proposal = ideas.described(proposal, queued.idea, self._bench.record)
            if self._spec.parameters:
                parent = best or written_for
                proposal = replace(proposal, parent=parent.id)
                return ideas.with_values(proposal, self._spec, queued.idea, parent.source)
            source = ideas.edited(queued.idea, written_for.source, self._committed, self._allowed)
        except LabError as error:
            return replace(proposal, void="schema error", fault=str(error))
        onto = best or written_for
        sources = (written_for.source, source, onto.source)
        both = merging.merged(*sources, self._committed, overrule=True)
        return replace(proposal, source=both or source, parent=(onto if both else written_for).id)

    def _from_optimiser(self, blank: Proposal) -> Proposal:
        from nightlab.experiments.search.proposing import optimiser  # slow to import

        at_random = self._origin == "random"
        if not at_random and (flip := optimiser.flipped(self._spec, self._history)):
            return replace(blank, source=flip[1], hypothesis=f"The best, with {flip[0]} flipped.")
        source = optimiser.suggest(self._spec, self._history, self._seed, at_random=at_random)
        why = "Drawn at random." if at_random else "The optimiser's pick."
        return replace(blank, source=source, hypothesis=why)

    def _from_model(self, blank: Proposal) -> tuple[Proposal, str]:
        conf = self._bench.conf
        assert conf.proposer
        assert conf.proposer_url
        key = dotenv.variables(self._bench.record.root).get(KEY_VARIABLE)
        model = endpoint.Endpoint(conf.proposer_url, conf.proposer, key)
        schema = {"name": "proposal", "strict": True, "schema": values.json_schema(self._spec)}
        reply = model.chat(
            [{"role": "user", "content": f"{self._brief()}\n\n{_ANSWER_FORMAT}"}],
            response_format={"type": "json_schema", "json_schema": schema},
            seed=self._seed,
            max_tokens=_MAX_ANSWER_TOKENS,
        )
        tokens = (reply.input_tokens or 0) + (reply.output_tokens or 0)
        usage = {"requested": conf.proposer, "served": reply.served, "unpriced_tokens": tokens}
        # Models that ignore the schema tend to put prose or a code fence around their JSON.
        braced = reply.text[reply.text.find("{") : reply.text.rfind("}") + 1]
        return replace(blank, usage=usage), braced or reply.text

    def _await_session(self) -> None:
        """Pass if a session has answered the last request. Otherwise, ask for one."""
        record, asked = self._bench.record, self._history.events[-1]
        ended = [each for each in record.this_run(SessionEnded) if each.seq > asked.seq]
        staged = self._spec.parameters or (record.root / layout.CANDIDATE).exists()
        answered = ended and ended[-1].status in FINISHED
        if isinstance(asked, CandidateAsked) and answered and staged:
            return
        name, parent = self._spec.id, self._parent
        code = None if self._spec.parameters else parent.source
        staging.stage(record, self._start.commit, code)
        with record.transaction() as tx:
            asking = CandidateAsked(exp=name, parent=parent.id)
            tx.emit(f"{name}: asked for a child of {parent.id}", asking)
        raise NeedsSession(PROMPT, self._brief())

    def _read(self, blank: Proposal, text: str | None) -> Answer:
        record, spec, allowed = self._bench.record, self._spec, self._allowed
        if text is None:
            text = files.read_untrusted(record.root, layout.CANDIDATE_NOTE)
        note = strict_json.parse_object(text or "{}", "the proposal")
        proposal = ideas.described(blank, note, record)
        if spec.parameters:
            proposal = ideas.with_values(proposal, spec, note, self._parent.source)
        else:
            proposal = replace(proposal, source=staging.collect(record, self._start.commit))
        if strays := [path for path in proposal.source.files if not layout.within(path, allowed)]:
            fault = f"it changed {', '.join(strays[:5])}, outside {', '.join(allowed)}"
            proposal = replace(proposal, void="off axis", fault=fault)
        return Answer(proposal, self._parent.id, ideas.queue_in(note, record))
