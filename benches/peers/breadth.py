"""Time each step through each interface beside DuckDB and Polars, and check its rows.

Prints a Markdown table of nanoseconds a row for each size, the worst gap first. A case reads CSV,
does one thing and writes CSV. samovar is timed as a whole process, and a peer as one call.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

import breadth_files
import formats
from breadth_files import Case
from breadth_inputs import CASES, Input, columns_of, make
from format_cases import FORMATS, MOST_SHEET_ROWS
from peers import polars_schema

OURS = ("YAML", "Kettle", "Typed", "Row")
PEERS = ("DuckDB", "Polars")


class Timing(NamedTuple):
    name: str
    rows: int
    seconds: dict[str, float]

    def speed_up(self) -> float:
        """Of our slowest interface over the faster peer."""
        peer = min(self.seconds.get(it, math.inf) for it in PEERS)
        return peer / max(self.seconds.get(it, 0) for it in OURS)

    def line(self) -> str:
        each = (self.seconds.get(it) for it in OURS + PEERS)
        times = " | ".join(f"{it * 1e9 / self.rows:,.0f}" if it else "" for it in each)
        ratio = f"{self.speed_up():.2f}x" if self.speed_up() < math.inf else ""
        return f"| {self.name} | {self.rows:,} | {times} | {ratio} |"


def connect(inputs: dict[str, Input]) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect()
    for name, it in inputs.items():
        options = f"header = true, auto_detect = false, columns = {it.columns}"
        db.execute(f"CREATE VIEW {name} AS FROM read_csv('{it.path}', {options})")
    return db


def on_duckdb(sql: str, inputs: dict[str, Input], out: Path) -> None:
    connect(inputs).execute(f"COPY ({sql}) TO '{out}' (HEADER)")


def on_polars(sql: str, inputs: dict[str, Input], out: Path) -> None:
    scans = {k: pl.scan_csv(it.path, schema=polars_schema(it.columns)) for k, it in inputs.items()}
    pl.SQLContext(scans).execute(sql).sink_csv(out)


def run(*command: str | Path) -> None:
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(ended.stderr)


def digest(rows: duckdb.DuckDBPyRelation) -> tuple[int, int, float]:
    """Equal for the same rows in any order, though numbers may differ in their last digits."""
    columns = columns_of(rows)
    exact = [f'"{name}"' for name, kind in columns.items() if kind != "DOUBLE"]
    numbers = [f'coalesce(sum("{name}"), 0)' for name, kind in columns.items() if kind == "DOUBLE"]
    totals = f"count(*), sum(hash({', '.join(exact)})), {' + '.join([*numbers, '0'])}"
    [(count, hashes, total)] = rows.aggregate(totals).fetchall()
    return count, hashes, total


def load(samovar: Path, table: str, source: Input, database: Path) -> None:
    for file in database.parent.glob(f"{database.name}*"):
        file.unlink()
    write = {"url": f"sqlite:{database}", "table": table, "create": True}
    steps = [{"read_csv": str(source.path)}, {"write_table": write | {"keys": ["customer_id"]}}]
    database.with_name("load.yaml").write_text(json.dumps({"steps": steps}))
    run(samovar, "run", database.with_name("load.yaml"))


def time_case(args: argparse.Namespace, name: str, case: Case, size: int, scratch: Path) -> Timing:
    inputs = {
        "input": make(
            args.data, case.get("input", "orders"), size * case.get("share", 1), args.seed
        )
    }
    if other := case.get("table", case.get("database")):
        inputs = {"other": make(args.data, other, size, args.seed)} | inputs
    db, out = connect(inputs), scratch / "out.csv"
    query, database = db.sql(case["sql"]), out.with_suffix(".db")
    columns, expected = columns_of(query), digest(query)
    read = {key: it for key, it in inputs.items() if key == "input" or "table" in case}

    jobs: dict[str, Callable[[], None]] = {}
    for interface, file, write in (
        ("YAML", scratch / "case.yaml", breadth_files.yaml),
        ("Kettle", scratch / "case.ktr", breadth_files.kettle),
    ):
        if interface.lower() in case:
            file.write_text(write(case, read, columns, out))
            url = ["--var", f"url=sqlite:{database}"]
            jobs[interface] = partial(run, args.samovar, "run", "--quiet", file, *url)
    for interface in ("Typed", "Row") if case.get("rust") and args.interfaces else ():
        jobs[interface] = partial(run, args.interfaces, interface, name, inputs["input"].path, out)
    if case.get("peers", "database" not in case):
        jobs["DuckDB"] = partial(on_duckdb, case["sql"], inputs, out)
        jobs["Polars"] = partial(on_polars, case["sql"], inputs, out)

    taken: dict[str, list[float]] = {}
    for turn in range(args.runs):
        for engine, job in list(jobs.items()):
            out.unlink(missing_ok=True)
            if "database" in case:
                load(args.samovar, case["database"], inputs["other"], database)
            start = time.perf_counter()
            try:
                job()
            except pl.exceptions.PolarsError:
                # Its SQL lacks the operation.
                del jobs[engine]
                continue
            taken.setdefault(engine, []).append(time.perf_counter() - start)
            if turn == 0 and engine in OURS:
                found = digest(
                    db.read_csv(str(out), header=True, columns=columns, auto_detect=False)
                )
                if found[:2] != expected[:2] or not math.isclose(
                    found[2], expected[2], rel_tol=1e-6
                ):
                    raise RuntimeError(f"{engine} gives {found}, and DuckDB {expected}")
    seconds = {engine: statistics.median(it) for engine, it in taken.items()}
    return Timing(name, inputs["input"].rows, seconds)


def time_format(args: argparse.Namespace, action: str, name: str, size: int, _: Path) -> Timing:
    rows = min(size, MOST_SHEET_ROWS) if name == "xlsx" else size
    names = {"samovar": "YAML", "duckdb": "DuckDB", "polars": "Polars"}
    seconds = formats.compare(args, action, name, rows)
    return Timing(f"{action}_{name}", rows, {names[key]: it for key, it in seconds.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="where inputs are made once, and kept")
    parser.add_argument("--samovar", type=Path, required=True, help="the binary")
    parser.add_argument("--interfaces", type=Path, help="the binary of benches/interfaces.rs")
    parser.add_argument("--only", help="cases, or of fields, rows, shapes, databases and formats")
    parser.add_argument("--rows", default="1000,2000000")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.data = args.data.resolve()

    timers: dict[tuple[str, str], Callable[[int, Path], Timing]] = {}
    for group in ("fields", "rows", "shapes", "databases"):
        for name, case in tomllib.loads((CASES / f"{group}.toml").read_text()).items():
            timers[group, name] = partial(time_case, args, name, case)
    for action, name in ((action, name) for name in FORMATS for action in ("read", "write")):
        timers["formats", f"{action}_{name}"] = partial(time_format, args, action, name)

    failures = 0
    for size in map(int, args.rows.split(",")):
        timings = []
        for names, timer in timers.items():
            if args.only and set(names).isdisjoint(args.only.split(",")):
                continue
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    timings.append(timer(size, Path(scratch)))
                except RuntimeError as failure:
                    print(f"{names[1]}: {failure}", file=sys.stderr)
                    failures += 1
        print(f"\n| Case | Rows | {' | '.join(OURS + PEERS)} | Speed-up |\n|---{'|--:' * 8}|")
        print("\n".join(it.line() for it in sorted(timings, key=Timing.speed_up)), flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
