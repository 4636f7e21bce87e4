import importlib
from pathlib import Path
from types import FunctionType

from fairrec_gym.compiled import _files_called
from fairrec_gym.engine import parts, step

HOOKS = ("fairness", *step.MECHANIC_HOOKS, *step.FEEDBACK_HOOKS)


def files_called(functions):
    return {Path(file) for function in functions for file in _files_called(function, set())}


def test_the_name_of_a_compiled_step_digests_every_file_that_it_may_inline():
    """Otherwise an edit to such a file would go on running as the old code, from the disk cache."""
    package = Path(parts.__file__).parents[1]
    digested = {file for pattern in parts._INLINED for file in package.glob(pattern)}
    called = files_called(value for value in vars(step).values() if isinstance(value, FunctionType))
    for path in package.rglob("*.py"):
        if any(f"    def {hook}(" in path.read_text("utf-8") for hook in HOOKS):
            module = importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            classes = [value for value in vars(module).values() if isinstance(value, type)]
            hooks = [getattr(cls, hook, None) for cls in classes for hook in HOOKS]
            # A part's own file is always digested.
            called |= files_called(hook for hook in hooks if isinstance(hook, FunctionType)) - {path}
    assert package / "draws.py" in called
    assert called <= digested
