"""Time samovar on Spark beside Spark SQL on the same cluster, and compare their rows.

Both are timed as whole processes, from before the driver's JVM starts until it has stopped.
Spark SQL always writes a folder of parts. samovar is timed with one file, and with parts.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import Command, check_rows
from workloads import CUSTOMERS, ORDERS, SQL, STREAMING


def spark_sql(master: str, job: str, data: str, out: str) -> None:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master(master).getOrCreate()
    csv = {"header": True, "escape": '"', "timestampFormat": "yyyy-MM-dd HH:mm:ss"}
    for name, columns in (("orders", ORDERS), ("customers", CUSTOMERS)):
        schema = ", ".join(
            f"{it} {kind.replace('VARCHAR', 'STRING')}" for it, kind in columns.items()
        )
        # Spark cannot divide a file that has line ends inside quotes.
        is_multiline = has_quoted_line_ends(Path(data, f"{name}.csv"))
        rows = spark.read.csv(f"{data}/{name}.csv", schema, multiLine=is_multiline, **csv)
        rows.createTempView(name)
    spark.sql(SQL[job]).write.csv(out, **csv)
    spark.stop()


def has_quoted_line_ends(file: Path) -> bool:
    with file.open("rb") as text:
        return any(line.count(b'"') % 2 for line in text.readlines(1 << 20))


def timed(command: Command) -> tuple[float, str]:
    start = time.perf_counter()
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stderr)
    return time.perf_counter() - start, ended.stderr


def as_one_file(output: Path) -> Path:
    if output.is_file():
        return output
    with output.with_suffix(".csv").open("wb") as joined:
        for number, part in enumerate(sorted(output.glob("part-*"))):
            with part.open("rb") as rows:
                if number:
                    rows.readline()
                shutil.copyfileobj(rows, joined)
    return output.with_suffix(".csv")


def compare(args: argparse.Namespace, job: str, scratch: Path) -> None:
    data, file = args.data.resolve(), args.jobs / f"{job}.yaml"
    with_parts = scratch / f"{job}.yaml"
    with_parts.write_text(
        file.read_text().replace("${output}", "{ path: '${output}', parts: true }")
    )
    out = {name: scratch / name.replace(" ", "_") for name in ("Spark SQL", "one file", "parts")}

    def samovar(file: Path, name: str) -> Command:
        params = ["-p", f"data={data}", "-p", f"output={out[name]}"]
        return [args.samovar, "run", file, *params, "--spark", args.master, "--log-format", "json"]

    commands: dict[str, Command] = {
        "Spark SQL": [sys.executable, __file__, "sql", args.master, job, data, out["Spark SQL"]],
        "one file": samovar(file, "one file"),
        "parts": samovar(with_parts, "parts"),
    }
    runs: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(args.runs):
        for name, command in commands.items():
            shutil.rmtree(out[name], ignore_errors=True)
            out[name].unlink(missing_ok=True)
            seconds, log = timed(command)
            runs[name].append(seconds)
    peer = statistics.median(runs["Spark SQL"])
    for name, taken in runs.items():
        seconds = statistics.median(taken)
        print(f"{job:13}{name:10}{seconds:7.1f} s{peer / seconds:6.2f}x", flush=True)
    for event in map(json.loads, log.splitlines()):
        if "bytes" in event:
            print(f"  {event['message']}: {event['rows']} rows, {event['bytes'] / 1e6:.2f} MB")
    expected = as_one_file(out["Spark SQL"])
    for name in ("one file", "parts"):
        check_rows(job, expected, as_one_file(out[name]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samovar", type=Path, required=True)
    parser.add_argument("--master", required=True)
    parser.add_argument("--jobs", type=Path, default=Path("benches/jobs"))
    parser.add_argument("--only", default=",".join(job for job in SQL if job not in STREAMING))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    for job in args.only.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            compare(args, job, Path(scratch))


if __name__ == "__main__":
    if sys.argv[1:2] == ["sql"]:
        spark_sql(*sys.argv[2:])
    else:
        main()
