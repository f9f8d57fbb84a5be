"""Time the Nexmark queries on samovar and on Flink, and compare their rows.

Both read the same JSON lines, write CSV, and take a checkpoint every second. samovar is timed as a
whole process. Flink is timed from its job's start to its end, in a JVM that the same query has
warmed up.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import duckdb

import flink_sql
from compare import Command, checkpointed, measure
from nexmark_queries import QUERIES, TABLES


def flink(query: str, data: Path, parts: Path) -> float:
    statements = []
    for name, folder, out in (("warm", data / "warm-up", "warm-up"), ("timed", data, parts.name)):
        shutil.rmtree(parts.with_name(out), ignore_errors=True)
        statements += [f"CREATE DATABASE {name}", f"USE {name}"]
        for table, columns in TABLES.items():
            statements += [
                flink_sql.table(table, f"({columns})", folder / table, "'format'='json'")
            ]
        result = flink_sql.table("result_rows", "", parts.with_name(out), "'format'='csv'")
        statements += [f"{result} AS {QUERIES[query]}"]
    return flink_sql.run("streaming", statements)


def same_rows(ours: Path, parts: Path) -> int:
    """Exits unless both have the same rows, in any order, and returns their number."""
    rows = duckdb.read_csv(str(ours), header=True)
    columns = dict(zip(rows.columns, map(str, rows.types), strict=True))
    theirs = duckdb.read_csv(f"{parts}/part-*", header=False, columns=columns, quotechar='"')
    digest = f"count(*), sum(hash({', '.join(rows.columns)}))"
    [found], [expected] = (it.aggregate(digest).fetchall() for it in (rows, theirs))
    if found != expected:
        sys.exit(f"{ours.stem}: samovar's {found[0]} rows differ from Flink's {expected[0]}")
    return int(found[0])


def compare(args: argparse.Namespace, query: str, scratch: Path) -> float:
    data, ours, parts = args.data.resolve(), scratch / f"{query}.csv", scratch / "parts"
    params = ["--param", f"data={data}", "--param", f"output={ours}"]
    command: Command = [args.samovar, "run", args.queries / f"{query}.yaml", *params]
    runs, peer_runs = [], []
    # Whichever engine went first would otherwise wait for the disk.
    for file in data.glob("*/*.*"):
        with open(file, "rb") as source, open(os.devnull, "wb") as nowhere:
            shutil.copyfileobj(source, nowhere)
    for _ in range(args.runs):
        ours.unlink(missing_ok=True)
        runs.append(measure(checkpointed(command, scratch), is_peer=False))
        peer_runs.append(flink(query, data, parts))
    seconds, peer = statistics.median(it.seconds for it in runs), statistics.median(peer_runs)
    figures = f"{seconds:.2f} | {peer:.1f}"
    print(
        f"| `{query}` | {same_rows(ours, parts):,} | {figures} | {peer / seconds:.1f}x |",
        flush=True,
    )
    return peer / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samovar", type=Path, required=True)
    parser.add_argument("--queries", type=Path, default=Path("benches/nexmark"))
    parser.add_argument("--only", default=",".join(QUERIES))
    parser.add_argument("--runs", type=int, default=1)
    args = parser.parse_args()
    print("| Query | Rows out | samovar | Flink | Speed-up |\n|---|--:|--:|--:|--:|")
    speedups = []
    for query in args.only.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            speedups.append(compare(args, query, Path(scratch)))
    print(f"geometric mean {statistics.geometric_mean(speedups):.1f}x, least {min(speedups):.1f}x")


if __name__ == "__main__":
    main()
