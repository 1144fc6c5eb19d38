"""Writes the corpus, which is Python's own reference manual."""

from pathlib import Path
from pydoc_data.topics import topics

corpus = Path("~/.cache/nightlab/tuning/corpus.txt").expanduser()
corpus.parent.mkdir(parents=True, exist_ok=True)
corpus.write_text("".join(topics.values()), encoding="utf-8")
