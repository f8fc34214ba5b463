"""The project of `cascade init`."""

from pathlib import Path

from cascade_dag.config.project import CONFIG_FILE
from cascade_dag.errors import InputError

EXAMPLES = """\
{"id": "1", "question": "When does the shop open?", "evidence": "The shop is open from 9 to 5.", "answer": "At 9."}
{"id": "2", "question": "When does the shop close?", "evidence": "The shop is open from 9 to 5.", "answer": "At 8."}
"""


def write(folder: Path) -> list[Path]:
    """No file that is there is replaced."""
    if (folder / CONFIG_FILE).exists():
        raise InputError(f"{folder / CONFIG_FILE} exists already")
    texts = {
        CONFIG_FILE: Path(__file__).with_name("starter.yaml").read_text(encoding="utf-8"),
        ".env": "TYPESAFE_API_KEY=\nOPENAI_API_KEY=\n",
        ".gitignore": ".env\n",
        "data/grounding/example.jsonl": EXAMPLES,
    }
    new = {folder / name: text for name, text in texts.items() if not (folder / name).exists()}
    for path, text in new.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600 if path.name == ".env" else 0o666)
        path.write_text(text, encoding="utf-8")
    return list(new)
