"""The formats that formats.py times, and how samovar reads and writes each."""

from typing import NamedTuple

from workloads import ORDERS

Options = dict[str, object]


class Format(NamedTuple):
    file: str
    # What follows `read_` and `write_` in the names of samovar's steps.
    step: str
    readers: tuple[str, ...] = ("duckdb", "polars")
    writers: tuple[str, ...] = ("duckdb", "polars")
    read_options: Options | None = None
    write_options: Options | None = None


WIDTHS = {
    "order_id": 10,
    "customer_id": 8,
    "ordered_at": 20,
    "status": 10,
    "country": 3,
    "category": 16,
    "quantity": 3,
    "unit_price": 8,
    "discount": 6,
    "note": 36,
}

COMMA = {"decimal": ","}
EUROPEAN = {"ordered_at": "dd.MM.yyyy HH:mm:ss", "unit_price": COMMA, "discount": COMMA}
EUROPEAN_TIME = "%d.%m.%Y %H:%M:%S"
ISO_TIME = "%Y-%m-%d %H:%M:%S"

FORMATS = {
    "csv": Format("orders.csv", "csv"),
    "csv_gz": Format("orders.csv.gz", "csv"),
    "csv_zst": Format("orders.csv.zst", "csv"),
    "csv_zip": Format("orders.csv.zip", "csv", (), ()),
    "csv_european": Format(
        "european.csv", "csv", write_options={"delimiter": ";", "formats": EUROPEAN}
    ),
    "fixed_width": Format(
        "orders.txt", "fixed_width", (), (), {"widths": WIDTHS}, {"widths": WIDTHS}
    ),
    "json_lines": Format("orders.jsonl", "json"),
    "json_array": Format("orders.json", "json", write_options={"array": True}),
    "parquet": Format("orders.parquet", "parquet"),
    "arrow": Format("orders.arrow", "arrow", ("polars",), ("polars",)),
    "xlsx": Format("orders.xlsx", "excel", ("polars",), ("polars",)),
    "xml": Format("orders.xml", "xml", (), ()),
}

MOST_SHEET_ROWS = 500_000

# What every reader's job computes: an aggregate that needs the values of each column.
AGGREGATES = {
    name: f"{'sum' if kind in ('BIGINT', 'DOUBLE') else 'max'}({name})"
    for name, kind in ORDERS.items()
} | {"row_count": "count(*)", "discounts": "count(discount)", "notes": "count(note)"}


def read_step(name: str, path: object) -> Options:
    form = FORMATS[name]
    return {f"read_{form.step}": {"path": str(path), **(form.read_options or {})}}


def write_step(name: str, path: object) -> Options:
    form = FORMATS[name]
    return {f"write_{form.step}": {"path": str(path), **(form.write_options or {})}}
