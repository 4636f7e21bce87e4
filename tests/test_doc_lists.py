import re
import runpy
from pathlib import Path

import pytest

from fairrec_gym.harness.metrics import METRICS
from fairrec_gym.harness.registry import AGENTS
from fairrec_gym.settings import KEYWORDS

DOCS = Path(__file__).parents[1] / "docs"
SCRIPT = runpy.run_path(str(DOCS / "lists.py"))


def test_the_lists_are_up_to_date():
    texts = {page: page.read_text("utf-8") for page in DOCS.glob("**/*.md")}
    stale = [page for page, text in texts.items() if SCRIPT["filled"](text) != text]
    assert stale == [], "Run python docs/lists.py."


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("keywords.md", [*KEYWORDS, "like_rate", *(n for task in SCRIPT["TASKS"] for n in task.keywords())]),
        ("agents/index.md", [row.name for row in AGENTS]),
        ("concepts/metrics.md", [*METRICS, *(name for task in SCRIPT["TASKS"] for name in task.own_metrics)]),
    ],
)
def test_a_page_lists_every_row(page, names):
    lists = "".join(block[0] for block in SCRIPT["BLOCK"].finditer((DOCS / page).read_text("utf-8")))
    assert set(names) <= set(re.findall(r"`([\w-]+)[`=]", lists))


def test_a_stale_list_is_rewritten_with_defaults_and_ranges():
    text = SCRIPT["filled"]("Before\n<!-- list play -->\n- `gone`\n<!-- end -->\nAfter\n")
    assert "gone" not in text and text.startswith("Before\n") and text.endswith("<!-- end -->\nAfter\n")
    assert "\n- `horizon=15` (1 to 1,000): " in text
    assert '\n- `observation="dict"` (dict, flat): ' in text
    assert "\n- `bound` (0 to 1): " in text
