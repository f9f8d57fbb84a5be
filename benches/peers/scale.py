"""Time samovar alone: on a hundred rows, on one core and on two, and at ten times the size."""

import argparse
import itertools
import os
import statistics
import tempfile
from pathlib import Path

from compare import Command, Measurement, measure
from workloads import SQL

GROWTH = Path(__file__).parent.parent / "growth"
# Keyed state takes microseconds a key once it is on disk.
SHARES = {"keyed_state": 0.1}


def run(samovar: Path, file: Path, data: Path, scratch: Path, cores: str = "") -> Measurement:
    output = scratch / "out.csv"
    output.unlink(missing_ok=True)
    params = ["--param", f"data={data}", "--param", f"output={output}"]
    pinned = ["taskset", "--cpu-list", cores] if cores else []
    return measure([*pinned, samovar, "run", file, *params], is_peer=False)


def small(args: argparse.Namespace, scratch: Path) -> None:
    for name in ("orders.csv", "customers.csv"):
        with open(args.data / name) as lines:
            first = list(itertools.islice(lines, 200))
        # A value may have two lines, so the cut must follow an even number of quotes.
        end = next(it for it in range(101, 200) if "".join(first[:it]).count('"') % 2 == 0)
        (scratch / name).write_text("".join(first[:end]))
    print("\n| File | Milliseconds | MiB |\n|---|--:|--:|")
    for name in ("rollup.yaml", "rollup.ktr", "enrich.yaml", "enrich.ktr"):
        runs = [run(args.samovar, args.jobs / name, scratch, scratch) for _ in range(31)]
        seconds, peak = statistics.median(it[0] for it in runs), max(it[1] for it in runs)
        print(f"| `{name}` | {seconds * 1000:.1f} | {peak:.0f} |", flush=True)


def cores(args: argparse.Namespace, scratch: Path) -> None:
    first, second, *_ = sorted(os.sched_getaffinity(0))
    print("\n| Job | One core | Two | Speed-up |\n|---|--:|--:|--:|")
    for job in SQL:
        file = args.jobs / f"{job}.yaml"
        turns = [
            [
                run(args.samovar, file, args.data, scratch, it)[0]
                for it in (f"{first}", f"{first},{second}")
            ]
            for _ in range(args.runs)
        ]
        one, two = map(statistics.median, zip(*turns, strict=True))
        print(f"| `{job}` | {one:.2f} | {two:.2f} | {one / two:.2f}x |", flush=True)


def growth(args: argparse.Namespace, _: Path) -> None:
    print("\n| Job | Rows | Seconds (MiB) | At ten times | Ratio |\n|---|--:|--:|--:|--:|")
    for file in sorted(GROWTH.glob("*.yaml")):
        rows = int(args.rows * SHARES.get(file.stem, 1))
        command: Command = [args.samovar, "run", file, "--memory-limit", args.memory_limit]
        usual, large = (
            measure([*command, "--param", f"rows={it}"], is_peer=False) for it in (rows, 10 * rows)
        )
        figures = " | ".join(f"{it.seconds:.1f} ({it.peak_mib:.0f})" for it in (usual, large))
        ratio = large.seconds / usual.seconds
        print(f"| `{file.stem}` | {rows:,} | {figures} | {ratio:.1f}x |", flush=True)


def main() -> None:
    parts = {it.__name__: it for it in (small, cores, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samovar", type=Path, required=True)
    parser.add_argument("--jobs", type=Path, default=Path("benches/jobs"))
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--runs", type=int, default=3, help="for `cores`")
    parser.add_argument("--rows", type=int, default=10_000_000, help="for `growth`")
    parser.add_argument("--memory-limit", default="128M", help="for `growth`")
    args = parser.parse_args()
    for name in args.only.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](args, Path(scratch))


if __name__ == "__main__":
    main()
