"""Time samovar beside its peers on the same files, and check its results against DuckDB's.

Each job NAME is the file JOBS/NAME.yaml, run as
`samovar run JOBS/NAME.yaml --param data=FOLDER --param output=FILE.csv`.
samovar is timed as a whole process. Engines take turns, and the median is printed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workloads import ORDERED, SQL, STREAMING

HERE = Path(__file__).parent

Command = Sequence[str | Path]


class Measurement(NamedTuple):
    seconds: float
    peak_mib: float


def measure(command: Command, *, is_peer: bool) -> Measurement:
    """Run a command, and exit if it fails.

    A peer prints its own time. samovar prints a summary on standard error, which is held back
    unless it fails.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as held_back:
        start = time.perf_counter()
        child = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=None if is_peer else held_back, text=True
        )
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            held_back.seek(0)
            sys.exit(f"{held_back.read()}failed: {' '.join(map(str, command))}")
    return Measurement(float(printed.split()[-1]) if is_peer else seconds, usage.ru_maxrss / 1024)


def samovar_command(args: argparse.Namespace, job: str, data: Path, output: Path) -> Command:
    params = ["--param", f"data={data}", "--param", f"output={output}"]
    limit = ["--memory-limit", args.memory_limit] if args.memory_limit else []
    command: Command = [args.samovar, "run", args.jobs / f"{job}.yaml", *params, *limit]
    return checkpointed(command, output.parent) if job in STREAMING else command


def checkpointed(command: Command, scratch: Path) -> Command:
    folder = scratch / "checkpoints"
    return [*command, "--checkpoint-dir", folder, "--checkpoint-every", "1s", "--fresh"]


def check_rows(job: str, expected: Path, actual: Path) -> None:
    order = ["--ordered"] if job in ORDERED else []
    check: Command = [sys.executable, HERE / "same_rows.py", expected, actual, *order]
    if subprocess.run(check).returncode:
        sys.exit(f"{job}: the result differs from DuckDB's")


def compare(args: argparse.Namespace, job: str, peers: list[str]) -> dict[str, float]:
    """Run one job on every engine; print the figures, and return each one's median seconds."""
    data = args.data.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        out = {name: Path(scratch) / f"{name}.csv" for name in [*peers, "samovar"]}
        commands: dict[str, Command] = {
            peer: [sys.executable, HERE / "peers.py", peer, job, data, out[peer]] for peer in peers
        }
        if args.samovar:
            commands["samovar"] = samovar_command(args, job, data, out["samovar"])

        runs: dict[str, list[Measurement]] = {name: [] for name in commands}
        for _ in range(args.runs):
            for name, command in commands.items():
                out[name].unlink(missing_ok=True)
                runs[name].append(measure(command, is_peer=name != "samovar"))

        seconds: dict[str, float] = {}
        for name, taken in runs.items():
            seconds[name] = statistics.median(run.seconds for run in taken)
            peak = max(run.peak_mib for run in taken)
            print(f"{job:13}{name:11}{seconds[name]:8.2f} s{peak:7.0f} MiB", flush=True)
        if "duckdb" in peers and args.samovar:
            check_rows(job, out["duckdb"], out["samovar"])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samovar", type=Path, help="the binary; without it, only peers run")
    parser.add_argument("--jobs", type=Path, default=Path("benches/jobs"))
    parser.add_argument("--only", default=",".join(SQL))
    parser.add_argument("--peers", default="duckdb,polars", help="also: datafusion, flink")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--at-least", type=float, default=0, help="fail below this speed-up")
    parser.add_argument("--memory-limit", help="passed on to samovar, such as 256M")
    args = parser.parse_args()
    peers = args.peers.split(",")

    speedups: list[tuple[float, str]] = []
    for job in args.only.split(","):
        seconds = compare(args, job, peers)
        if args.samovar:
            speedups.append((min(seconds[peer] for peer in peers) / seconds["samovar"], job))

    if speedups:
        print("speed-up over the fastest peer:", ", ".join(f"{j} {s:.2f}x" for s, j in speedups))
        sys.exit(min(speedups)[0] < args.at_least)


if __name__ == "__main__":
    main()
