import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import from those before it, and from no other.
LAYERS = [
    *("errors", "progress", "memory", "compiled", "records", "plugins", "draws", "gaps"),
    *("data", "settings", "ranking", "models", "world", "engine", "tasks", "envs"),
    *("wrappers", "harness", "agents", "baselines", "offline", "serving", "experiments", "audit", "papers"),
    *("testing", "cli"),
]


def modules():
    for folder in ("fairrec_gym", "agents", "baselines"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            parts = path.relative_to(ROOT).with_suffix("").parts
            name = ".".join(parts if folder == "fairrec_gym" else ("fairrec_gym", *parts))
            yield name.removesuffix(".__init__"), path


MODULES = {name: path for name, path in modules() if name != "fairrec_gym"}
STUB = (ROOT / "fairrec_gym/__init__.pyi").read_text("utf-8")
PUBLIC = {
    f"fairrec_gym.{name}": f"fairrec_gym{home}" for home, name in re.findall(r"from (\S+) import (\w+)", STUB)
}


def imports(path):
    """Those inside functions and for type checking too."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {PUBLIC.get(name, name if name in MODULES else node.module) for name in names}
    return found & MODULES.keys()


IMPORTS = {name: imports(path) for name, path in MODULES.items()}
# The one exception, for type checking only: a `Visible` holds its `Task`, whose methods take a `Visible`.
for name in ("fairrec_gym.world.visible", "fairrec_gym.world.build"):
    IMPORTS[name].remove("fairrec_gym.engine.task")


def test_imports_point_one_way():
    def layer(name):
        return LAYERS.index(name.split(".")[1])

    assert [(name, other) for name in MODULES for other in IMPORTS[name] if layer(other) > layer(name)] == []


def test_no_files_form_a_circle():
    from graphlib import TopologicalSorter

    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_the_docs_give_this_order():
    page = (ROOT / "docs/development.md").read_text("utf-8")
    block = re.search(r"## Layers\n.*?```text\n(.*?)```", page, re.DOTALL)[1]
    assert re.findall(r"\w+", " ".join(line.split("  ")[0] for line in block.splitlines())) == LAYERS


@pytest.mark.parametrize("name", ["single", "platform", "engagement"])
def test_only_the_tasks_know_a_tasks_name(name):
    def compares(path):
        nodes = [
            n for n in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(n, ast.Compare | ast.Dict)
        ]
        texts = [part.value for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant)]
        return any(str(text).lower().strip("-") == name for text in texts)

    assert [module for module, path in MODULES.items() if ".tasks" not in module and compares(path)] == []


# Launch may be named in its own file and agents, in the migrations, and in its rows of tables.
LAUNCHS_OWN = ("tasks.launch", "agents.launch", "baselines.launch_", "records.migrations")
LAUNCHS_ROWS = {
    "fairrec_gym.harness.registry": r"import Launch$|AgentRow\(|\((Task, )?Launch,",
    "fairrec_gym.world.protocols": r'"launch": Protocol\(',
}


def test_nothing_else_names_launch_in_code_text_or_comment():
    naming = [
        f"{module}: {line.strip()}"
        for module, path in MODULES.items()
        if not module.removeprefix("fairrec_gym.").startswith(LAUNCHS_OWN)
        for line in path.read_text("utf-8").splitlines()
        if "launch" in line.lower() and not (module in LAUNCHS_ROWS and re.search(LAUNCHS_ROWS[module], line))
    ]
    assert naming == []
