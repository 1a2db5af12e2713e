"""Raw results, one file a benchmark."""

import json
from pathlib import Path


def save(name, result):
    (Path(__file__).parent / f"{name}.json").write_text(json.dumps(result, indent=1) + "\n")
