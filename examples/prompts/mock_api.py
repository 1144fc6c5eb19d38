"""A stand-in for a paid API, on loopback. It writes 200 questions, prints its address, and serves.

It is no model. It answers 30% of the questions rightly, or 95% when told to go step by step.
"""

import itertools
import json
import random
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PRICE_USD = 0.002
REFUSE_EVERY = 100

requests = itertools.count(1)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if next(requests) % REFUSE_EVERY == 0:
            self.send_error(429)
            return
        skill = 0.95 if "step by step" in asked["prompt"] else 0.3
        wrong = random.Random(str(asked)).random() > skill
        answer = sum(map(int, asked["question"].split("+"))) + wrong
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"answer": answer, "cost_usd": PRICE_USD}).encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    questions = Path("~/.cache/nightlab/questions.csv").expanduser()
    questions.parent.mkdir(parents=True, exist_ok=True)
    rows = (f"{a} + {b},{a + b}\n" for a in range(10, 30) for b in range(50, 60))
    questions.write_text("question,answer\n" + "".join(rows))
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
