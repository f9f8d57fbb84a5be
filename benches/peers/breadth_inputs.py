"""The seeded inputs of breadth.py, made from benches/breadth/inputs.toml when first needed."""

import re
import shutil
import tomllib
from pathlib import Path
from typing import NamedTuple

import duckdb

CASES = Path(__file__).parent.parent / "breadth"
SHAPES = tomllib.loads((CASES / "inputs.toml").read_text())


class Input(NamedTuple):
    # A file, or a pattern.
    path: Path
    rows: int
    # DuckDB's names of the types.
    columns: dict[str, str]


def make(data: Path, name: str, size: float, seed: int) -> Input:
    shape = SHAPES[name]
    rows = shape.get("rows", max(1, int(size * shape.get("share", 1))))
    db = duckdb.connect()
    db.execute(f"CREATE VIEW numbers AS SELECT range AS i FROM range(1, {rows + 1})")
    db.execute(f"CREATE MACRO pick(i, salt, n) AS (hash(hash(i, salt, {seed})) % n)::BIGINT")
    db.execute("CREATE MACRO text_of(n) AS translate(md5(n::VARCHAR), '012345', 'nrstul')")
    db.execute("CREATE MACRO word_at(i, salt, n) AS text_of(pick(i, salt, n))")
    repeated = (shape["column"].format(n=n + 1) for n in range(shape.get("columns", 0)))
    sql = shape["sql"].replace("{columns}", ", ".join(repeated))
    query = db.sql(re.sub(r"\bword\(", "word_at(i, ", re.sub(r"\br\(", "pick(i, ", sql)))
    folder = data / f"{name}-{rows}-{seed}"
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        whole = unfinished / "all.csv"
        db.execute(f"COPY (FROM query) TO '{whole}' ({shape.get('options', 'HEADER')})")
        if "rows_in_file" in shape:
            divide(whole, shape["rows_in_file"])
        unfinished.rename(folder)
    path = folder / ("*.csv" if "rows_in_file" in shape else "all.csv")
    return Input(path, rows, columns_of(query))


def columns_of(query: duckdb.DuckDBPyRelation) -> dict[str, str]:
    return dict(zip(query.columns, map(str, query.types), strict=True))


def divide(whole: Path, rows: int) -> None:
    header, *lines = whole.read_text().splitlines(keepends=True)
    for first in range(0, len(lines), rows):
        whole.with_name(f"{first:09}.csv").write_text(
            "".join([header, *lines[first : first + rows]])
        )
    whole.unlink()
