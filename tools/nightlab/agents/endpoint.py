"""A model behind an HTTP endpoint. `chat` needs one that is OpenAI-compatible."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from pydantic import BaseModel, Field, ValidationError

from nightlab.contract.errors import LabError
from nightlab.record.strict_json import Json

Result = TypeVar("Result")

CHAT, RESPONSES, MESSAGES = "chat/completions", "responses", "messages"

OLLAMA = "fp_ollama"

_NEW_LIMIT = "max_completion_tokens"
_LONGEST_TOKENS = 6
"""In characters, on average over a prompt."""
_BUSY = (408, 429, *range(500, 600))
_SUSPECTS = {401: "key", 402: "account's credit", 403: "key"}
_LONGEST_WAIT_SECONDS = 60


class EndpointError(LabError):
    """The endpoint gave no reply that can be used."""


class Busy(EndpointError):
    """It was rate-limited or unreachable at every try, so a later call may work."""


@dataclass(frozen=True)
class Reply:
    text: str
    served: str | None
    """The model that answered, as the endpoint names it."""
    input_tokens: int | None
    output_tokens: int | None


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None
    system_fingerprint: str | None = None


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Such as http://localhost:11434/v1."""
    model: str
    key: str | None = field(default=None, repr=False)
    timeout: float = 300
    waits: Sequence[float] = (1, 4, 16)
    """Before each further try, unless the endpoint says how long."""
    stopping: threading.Event = field(default_factory=threading.Event)

    def chat(self, messages: Sequence[Mapping[str, str]], **options: object) -> Reply:
        """`options`, such as `temperature` or `max_tokens`, go into the request as they are."""
        body: Json = {"model": self.model, "messages": list(messages), **options}
        response = self.post(CHAT, body)
        # Newer OpenAI models know only this name, and many other servers only the old one.
        if response.status_code == 400 and _NEW_LIMIT in response.text and "max_tokens" in body:
            body[_NEW_LIMIT] = body.pop("max_tokens")
            response = self.post(CHAT, body)
        if response.status_code != 200:
            raise failure(response.status_code, self._complaint(response))
        return _reply(response, sum(len(message["content"]) for message in messages))

    def _complaint(self, response: requests.Response) -> str:
        """Left out where the key is in doubt, since those quote a part of it."""
        said = response.text.replace(self.key.strip(), "…") if self.key else response.text
        return "" if response.status_code in _SUSPECTS else " ".join(said.split())[:300]

    def post(
        self,
        route: str,
        body: Json,
        headers: Mapping[str, str] | None = None,
        on_busy: Callable[[str, float], None] = lambda fault, wait: None,
    ) -> requests.Response:
        """The first answer that is not "busy". `on_busy` is told of each wait beforehand."""
        waits = iter(self.waits)
        while True:
            response, fault = self._try(route, body, headers)
            if response is not None and response.status_code not in _BUSY:
                return response
            if (wait := next(waits, None)) is not None:
                wait = _asked_wait(response) or wait
                on_busy(fault, wait)
            if wait is None or self.stopping.wait(wait):
                raise Busy(f"The model's endpoint {fault}. Try again later.")

    def is_reachable(self) -> bool:
        """One try, which asks no model and sends no key: any answer will do."""
        try:
            requests.head(self.url, timeout=10, auth=lambda request: request)
        except (requests.RequestException, ValueError):
            return False
        return True

    def _address(self, route: str) -> str:
        """People give the server alone, its /v1, or the whole address."""
        base = self.url.rstrip("/").removesuffix(f"/{CHAT}").removesuffix(f"/{route}")
        return urljoin(f"{base}/" if urlsplit(base).path else f"{base}/v1/", route)

    def _try(
        self, route: str, body: Json, headers: Mapping[str, str] | None
    ) -> tuple[requests.Response | None, str]:
        try:
            response = requests.post(
                self._address(route),
                json=body,
                headers=headers,
                auth=self._sign,
                timeout=self.timeout,
                allow_redirects=False,
            )
        except requests.Timeout:
            return None, f"did not answer within {self.timeout:g} seconds"
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            return None, "could not be reached: see that its server runs, at that address"
        except (requests.RequestException, ValueError):  # their messages may quote the key
            raise EndpointError("The model's address or key is not well formed.") from None
        return response, f"answered with status {response.status_code}"

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given as `auth`, since requests would otherwise send a password from ~/.netrc."""
        if self.key and request.path_url.endswith(f"/{MESSAGES}"):
            request.headers["X-Api-Key"] = self.key.strip()
        elif self.key:
            request.headers["Authorization"] = f"Bearer {self.key.strip()}"
        return request


def in_background(call: Callable[[], Result]) -> Future[Result]:
    """A request cannot be interrupted, but its caller can stop waiting, and the lab can exit."""
    outcome = Future[Result]()

    def work() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome


def failure(status: int, said: str = "") -> EndpointError:
    suspect = _SUSPECTS.get(status, "address and the model's name")
    advice = f"Check the {suspect}.{f' It said: {said}' if said else ''}"
    return EndpointError(f"The model's endpoint answered with status {status}. {advice}")


def _asked_wait(response: requests.Response | None) -> float | None:
    asked = "" if response is None else response.headers.get("Retry-After", "")
    return min(float(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else None


def _reply(response: requests.Response, prompt_chars: int) -> Reply:
    try:
        completion = _Completion.model_validate_json(response.content)
    except ValidationError:
        raise EndpointError("The model's endpoint did not send a chat completion.") from None
    usage = completion.usage or _Usage()
    # Ollama cuts a prompt to its context, and says nothing. A count below 1000 may be a cache's.
    read = usage.prompt_tokens or 0
    if completion.system_fingerprint == OLLAMA and 1000 <= read < prompt_chars / _LONGEST_TOKENS:
        raise EndpointError(
            f"Ollama read only {read} tokens of a prompt of about {prompt_chars // 4}. Start it "
            "with a larger OLLAMA_CONTEXT_LENGTH."
        )
    text = completion.choices[0].message.content or ""
    return Reply(text, completion.model, usage.prompt_tokens, usage.completion_tokens)
