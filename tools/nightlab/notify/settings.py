"""Where things are sent. These are secrets, so they come from the environment or from `.env`."""

import os
from pathlib import Path

from nightlab.record.dotenv import read_dotenv

CHANNELS = "LAB_NOTIFY"
INGEST_URL = "NULLSILVER_INGEST_URL"
INGEST_TOKEN = "NULLSILVER_TOKEN"


def read(root: Path, name: str) -> str:
    return {**read_dotenv(root), **os.environ}.get(name, "").strip()
