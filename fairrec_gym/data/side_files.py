"""What a user knows of the items beside their log: suppliers, titles, genres and vectors."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairrec_gym.data.ratings import LIKES, Ratings, Vocabulary
from fairrec_gym.data.read_options import MISSING_GROUPS, ROLES, CatalogueOptions
from fairrec_gym.data.reading import limits
from fairrec_gym.data.reading.cells import Column, as_ratings, read_columns
from fairrec_gym.data.reading.sources import TableSource, open_table
from fairrec_gym.data.reading.table import InputTable, TableSpec
from fairrec_gym.errors import InputError, listed

LabelSource = TableSource | Mapping[Any, object] | pd.Series

# Reports show each group of users by name, and no keyword could say that NA is North America.
_USER_GROUP_NAMES = CatalogueOptions(merge_group_names="keep-case", real_groups=True)
_UNNAMED = ("", "Unnamed: 0")


def read_groups(source: LabelSource, options: CatalogueOptions = CatalogueOptions()) -> dict[str, str]:
    """Item id -> the name of its supplier, for the items that have one."""
    return _read(*_open(source, "group", options), "group", options)


def read_user_groups(source: LabelSource) -> dict[str, str]:
    """User id -> the name of their group, for the users who have one."""
    return _by_id(read_columns(*_open_plain(source, "user groups", ("user", "group"))), _USER_GROUP_NAMES)


def column_names(source: LabelSource, role: str, options: CatalogueOptions) -> dict[str, str]:
    """The columns that are read for "group", "title", "genres" or "user group", and for its ids."""
    kind = "title" if role == "genres" else role
    if role == "user group":
        table, positions = _open_plain(source, "user groups", ("user", "group"))
    else:
        table, spec = _open(source, kind, options)
        positions = table.positions(replace(spec, roles=("item", role)))
    key = next(iter(positions))
    return dict(zip((f"{kind}s' {key}", role), table.names_at(positions).values(), strict=True))


def read_ids(source: TableSource, what: str, *roles: str) -> pd.DataFrame:
    """The ids in a table's columns of these roles, such as a bare list of users, in their order."""
    columns = (column.ids() for column in read_columns(*_open_plain(source, what, roles)))
    return pd.DataFrame({role: ids.ids[rows] for role, (ids, rows) in zip(roles, columns, strict=True)})


def read_pairs(source: TableSource) -> Ratings:
    """The rows of a table of user and item, which no keyword describes."""
    spec = TableSpec(("user", "item"), {})
    table = open_table(source, "pairs", spec)
    if table.names is None:
        raise InputError(f"{table.preview()} {spec.remedy}")
    positions = table.positions(spec)
    # Another column could mark the rows that do not count. One without a name holds pandas's row numbers.
    others = [name for at, name in enumerate(table.names) if at not in positions.values()]
    if named := [name for name in others if name not in _UNNAMED]:
        raise InputError(f"{table.name} also has {listed(named)}. Keep the user and item of each pair alone.")
    users, items = read_columns(table, positions)
    return as_ratings(users, items, np.ones(len(users.rows), np.float32), LIKES)


def read_titles(
    source: LabelSource, options: CatalogueOptions = CatalogueOptions(), needed: bool = True
) -> dict[str, str]:
    """Item id -> title, for the items that have one. Unless `needed`, the column of titles may be absent."""
    table, spec = _open(source, "title", options)
    if not (needed or "title" in spec.placed or spec.candidates("title", table.names)):
        return {}
    return _read(table, spec, "title", options)


def read_genres(source: LabelSource, options: CatalogueOptions = CatalogueOptions()) -> dict[str, list[str]]:
    table, spec = _open(source, "title", options)
    cells = _read(table, spec, "genres", options)
    header = table.names[spec.candidates("genres", table.names)[0]] if table.names else ""
    separators = options.genre_separators or ("|, " if header.endswith(":token_seq") else "|,")
    between = re.compile(f"[{re.escape(separators)}]")
    genres = {item: [plain_form(name) for name in between.split(cell)] for item, cell in cells.items()}
    meant = _group_names((name for names in genres.values() for name in names if name), options)
    return {item: [meant[name] for name in names if name in meant] for item, names in genres.items()}


def plain_form(name: str) -> str:
    """The same for names that differ only in Unicode form or kind of space."""
    return " ".join(unicodedata.normalize("NFKC", re.sub("[\u200b\u2060\ufeff]", "", name)).split())


