"""A model behind an OpenAI-compatible `chat/completions` endpoint."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import requests
from pydantic import BaseModel, Field, ValidationError

from nightlab.contract.errors import LabError
from nightlab.record.strict_json import Json

_BUSY = (429, 500, 502, 503, 504, 529)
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
    fingerprint: str | None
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
    system_fingerprint: str | None = None
    usage: _Usage | None = None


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
        waits = iter(self.waits)
        while True:
            response, fault = self._post(body)
            if response is not None and response.status_code not in _BUSY:
                return _reply(response)
            wait = next(waits, None)
            if wait is None or self.stopping.wait(_asked_wait(response) or wait):
                raise Busy(f"The model's endpoint {fault}. Try again later.")

    def _post(self, body: Json) -> tuple[requests.Response | None, str]:
        url = f"{self.url.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        try:
            response = requests.post(
                url, json=body, auth=self._sign, timeout=self.timeout, allow_redirects=False
            )
        except requests.Timeout:
            return None, f"did not answer within {self.timeout:g} seconds"
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            return None, "could not be reached"
        except (requests.RequestException, ValueError):  # their messages may quote the key
            raise EndpointError("The model's address or key is not well formed.") from None
        return response, f"answered with status {response.status_code}"

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given as `auth`, since requests would otherwise send a password from ~/.netrc."""
        if self.key:
            request.headers["Authorization"] = f"Bearer {self.key.strip()}"
        return request


def _asked_wait(response: requests.Response | None) -> float | None:
    asked = "" if response is None else response.headers.get("Retry-After", "")
    return min(float(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else None


def _reply(response: requests.Response) -> Reply:
    if (status := response.status_code) != 200:
        suspect = "key" if status in (401, 403) else "address and the model's name"
        raise EndpointError(
            f"The model's endpoint answered with status {status}. Check the {suspect}."
        )
    try:
        completion = _Completion.model_validate_json(response.content)
    except ValidationError:
        raise EndpointError("The model's endpoint did not send a chat completion.") from None
    usage = completion.usage or _Usage()
    return Reply(
        completion.choices[0].message.content or "",
        completion.model,
        completion.system_fingerprint,
        usage.prompt_tokens,
        usage.completion_tokens,
    )
