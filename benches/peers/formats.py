"""Time each of samovar's readers and writers beside DuckDB and Polars, and check the results.

Prints a Markdown table. samovar is timed as a whole process, and a peer without Python's start-up
and imports; the last column takes samovar's start-up off too.
Engines take turns, and the median is printed.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import HERE, Command, measure
from format_cases import AGGREGATES, FORMATS, MOST_SHEET_ROWS, read_step, write_step

PEERS = ("duckdb", "polars")


def input_file(data: Path, name: str, rows: int) -> Path:
    """Make it, unless an earlier run did."""
    path = data / str(rows) / FORMATS[name].file
    if not path.exists():
        unfinished = path.with_name(f"unfinished-{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        make: Command = [sys.executable, HERE / "format_inputs.py", name, str(rows), unfinished]
        subprocess.run(make, check=True)
        unfinished.rename(path)
    return path


def warm(path: Path) -> None:
    """Bring a file into the page cache."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def command(samovar: Path, engine: str, action: str, name: str, source: Path, out: Path) -> Command:
    if engine != "samovar":
        return [sys.executable, HERE / "format_peers.py", engine, action, name, source, out]
    steps = [read_step("parquet", source), write_step(name, out)]
    if action == "read":
        totals: dict[str, object] = {"group_by": {"aggregates": AGGREGATES}}
        steps = [read_step(name, source), totals, write_step("csv", out)]
    job = out.with_name("job.yaml")
    job.write_text(json.dumps({"steps": steps}))
    return [samovar, "run", job]


def totals_of(samovar: Path, engine: str, name: str, source: Path, scratch: Path) -> Path:
    """Have an engine do a reader's job, and give the file with its result."""
    out = Path(tempfile.mkdtemp(dir=scratch)) / "totals.csv"
    measure(command(samovar, engine, "read", name, source, out), is_peer=engine != "samovar")
    return out


def check_totals(job: str, expected: Path, actual: Path) -> None:
    (wanted,), (got,) = (
        list(csv.DictReader(it.open(encoding="utf-8"))) for it in (expected, actual)
    )
    for alias, sql in AGGREGATES.items():
        if sql.startswith("sum"):
            is_same = math.isclose(float(wanted[alias]), float(got[alias]), rel_tol=1e-9)
        else:
            is_same = wanted[alias] == got[alias]
        if not is_same:
            sys.exit(f"{job}: {sql} is {got[alias]}, and should be {wanted[alias]}")


def compare(args: argparse.Namespace, action: str, name: str, rows: int) -> dict[str, float]:
    """Run one job on every engine that has the format, and return each one's median seconds."""
    form, common = FORMATS[name], input_file(args.data, "parquet", rows)
    source = input_file(args.data, name, rows) if action == "read" else common
    engines = [*(form.readers if action == "read" else form.writers), "samovar"]
    with tempfile.TemporaryDirectory(dir=args.data) as folder:
        scratch = Path(folder)
        expected = totals_of(args.samovar, "duckdb", "parquet", common, scratch)
        out = scratch / ("totals.csv" if action == "read" else form.file)
        taken: dict[str, list[float]] = {engine: [] for engine in engines}
        for run in range(args.runs):
            for engine in engines:
                job = command(args.samovar, engine, action, name, source, out)
                warm(source)
                taken[engine].append(measure(job, is_peer=engine != "samovar").seconds)
                if action == "read":
                    check_totals(f"read {name} on {engine}", expected, out)
                elif engine == "samovar" and run == 0:
                    reader = (*form.readers, "samovar")[0]
                    read_back = totals_of(args.samovar, reader, name, out, scratch)
                    check_totals(f"write {name}, read by {reader}", expected, read_back)
                out.unlink()
    return {engine: statistics.median(seconds) for engine, seconds in taken.items()}


def start_up(samovar: Path) -> float:
    """The seconds that the binary takes to load and exit."""
    return statistics.median(
        measure([samovar, "--version"], is_peer=False).seconds for _ in range(9)
    )


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def main() -> None:
    jobs = [(action, name) for name in FORMATS for action in ("read", "write")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="where inputs are made once, and kept")
    parser.add_argument("--samovar", type=Path, required=True, help="the binary")
    parser.add_argument("--only", help=f"read, write, read_NAME, write_NAME or {list(FORMATS)}")
    parser.add_argument("--rows", default="1000,10000000")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--at-least", type=float, default=0, help="fail below this speed-up")
    args = parser.parse_args()
    args.data = args.data.resolve()
    if args.only:
        only = set(args.only.split(","))
        names = {job: {*job, "_".join(job)} for job in jobs}
        if unknown := only.difference(*names.values()):
            parser.error(f"--only has no {', '.join(unknown)}")
        jobs = [job for job in jobs if only & names[job]]

    print("| Job | Rows | samovar | DuckDB | Polars | Speed-up | Without start-up |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    least = math.inf
    for size in map(int, args.rows.split(",")):
        for action, name in jobs:
            rows = min(size, MOST_SHEET_ROWS) if name == "xlsx" else size
            seconds = compare(args, action, name, rows)
            ratios = [seconds[peer] / seconds["samovar"] for peer in PEERS if peer in seconds]
            least = min([least, *ratios])
            times = " | ".join(duration(seconds.get(engine)) for engine in ("samovar", *PEERS))
            ratio = f"{min(ratios):.2f}x" if ratios else ""
            share = 1 - start_up(args.samovar) / seconds["samovar"]
            net = f"{min(ratios) / share:.2f}x" if ratios else ""
            print(f"| {action} {name} | {rows:,} | {times} | {ratio} | {net} |", flush=True)
    sys.exit(least < args.at_least)


if __name__ == "__main__":
    main()
