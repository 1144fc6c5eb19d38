"""A scripted OpenAI-compatible endpoint on loopback."""

from support.loopback import JsonServer


def completion(text, model="qwen3-235b"):
    usage = {"prompt_tokens": 11, "completion_tokens": 7}
    return 200, {}, {"model": model, "choices": [{"message": {"content": text}}], "usage": usage}


class Chat(JsonServer):
    """Gives its answers in turn. One may be a function, which is called for the answer."""

    def __init__(self, *answers):
        super().__init__()
        self.answers, self.requests = list(answers), []

    def respond(self, path, headers, body):
        assert path == "/v1/chat/completions"
        self.requests.append((headers, body))
        answer = self.answers.pop(0)
        return answer() if callable(answer) else answer
