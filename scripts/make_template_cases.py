"""Writes, as JSON, what Transformers renders with every chat template of a folder.

Usage: python scripts/make_template_cases.py [FOLDER] > cases.json

Without a folder it takes the templates that TRL ships. To test kr1 on the result:

    TEMPLATE_CASES=cases.json cargo test --lib -- --ignored trls_templates
"""

import json
import sys
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

TOKENIZER = "tests/fixtures/headers"
SYSTEM = {"role": "system", "content": "Answer briefly."}
QUESTION = {"role": "user", "content": '  Is {{ 1 }} "two" in Zürich & 東京?\n'}
REPLY = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nNo."}
CHATS = [[QUESTION], [SYSTEM, QUESTION], [SYSTEM, QUESTION, REPLY, QUESTION]]


def rendered(tokenizer: Any, template: str, messages: Any, *, thinks: bool) -> str | None:
    """None where the template refuses the chat."""
    try:
        text: str = tokenizer.apply_chat_template(
            messages,
            chat_template=template,
            add_generation_prompt=True,
            enable_thinking=thinks,
            tokenize=False,
        )
    except Exception:  # noqa: BLE001 - a template may fail in any way.
        return None
    return text


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else str(files("trl") / "chat_templates"))
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    cases = [
        {
            "template": str(path),
            "date": datetime.now().astimezone().date().isoformat(),
            "messages": messages,
            "enable_thinking": thinks,
            "text": rendered(tokenizer, path.read_text(), messages, thinks=thinks),
        }
        for path in sorted(folder.glob("*.jinja"))
        for messages in CHATS
        for thinks in (False, True)
    ]
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    print(f"[{lines}]")


if __name__ == "__main__":
    main()
