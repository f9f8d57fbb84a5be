"""Run one job on one peer: peers.py ENGINE JOB DATA_FOLDER OUTPUT.csv

Prints the seconds that the job took, without the interpreter's start-up and imports.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import flink_sql
from flink_sql import table
from workloads import CUSTOMERS, EVENTS, ORDERS, SQL, STREAMING

if TYPE_CHECKING:
    import polars as pl

Job = Callable[[], object]


def duckdb_job(job: str, data: Path, out: Path) -> Job:
    import duckdb

    def run() -> None:
        db = duckdb.connect()
        for name, columns in (("orders", ORDERS), ("customers", CUSTOMERS)):
            db.execute(
                f"CREATE VIEW {name} AS FROM read_csv('{data}/{name}.csv',"
                f" header = true, auto_detect = false, columns = {columns})"
            )
        db.execute(
            f"CREATE VIEW events AS FROM read_json('{data}/events.jsonl',"
            f" format = 'newline_delimited', columns = {EVENTS})"
        )
        db.execute(f"COPY ({SQL[job]}) TO '{out}' (HEADER)")

    return run


def polars_schema(columns: dict[str, str]) -> dict[str, "pl.DataType"]:
    import polars as pl

    types: dict[str, pl.DataType] = {
        "BIGINT": pl.Int64(),
        "DOUBLE": pl.Float64(),
        "VARCHAR": pl.String(),
        "TIMESTAMP": pl.Datetime("ms"),
        "DECIMAL(12,2)": pl.Decimal(12, 2),
    }
    return {name: types[kind] for name, kind in columns.items()}


def polars_job(job: str, data: Path, out: Path) -> Job:
    import polars as pl

    def run() -> None:
        orders = pl.scan_csv(data / "orders.csv", schema=polars_schema(ORDERS))
        customers = pl.scan_csv(data / "customers.csv", schema=polars_schema(CUSTOMERS))
        events = pl.scan_ndjson(data / "events.jsonl", schema=polars_schema(EVENTS))
        net = pl.col("quantity") * pl.col("unit_price") * (1 - pl.col("discount").fill_null(0))
        live = orders.filter(pl.col("status") != "cancelled")
        plans = {
            "rollup": live.group_by("country", "category").agg(orders=pl.len(), revenue=net.sum()),
            "enrich": live.join(customers, on="customer_id", how="left").select(
                "order_id",
                "ordered_at",
                pl.col("status").str.to_uppercase(),
                "name",
                "segment",
                net.round(2).alias("net"),
                "note",
            ),
            "per_customer": orders.group_by("customer_id").agg(
                orders=pl.len(), revenue=net.sum(), last_order=pl.col("ordered_at").max()
            ),
            "sort": orders.sort("country", "ordered_at", "order_id"),
            "window": events.group_by(
                (pl.col("ts") - pl.col("ts") % 60000).alias("window_start"), "user_id"
            ).agg(hits=pl.len(), bytes=pl.col("bytes").sum()),
        }
        plans[job].sink_csv(out)

    return run


def datafusion_job(job: str, data: Path, out: Path) -> Job:
    from datafusion import SessionContext

    def run() -> None:
        ctx = SessionContext()
        header = "'format.has_header' 'true'"
        multiline = f"{header}, 'format.newlines_in_values' 'true'"
        for name, columns, storage in (
            ("orders", ORDERS, f"CSV LOCATION '{data}/orders.csv' OPTIONS ({multiline})"),
            ("customers", CUSTOMERS, f"CSV LOCATION '{data}/customers.csv' OPTIONS ({header})"),
            ("events", EVENTS, f"JSON LOCATION '{data}/events.jsonl'"),
        ):
            ctx.sql(f"CREATE EXTERNAL TABLE {name} ({declare(columns)}) STORED AS {storage}")
        ctx.sql(f"COPY ({SQL[job]}) TO '{out}' STORED AS CSV OPTIONS ({header})").collect()

    return run


FLINK_WINDOW = """
    SELECT min(ts - ts % 60000), user_id, count(*), sum(`bytes`)
    FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(event_time), INTERVAL '1' MINUTE))
    GROUP BY window_start, window_end, user_id"""


def flink_job(job: str, data: Path, out: Path) -> Job:
    """Flink's time includes the JVM's start-up, about seven seconds: a user waits for that too."""
    # Flink's CSV format has no header option: the header is read as a row of nulls.
    csv = "'format'='csv','csv.ignore-parse-errors'='true','csv.null-literal'=''"
    event_time = (
        "event_time AS TO_TIMESTAMP_LTZ(ts, 3),"
        " WATERMARK FOR event_time AS event_time - INTERVAL '2' SECOND"
    )
    parts = out.with_suffix(".parts")
    query = FLINK_WINDOW if job == "window" else SQL[job].replace("quantity", "`quantity`")
    statements = [
        table("all_orders", f"({declare(ORDERS, '`')})", data / "orders.csv", csv),
        "CREATE VIEW orders AS SELECT * FROM all_orders WHERE order_id IS NOT NULL",
        table("customers", f"({declare(CUSTOMERS, '`')})", data / "customers.csv", csv),
        table(
            "events",
            f"({declare(EVENTS, '`')}, {event_time})",
            data / "events.jsonl",
            "'format'='json'",
        ),
        table("result_rows", "", parts, "'format'='csv'") + f" AS {query}",
    ]
    mode = "streaming" if job in STREAMING else "batch"

    def run() -> None:
        flink_sql.run(mode, statements)
        with out.open("wb") as merged:
            merged.write(b"header\n")
            merged.flush()
            subprocess.run(["cat", *sorted(parts.glob("part-*"))], stdout=merged, check=True)
        shutil.rmtree(parts)

    return run


def declare(columns: dict[str, str], quote: str = '"') -> str:
    flink = {"VARCHAR": "STRING", "TIMESTAMP": "TIMESTAMP(0)"} if quote == "`" else {}
    return ", ".join(
        f"{quote}{name}{quote} {flink.get(kind, kind)}" for name, kind in columns.items()
    )


ENGINES = {
    "duckdb": duckdb_job,
    "polars": polars_job,
    "datafusion": datafusion_job,
    "flink": flink_job,
}


def main() -> None:
    engine, job, data, out = sys.argv[1:]
    run = ENGINES[engine](job, Path(data).resolve(), Path(out).resolve())
    start = time.perf_counter()
    run()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
