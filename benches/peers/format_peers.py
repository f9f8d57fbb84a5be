"""Run one job of formats.py on a peer: format_peers.py ENGINE read|write FORMAT INPUT OUTPUT

Prints the seconds that the job took, without the interpreter's start-up and imports.
"""

import sys
import time
from pathlib import Path

import duckdb
import fastexcel  # noqa: F401 (Polars would import it while it is timed)
import polars as pl
import xlsxwriter  # noqa: F401

from format_cases import AGGREGATES, EUROPEAN_TIME, ISO_TIME
from peers import polars_schema
from workloads import ORDERS


def duckdb_job(action: str, name: str, source: Path, out: Path) -> None:
    db = duckdb.connect()
    european = f"delim ';', timestampformat '{EUROPEAN_TIME}'"
    if action == "write":
        options = {
            "csv_european": european,
            "json_lines": "FORMAT json",
            "json_array": "FORMAT json, ARRAY true",
            "parquet": "FORMAT parquet",
        }.get(name, "FORMAT csv")
        commas = ", ".join(
            f"replace({it}::VARCHAR, '.', ',') AS {it}" for it in ("unit_price", "discount")
        )
        columns = f"* REPLACE ({commas})" if name == "csv_european" else "*"
        db.execute(f"COPY (SELECT {columns} FROM '{source}') TO '{out}' ({options})")
        return
    csv = f"read_csv('{source}', header = true, auto_detect = false, columns = {ORDERS}"
    json = f"read_json('{source}', columns = {ORDERS}"
    table = {
        "csv_european": f"{csv}, delim = ';', decimal_separator = ',',"
        f" timestampformat = '{EUROPEAN_TIME}')",
        "json_lines": f"{json}, format = 'newline_delimited')",
        "json_array": f"{json}, format = 'array')",
        "parquet": f"read_parquet('{source}')",
    }.get(name, f"{csv})")
    aggregates = ", ".join(f"{sql} AS {alias}" for alias, sql in AGGREGATES.items())
    db.execute(f"COPY (SELECT {aggregates} FROM {table}) TO '{out}' (HEADER)")


def polars_read(name: str, source: Path) -> pl.LazyFrame:
    # Polars parses times much faster by a stated format than while it scans.
    schema = polars_schema(ORDERS) | {"ordered_at": pl.String()}

    def with_times(rows: pl.LazyFrame, layout: str = ISO_TIME) -> pl.LazyFrame:
        return rows.with_columns(pl.col("ordered_at").str.to_datetime(layout))

    match name:
        case "csv_european":
            rows = pl.scan_csv(source, schema=schema, separator=";", decimal_comma=True)
            return with_times(rows, EUROPEAN_TIME)
        case "json_lines":
            return with_times(pl.scan_ndjson(source, schema=schema))
        case "json_array":
            return with_times(pl.read_json(source, schema=schema).lazy())
        case "parquet":
            return pl.scan_parquet(source)
        case "arrow":
            return pl.scan_ipc(source)
        case "xlsx":
            return pl.read_excel(source).lazy()
        case _:
            return with_times(pl.scan_csv(source, schema=schema))


def polars_write(name: str, rows: pl.LazyFrame, out: Path) -> None:
    match name:
        case "csv":
            rows.sink_csv(out, datetime_format=ISO_TIME)
        case "csv_gz":
            rows.sink_csv(out, datetime_format=ISO_TIME, compression="gzip")
        case "csv_zst":
            rows.sink_csv(out, datetime_format=ISO_TIME, compression="zstd")
        case "csv_european":
            rows.sink_csv(out, datetime_format=EUROPEAN_TIME, separator=";", decimal_comma=True)
        case "json_lines":
            rows.sink_ndjson(out)
        case "json_array":
            rows.collect().write_json(out)
        case "parquet":
            rows.sink_parquet(out, compression="snappy")
        case "arrow":
            rows.sink_ipc(out, compression="uncompressed")
        case "xlsx":
            rows.collect().write_excel(out)
        case _:
            raise ValueError(f"Polars does not write {name}")


def polars_job(action: str, name: str, source: Path, out: Path) -> None:
    if action == "write":
        polars_write(name, pl.scan_parquet(source), out)
    else:
        aggregates = {
            alias: pl.len() if sql == "count(*)" else pl.sql_expr(sql)
            for alias, sql in AGGREGATES.items()
        }
        polars_read(name, source).select(**aggregates).sink_csv(out, datetime_format=ISO_TIME)


def main() -> None:
    engine, action, name, source, out = sys.argv[1:]
    job = {"duckdb": duckdb_job, "polars": polars_job}[engine]
    start = time.perf_counter()
    job(action, name, Path(source), Path(out))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
