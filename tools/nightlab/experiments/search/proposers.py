"""Where the next candidate comes from: a session, a model's endpoint, or the optimiser."""

from collections.abc import Sequence
from dataclasses import replace

from nightlab.agents import endpoint
from nightlab.agents.base import FINISHED
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.sessions import SessionEnded
from nightlab.experiments.base import Bench, NeedsSession
from nightlab.experiments.search import memory, staging, values
from nightlab.experiments.search.events import CandidateAsked
from nightlab.experiments.search.history import Candidate, Proposal, SearchHistory, Variant
from nightlab.experiments.search.recovery import FixRequest
from nightlab.experiments.search.spec import SearchSpec
from nightlab.protocol.conf import Conf
from nightlab.record import dotenv, files, strict_json

PROMPT = "candidate"
KEY_VARIABLE = "LAB_PROPOSER_KEY"

_ANSWER_FORMAT = 'Answer with JSON alone: {"parameters": {…}, "hypothesis": "why it should help"}'
_MAX_ANSWER_TOKENS = 4000


def editable(spec: SearchSpec, edit: Sequence[str]) -> list[str]:
    return [path for axis in spec.axes.values() for path in axis.files] or list(edit)


def obstacle(spec: SearchSpec, conf: Conf) -> str | None:
    if not spec.parameters and conf.agent_for("pilot") == "builtin":
        remedy = f"Set `agent.pilot=` in {layout.CONF}, or give it `parameters`."
        return f"{spec.id} searches code, which needs an agent with a model. {remedy}"
    if spec.proposer == "model" and not (conf.proposer and conf.proposer_url):
        return f"`proposer: model` needs `proposer=MODEL` and `proposer_url=URL` in {layout.CONF}."
    return None


class Proposer:
    def __init__(
        self, spec: SearchSpec, history: SearchHistory, bench: Bench, fix: FixRequest | None
    ) -> None:
        assert history.start
        self._spec, self._history, self._bench, self._fix = spec, history, bench, fix
        self._start = history.start
        self._seed = (history.start.seed + len(history.candidates)) % 2**31
        fixable = fix is not None and fix.diagnosis != "schema error"
        self._parent: Candidate = (
            fix.candidate if fix and fixable else history.best or history.candidates[0]
        )
        no_model = spec.proposer == "agent" and bench.conf.agent_for("pilot") == "builtin"
        self._origin = "builtin" if no_model else spec.proposer

    def propose(self) -> Proposal:
        if why := obstacle(self._spec, self._bench.conf):
            raise LabError(why)
        blank = Proposal(Variant(), "", self._origin, self._parent.id)
        if self._fix:
            blank = replace(blank, parent=self._fix.candidate.id, mends=self._fix.diagnosis)
        if self._origin in ("builtin", "random"):
            return self._from_optimiser(blank)
        answer = None
        if self._origin == "model":
            blank, answer = self._from_model(blank)
        else:
            self._await_session()
        try:
            return self._read(blank, answer)
        except LabError as error:
            return replace(blank, void="schema error", fault=str(error))

    def _brief(self) -> str:
        paths = editable(self._spec, self._bench.edit)
        return memory.brief(self._spec, self._history, self._parent, self._fix, paths)

    def _from_optimiser(self, blank: Proposal) -> Proposal:
        from nightlab.experiments.search import optimiser  # slow to import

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

    def _read(self, blank: Proposal, answer: str | None) -> Proposal:
        record, spec = self._bench.record, self._spec
        text = (
            files.read_untrusted(record.root, layout.CANDIDATE_NOTE) if answer is None else answer
        )
        note = strict_json.parse_object(text or "{}", "the proposal")
        hypothesis = note.get("hypothesis")
        if not (isinstance(hypothesis, str) and hypothesis.strip()):
            raise LabError("The proposal needs a `hypothesis`: why should this change help?")
        proposal = replace(blank, hypothesis=record.redactor.text(hypothesis)[:1000])
        if spec.parameters:
            given, repairs = values.validated(spec, note.get("parameters"))
            source = Variant({**self._parent.source.values, **given})
            return replace(proposal, source=source, repairs=tuple(repairs))
        source = staging.collect(record, self._start.commit)
        allowed = editable(spec, self._bench.edit)
        if strays := [path for path in source.files if not layout.within(path, allowed)]:
            fault = f"it changed {', '.join(strays[:5])}, outside {', '.join(allowed)}"
            return replace(proposal, source=source, void="off axis", fault=fault)
        return replace(proposal, source=source)
