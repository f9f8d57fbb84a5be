"""Time loading, reading and upserting on PostgreSQL beside psql, and check the results.

It uses the table `benchmark_orders` of the database that it is given, and drops it at the end.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from workloads import ORDERS

TABLE = "benchmark_orders"
COLUMNS = ", ".join(f"{name} {kind.replace('DOUBLE', 'FLOAT8')}" for name, kind in ORDERS.items())
# The same for two tables that have the same rows, in any order.
DIGEST = f"SELECT count(*), sum(hashtext(it::text)) FROM {TABLE} it"

Job = Callable[[], object]


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch

    def psql(self, *arguments: str) -> str:
        command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.args.url, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def samovar(self, *steps: dict[str, object]) -> None:
        job = self.scratch / "job.yaml"
        job.write_text(json.dumps({"steps": steps}))
        subprocess.run([self.args.samovar, "run", "--quiet", job], check=True)

    def orders(self, first: int, count: int) -> Path:
        path = self.scratch / f"orders-{first}-{count}.csv"
        with self.args.orders.open("rb") as lines, path.open("wb") as part:
            part.write(next(lines))
            part.writelines(islice(records(lines), first, first + count))
        return path

    def make_table(self, rows: Path | None = None, key: bool = False) -> None:
        self.psql("-c", f"DROP TABLE IF EXISTS {TABLE}; CREATE TABLE {TABLE} ({COLUMNS})")
        if rows:
            self.copy_from(rows)
        if key:
            self.psql("-c", f"ALTER TABLE {TABLE} ADD PRIMARY KEY (order_id)")
        self.psql("-c", f"VACUUM ANALYZE {TABLE}" if rows else "", "-c", "CHECKPOINT")

    def copy_from(self, rows: Path) -> None:
        self.psql("-c", f"\\copy {TABLE} FROM '{rows}' CSV HEADER")

    def compare(self, name: str, prepare: Job, jobs: list[Job], result: Job, runs: int) -> None:
        """`jobs` are psql's and samovar's. Each must leave the same `result`."""
        taken: list[list[float]] = [[] for _ in jobs]
        results = set()
        for run in range(runs):
            for job, seconds in zip(jobs, taken, strict=True):
                prepare()
                start = time.perf_counter()
                job()
                seconds.append(time.perf_counter() - start)
                if run == 0:
                    results.add(result())
        if len(results) > 1:
            sys.exit(f"{name}: the results differ: {results}")
        psql, ours = map(statistics.median, taken)
        print(f"| {name} | {ours:.2f} s | {psql:.2f} s | {psql / ours:.2f}x |", flush=True)

    def digest(self) -> str:
        return self.psql("-c", DIGEST)

    def load(self) -> None:
        rows, table = self.orders(0, self.args.rows), {"url": self.args.url, "table": TABLE}
        jobs: list[Job] = [
            lambda: self.copy_from(rows),
            lambda: self.samovar({"read_csv": str(rows)}, {"write_table": table}),
        ]
        self.compare("load", self.make_table, jobs, self.digest, self.args.runs)

    def read(self) -> None:
        self.make_table(self.orders(0, self.args.rows))
        out, table = self.scratch / "out.csv", {"url": self.args.url, "table": TABLE}
        jobs: list[Job] = [
            lambda: self.psql("-c", f"\\copy {TABLE} TO '{out}' CSV HEADER"),
            lambda: self.samovar({"read_table": table}, {"write_csv": str(out)}),
        ]

        def digest() -> str:
            self.make_table(out)
            return self.digest()

        self.compare("read", lambda: out.unlink(missing_ok=True), jobs, digest, self.args.runs)

    def upsert(self) -> None:
        """Half of the rows are in the table already."""
        count = self.args.upserts
        old, new = self.orders(0, count), self.orders(count // 2, count)
        script = self.scratch / "row_by_row.sql"
        write_row_by_row(new, count - count // 2, script)
        table = {"url": self.args.url, "table": TABLE, "action": "upsert", "keys": ["order_id"]}
        jobs: list[Job] = [
            lambda: self.psql("--single-transaction", "-f", str(script), "-o", "/dev/null"),
            lambda: self.samovar({"read_csv": str(new)}, {"write_table": table}),
        ]

        def prepare() -> None:
            self.make_table(old, key=True)
            self.psql("-c", f"UPDATE {TABLE} SET quantity = 0", "-c", f"VACUUM FULL {TABLE}")

        self.compare("upsert", prepare, jobs, self.digest, 1)


def records(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Join the lines of a record that has a line end inside quotes."""
    record = b""
    for line in lines:
        record += line
        if record.count(b'"') % 2 == 0:
            yield record
            record = b""


def write_row_by_row(rows: Path, known: int, script: Path) -> None:
    """Kettle's way, with prepared statements: look each row up, then update or insert it."""
    values = ", ".join(f"${number + 1}" for number in range(len(ORDERS)))
    changes = ", ".join(f"{name} = ${number + 1}" for number, name in enumerate(ORDERS) if number)
    with rows.open(newline="", encoding="utf-8") as lines, script.open("w", encoding="utf-8") as to:
        to.write(f"PREPARE find AS SELECT * FROM {TABLE} WHERE order_id = $1;\n")
        to.write(f"PREPARE change AS UPDATE {TABLE} SET {changes} WHERE order_id = $1;\n")
        to.write(f"PREPARE add AS INSERT INTO {TABLE} VALUES ({values});\n")
        for number, row in enumerate(islice(csv.reader(lines), 1, None)):
            texts = ", ".join("'" + it.replace("'", "''") + "'" if it else "NULL" for it in row)
            statement = "change" if number < known else "add"
            to.write(f"EXECUTE find({row[0]});\nEXECUTE {statement}({texts});\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orders", type=Path, help="the orders.csv of make_data.py")
    parser.add_argument("--url", required=True, help="a PostgreSQL database, as a superuser")
    parser.add_argument("--samovar", type=Path, required=True, help="the binary")
    parser.add_argument("--only", default="load,read,upsert")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--upserts", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3, help="of load and read")
    args = parser.parse_args()
    print("| Job | samovar | psql | Speed-up |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, Path(scratch))
        jobs = {"load": bench.load, "read": bench.read, "upsert": bench.upsert}
        for name in args.only.split(","):
            jobs[name]()
        bench.psql("-c", f"DROP TABLE {TABLE}")


if __name__ == "__main__":
    main()