def read_vectors(source: TableSource) -> tuple[Vocabulary, np.ndarray]:
    """The ids in text order, and the other columns as (ids, dimensions) float32."""
    if isinstance(source, pd.DataFrame) and source.index.names == [None] and source.index.dtype.kind == "O":
        source = source.rename_axis("item")  # an index of text holds the ids
    spec = TableSpec(("item",), {})
    table = open_table(source, "vectors", spec)
    names = table.names or []
    ids_at = table.positions(spec)["item"] if spec.roles_in(names) else 0
    # Beside a column of ids, a first one without a name holds the row numbers that pandas wrote.
    start = 1 if names and names[0] in _UNNAMED else 0
    positions = [at for at in range(start, table.width) if at != ids_at]
    if not positions:
        raise InputError(f"{table.name} has no numbers beside its ids.")
    items, first = read_columns(table, {"item": ids_at, "value": positions[0]})
    remedy = "Give each dimension a column of its own, with a number in every row."
    is_list = [bool(re.search(r"\d,? [-+.\d]", text)) for text in first.texts]
    first.refuse(is_list, "is a whole vector", remedy)
    limits.check(table.name, len(items.rows) * len(positions), limits.VECTOR_CELLS, "numbers")
    ids, rows = items.ids()
    _refuse_repeats(items, pd.Series(rows).duplicated().to_numpy(), "vector")
    chunks = []
    for chunk in table.chunks([ids_at, *positions]):
        kept = chunk[chunk.index.isin(items.rows)].iloc[:, 1:]
        cells = kept.astype(object).to_numpy(na_value="").ravel()
        lines = kept.index.to_numpy().repeat(len(positions))
        chunks.append(Column(table, "value", lines, np.arange(len(cells)), cells).numbers(remedy))
    return ids, np.concatenate(chunks).reshape(len(rows), -1)[np.argsort(rows)]


def _open(source: LabelSource, kind: str, options: CatalogueOptions) -> tuple[InputTable, TableSpec]:
    """The file whose keywords start with `kind`."""
    spec = TableSpec(ROLES[f"{kind}_"], vars(options), f"{kind}_")
    table = open_table(source, f"{kind}s", spec)
    if table.names is None and not spec.placed:
        if kind == "group" and table.width > 2:
            raise InputError(f"{table.preview()} {spec.remedy}")
        spec = replace(spec, keywords={**spec.keywords, f"{kind}_columns": {"item": 1, kind: 2}})
    return table, spec


def _open_plain(source: object, what: str, roles: tuple[str, ...]) -> tuple[InputTable, dict[str, int]]:
    """A table that no keyword describes. It needs no header if it has only the columns of `roles`."""
    if isinstance(source, Mapping | pd.Series) and len(roles) == 2:
        source = pd.DataFrame(list(source.items()), columns=list(roles), dtype=object)
    spec = TableSpec(roles, {})
    table = open_table(source, what, spec)
    is_bare = table.names is None and table.width == len(roles)
    return table, {role: at for at, role in enumerate(roles)} if is_bare else table.positions(spec)


def _read(table: InputTable, spec: TableSpec, role: str, options: CatalogueOptions) -> dict[str, str]:
    """Item id -> its cell in the column of `role`."""
    return _by_id(read_columns(table, table.positions(replace(spec, roles=("item", role)))), options)


def _group_names(cells: Iterable[str], options: CatalogueOptions) -> dict[str, str]:
    """The name that each spelling stands for. A mark of a missing value stands for none."""
    counts = Counter(cells)
    meant = {name: name for name in counts}
    if options.merge_group_names:
        # A spelling that the file has stands for all, and the plain one if it has that.
        forms = {plain_form(name): name for name in sorted(counts, key=lambda n: (n == plain_form(n), n))}
        meant = {name: forms[plain_form(name)] for name in counts}
    if options.merge_group_names is True:
        totals = Counter(meant[name] for name in counts.elements())
        commonest = {plain_form(n).casefold(): n for n in sorted(totals, key=lambda n: (totals[n], n))}
        meant = {name: commonest[plain_form(name).casefold()] for name in counts}
    real = MISSING_GROUPS if options.real_groups is True else options.real_groups or ()
    marks = set(map(str.casefold, MISSING_GROUPS)) - set(map(str.casefold, real))
    return {spelling: name for spelling, name in meant.items() if name.casefold() not in marks}


def _by_id(columns: list[Column], options: CatalogueOptions) -> dict[str, str]:
    has_label = ~columns[1].equals("")
    items, labels = (column.select(has_label) for column in columns)
    cells = np.array(labels.names() if labels.role == "group" else labels.texts, object)[labels.codes]
    if labels.role == "group":
        meant = _group_names(cells, options)
        items = items.select(np.array([cell in meant for cell in cells], bool))
        cells = np.array([meant[cell] for cell in cells if cell in meant], object)
    ids, rows = items.ids()
    pairs = pd.DataFrame({"item": rows, "label": cells})
    _refuse_repeats(items, (pairs.duplicated("item") & ~pairs.duplicated()).to_numpy(), labels.role)
    return dict(zip(ids.ids[rows].tolist(), pairs["label"], strict=True))


def _refuse_repeats(items: Column, is_repeat: np.ndarray, what: str) -> None:
    if is_repeat.any():
        at = is_repeat.argmax()
        raise InputError(
            f"{items.table.place(int(items.rows[at]))}: {items.texts[items.codes[at]]!r} has a second {what} "
            f"({is_repeat.sum():,} of {len(is_repeat):,} rows). Keep one for each."
        )
