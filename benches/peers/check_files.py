"""Have samovar write awkward values of every type, and check that other programs read them back.

Usage: check_files.py SAMOVAR
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

Columns = dict[str, list[Any]]

TEXTS = ["", " padded ", "007", "=1+1", '"q", \\ <a> &amp;', "two\nlines\t", "é 家具 😀", "_x0041_"]
NUMBERS = [0.1, -0.0, 1e300, 5e-324, -1.5, 0.1 + 0.2, float("inf"), float("nan")]
# Each column with its type in Arrow and in DuckDB.
COLUMNS: dict[str, tuple[Any, str, list[Any]]] = {
    "text": (pa.string(), "VARCHAR", [*TEXTS, "control\x01", "long " * 2000]),
    "integer": (pa.int64(), "BIGINT", [0, -1, 2**53 + 1, 2**63 - 1, -(2**63)]),
    "number": (pa.float64(), "DOUBLE", NUMBERS),
    "price": (pa.decimal128(9, 2), "DECIMAL(9, 2)", [Decimal("-0.05"), Decimal("9999999.99")]),
    "wide": (pa.decimal128(38, 10), "DECIMAL(38, 10)", [Decimal(f"-{'9' * 28}.{'9' * 10}")]),
    "flag": (pa.bool_(), "BOOLEAN", [True, False]),
    "day": (pa.date32(), "DATE", [date.min, date(1900, 2, 28), date(2024, 2, 29), date.max]),
    "moment": (
        pa.timestamp("us"),
        "TIMESTAMP",
        [datetime.min, datetime(1969, 12, 31, 23, 59, 59, 500_000), datetime.max],
    ),
    "bytes": (pa.binary(), "VARCHAR", [b"\x00\xff", b"more than twelve bytes"]),
    'a "name", é': (pa.int64(), "BIGINT", []),
}
# Enough for Parquet to use dictionaries, and for a null to follow every value.
ROWS = 200
EXPECTED: Columns = {
    name: ([*values, None] * ROWS)[:ROWS] for name, (_, _, values) in COLUMNS.items()
}


def is_same(wanted: object, got: object) -> bool:
    """Unlike `==`, it tells -0.0 from 0.0 and 1 from True, and takes NaN to be itself."""
    return repr(wanted) == repr(got)


def is_same_in_json(wanted: object, got: object) -> bool:
    return is_same(wanted.hex() if isinstance(wanted, bytes) else wanted, got)


def is_same_in_sheet(wanted: object, got: object) -> bool:
    """What a cell cannot hold exactly must be there as text."""
    match wanted:
        case str() if isinstance(got, str):
            return bool(openpyxl.utils.escape.unescape(got) == wanted) or got == wanted
        case "":
            return got is None
        case bytes():
            return got == wanted.hex()
        case bool() | None:
            return got is wanted
        case float():
            return is_same(wanted + 0.0, float(str(got)) + 0.0)
        case int() | Decimal():
            return Decimal(str(got)) == wanted
        case date():
            return datetime.fromisoformat(str(got)) == datetime.fromisoformat(str(wanted))
    return False


def with_duckdb(table: str) -> Columns:
    result = duckdb.sql(f"FROM {table}")
    return dict(zip(result.columns, map(list, zip(*result.fetchall(), strict=True)), strict=True))


def with_duckdb_json(path: Path, layout: str) -> Columns:
    types = {name: kind for name, (_, kind, _) in COLUMNS.items()}
    return with_duckdb(f"read_json('{path}', format = '{layout}', columns = {types})")


def with_pyarrow(table: pa.Table) -> Columns:
    table.validate(full=True)
    return dict(table.to_pydict())


def with_openpyxl(path: Path) -> Columns:
    columns = list(openpyxl.load_workbook(path).worksheets[0].iter_cols())
    if any(cell.data_type == "f" for column in columns for cell in column):
        sys.exit(f"{path.name} has a formula")
    return {str(name.value): [cell.value for cell in cells] for name, *cells in columns}


def check(what: str, got: Columns, same: Callable[[object, object], bool] = is_same) -> None:
    if list(got) != list(EXPECTED):
        sys.exit(f"{what}: the columns are {list(got)}")
    for name, values in EXPECTED.items():
        for row, (wanted, found) in enumerate(zip(values, got[name], strict=True), 1):
            if not same(wanted, found):
                sys.exit(f"{what}: row {row} of {name} is {found!r}, and should be {wanted!r}")
    print(f"{what}: ok")


def check_all(samovar: str, folder: Path) -> None:
    source = folder / "source.parquet"
    schema = pa.schema((name, kind) for name, (kind, _, _) in COLUMNS.items())
    pq.write_table(pa.table(EXPECTED, schema), source)

    def written(step: str, file: str, **options: object) -> Path:
        steps = [{"read_parquet": str(source)}, {step: {"path": str(folder / file), **options}}]
        (folder / "job.yaml").write_text(json.dumps({"steps": steps}))
        ended = subprocess.run(
            [samovar, "run", folder / "job.yaml"], capture_output=True, text=True
        )
        if ended.returncode:
            sys.exit(ended.stderr)
        return folder / file

    # Small row groups have no dictionaries.
    for codec, rows in (("snappy", ROWS), ("zstd", 7), ("gzip", 64), ("none", 1)):
        path = written("write_parquet", "out.parquet", compression=codec, row_group_rows=rows)
        check(f"Parquet, {codec}, DuckDB", with_duckdb(f"'{path}'"))
        check(f"Parquet, {codec}, pyarrow", with_pyarrow(pq.read_table(path)))
    for codec in ("none", "lz4", "zstd"):
        path = written("write_arrow", "out.arrow", compression=codec)
        check(f"Arrow file, {codec}, pyarrow", with_pyarrow(pa.ipc.open_file(path).read_all()))
    path = written("write_arrow", "out.arrows")
    check("Arrow stream, pyarrow", with_pyarrow(pa.ipc.open_stream(path).read_all()))
    path = written("write_json", "out.jsonl")
    check("JSON lines, DuckDB", with_duckdb_json(path, "newline_delimited"), is_same_in_json)
    path = written("write_json", "out.json", array=True)
    check("JSON array, DuckDB", with_duckdb_json(path, "array"), is_same_in_json)
    check("xlsx, openpyxl", with_openpyxl(written("write_excel", "out.xlsx")), is_same_in_sheet)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check_all(sys.argv[1], Path(scratch))
