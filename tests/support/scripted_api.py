"""A model's API that follows a script. It stands in for the model, and for nothing else.

A script is a function from a request to a reply, or a list of replies. Each conversation walks such
a list from the top, and then says "Done."
"""

from abc import abstractmethod
from dataclasses import dataclass

from support.loopback import JsonServer


@dataclass(frozen=True)
class Request:
    body: dict
    headers: dict

    @property
    def model(self):
        return self.body["model"]


class ScriptedApi(JsonServer):
    """A subclass names its `route`, its type of `request`, and its `step` through a list."""

    def __init__(self, script=()):
        super().__init__()
        self.script = script if callable(script) else lambda asked: self.step(script, asked)
        self.requests = []

    @abstractmethod
    def answer(self, reply, asked):
        """The status, the headers and the body that carry a reply."""

    def respond(self, path, headers, body):
        if path.partition("?")[0] != self.route:
            return 404, {}, {}
        asked = self.request(body, {name.lower(): value for name, value in headers.items()})
        self.requests.append(asked)
        return self.answer(self.script(asked), asked)
