"""Where things are sent. These are secrets, so they come from the environment or from `.env`."""

from pathlib import Path

from nightlab.record import dotenv

CHANNELS = "LAB_NOTIFY"
INGEST_URL = "NULLSILVER_INGEST_URL"
INGEST_TOKEN = "NULLSILVER_TOKEN"


def read(root: Path, name: str) -> str:
    return dotenv.variables(root).get(name, "").strip()
