"""Write the input of one format: format_inputs.py FORMAT ROWS FILE

Every file holds the same seeded orders, and none is written by samovar.
"""

import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from format_cases import ISO_TIME, WIDTHS
from format_peers import polars_write
from make_data import orders


def text(name: str) -> pl.Expr:
    column = pl.col(name)
    return column.dt.strftime(ISO_TIME) if name == "ordered_at" else column.cast(pl.String)


def write_lines(rows: pl.DataFrame, parts: Iterable[pl.Expr], path: Path, ends: list[str]) -> None:
    with path.open("wb") as file:
        file.write(ends[0].encode())
        file.flush()
        lines = rows.select(pl.concat_str(parts, ignore_nulls=True))
        lines.write_csv(file, include_header=False, quote_style="never")
        file.write(ends[1].encode())


def main() -> None:
    name, path = sys.argv[1], Path(sys.argv[3])
    rows = orders(np.random.default_rng(1), int(sys.argv[2])).with_columns(
        pl.col("ordered_at").cast(pl.Datetime("us")),
        # A line of fixed width cannot hold a line break.
        pl.col("note").str.replace("\n", " "),
    )
    if name == "fixed_width":
        cells = (text(column).fill_null("").str.pad_end(width) for column, width in WIDTHS.items())
        write_lines(rows, cells, path, ["", ""])
    elif name == "xml":
        elements = (f"<{column}>" + text(column) + f"</{column}>" for column in rows.columns)
        write_lines(
            rows, [pl.lit("<row>"), *elements, pl.lit("</row>")], path, ["<rows>\n", "</rows>\n"]
        )
    elif name == "csv_zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open("orders.csv", "w", force_zip64=True) as member,
        ):
            member.write(rows.write_csv(datetime_format=ISO_TIME).encode())
    else:
        polars_write(name, rows.lazy(), path)


if __name__ == "__main__":
    main()
