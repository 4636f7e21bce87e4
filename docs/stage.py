"""Puts in build/ what Zensical makes the site from, since the pages are written to be read in the repository.

Zensical has no hooks, so this is a step of its own. `make docs` runs both.
"""

import ast
import configparser
import json
import posixpath
import re
import shutil
from pathlib import Path

import griffe

ROOT = Path(__file__).resolve().parents[1]
# The pages outside docs/, and their places in the site.
OUTSIDE = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
PUBLIC_NAME = re.compile(r"^- `(fairrec_gym\.[\w.]+)`(?:\. Provisional: (.*?))?(?:\. Internal: (.*))?$", re.M)
NOT_SEARCHED = "---\nsearch: {exclude: true}\n---\n\n"


def stage(folder):
    shutil.rmtree(folder, ignore_errors=True)
    stage_packages(folder / "packages")
    stage_pages(folder / "pages")


def stage_packages(folder):
    """mkdocstrings reads source files, so it needs agents/ and baselines/ where they are once installed."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", "utf-8")
    for package, source in re.findall(r"(\S+) = (\S+)", setup["options"]["package_dir"]):
        place = folder / package.replace(".", "/")
        shutil.copytree(ROOT / source, place, ignore=shutil.ignore_patterns("__pycache__"))


def stage_pages(folder):
    """docs/, the README, the changelog, and a page for every other file that one of them links to."""
    shutil.copytree(ROOT / "docs", folder, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    names = [*OUTSIDE, *(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))]
    texts = {name: (ROOT / name).read_text("utf-8") for name in names}
    pages = {place_of(name): with_site_links(text, name) for name, text in texts.items()}
    pages["reference.md"] = PUBLIC_NAME.sub(reference_entry, pages["reference.md"])
    for name in {target(link, page) for page, text in texts.items() for link in LINK.findall(text)}:
        if place_of(name).startswith("source/"):
            pages[place_of(name)] = NOT_SEARCHED + source_page(name)
    for place, text in pages.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        (folder / place).write_text(text, "utf-8")


def with_site_links(text, page):
    start = posixpath.dirname(place_of(page)) or "."
    return LINK.sub(lambda link: posixpath.relpath(place_of(target(link[0], page)), start), text)


def target(link, page):
    """The path from the repository's root of what a page links to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def place_of(name):
    if name.startswith("docs/") and not name.endswith(".py"):
        return name.removeprefix("docs/")
    return OUTSIDE.get(name, f"source/{name}.md")


def source_page(name):
    path = ROOT / name
    if path.suffix == ".ipynb":
        return "\n\n".join(map(cell_text, json.loads(path.read_text("utf-8"))["cells"]))
    if path.is_dir():
        text = "\n".join(sorted(file.name for file in path.iterdir()))
    else:
        text = path.read_text("utf-8")
    return f"# {name}\n\n````{'python' if path.suffix == '.py' else 'text'}\n{text}\n````\n"


def cell_text(cell):
    text = "".join(cell["source"])
    return f"```python\n{text}\n```" if cell["cell_type"] == "code" else text


def reference_entry(line):
    name, provisional, internal = line.groups("")
    filters = ["!^_", *(f"!^{member}$" for member in re.findall(r"\w+", internal))]
    note = f"Provisional members of `{name}`: {provisional}.\n" if provisional else ""
    return f"::: {name}\n    options: {{heading: {name}, filters: {filters}}}\n\n{note}"


class Fields(griffe.Extension):
    """Lists the fields that a class declares, with their comments, and not all that its `__init__` sets."""

    def on_class_members(self, *, node, cls, **_):
        declared = {line.lineno for line in node.body if isinstance(line, ast.AnnAssign)}
        for name, member in list(cls.members.items()):
            if "instance-attribute" in member.labels and member.lineno not in declared:
                del cls.members[name]

    def on_attribute_instance(self, *, attr, agent, **_):
        comment = agent.code.splitlines()[attr.lineno - 1].partition("  # ")[2]
        if comment and attr.docstring is None:
            attr.docstring = griffe.Docstring(comment, parent=attr)


if __name__ == "__main__":
    stage(ROOT / "build/docs")
