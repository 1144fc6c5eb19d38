"""Asks the API each question of this trial, with the prompt that is its argument."""

import json
import os
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

TRY_AGAIN = 75


def ask(prompt: str, question: str) -> dict[str, float]:
    body = json.dumps({"prompt": prompt, "question": question}).encode()
    headers = {"Authorization": f"Bearer {os.environ['QA_API_KEY']}"}
    with urlopen(Request(os.environ["QA_API_URL"], body, headers), timeout=60) as reply:
        return json.load(reply)


def main() -> None:
    cases = map(json.loads, Path(os.environ["LAB_CASES"]).read_text().splitlines())
    cost = 0.0
    try:
        with Path(os.environ["LAB_OUT"], "predictions.jsonl").open("w") as out:
            for case in cases:
                reply = ask(sys.argv[1], case["question"])
                cost += reply["cost_usd"]
                print(json.dumps({"id": case["id"], "prediction": reply["answer"]}), file=out)
    except HTTPError as error:
        if error.code != 429:
            raise
        sys.exit(TRY_AGAIN)
    finally:
        print(f"cost_usd: {cost:.4f}")  # what a failed trial spent counts too


if __name__ == "__main__":
    main()
