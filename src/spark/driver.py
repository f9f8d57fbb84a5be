"""Has Spark run samovar's fragments: driver.py SETTINGS BINARY

Orders come as lines of JSON on standard input, whose end stops Spark. Answers go to standard output
as envelopes in Arrow IPC. Nothing here looks inside a request, a note or a batch.
"""

import base64
import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import IO, Any

try:
    import pandas  # noqa: F401 (`mapInArrow` insists on it)
    import pyarrow as pa
    from pyspark import (
        Accumulator,
        AccumulatorParam,
        Broadcast,
        SparkFiles,
        StorageLevel,
        TaskContext,
    )
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.functions import col, lit

    if not hasattr(DataFrame, "repartitionById"):
        raise ImportError("pyspark is older than 4.1")
except ImportError as missing:
    print(f"{sys.executable}: {missing}", file=sys.stderr)
    sys.exit(69)  # EX_UNAVAILABLE

MARKER, NOTE, LOG, DONE = -1, -2, -3, -4
NUMBERS = ["link", "task", "number", "partition"]
SCHEMA = pa.schema([*((name, pa.int32()) for name in NUMBERS), ("data", pa.binary())])
DDL = ", ".join([*(f"`{name}` int" for name in NUMBERS), "data binary"])
MOST_LOGGED = 1 << 20
# This JVM mostly plans, and ends before the slower compiler pays. Out of memory, it would hang.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+ExitOnOutOfMemoryError"

# A row is about a megabyte, and the number of tasks is samovar's to choose.
SETTINGS = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "4",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    "spark.sql.inMemoryColumnarStorage.batchSize": "4",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.inMemoryColumnarStorage.enableVectorizedReader": "false",
    # Two attempts may cut the same rows into other envelopes. samovar compares their keys itself.
    "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
}

Batches = Iterator[pa.RecordBatch]
Work = Callable[[Batches], Batches]


def envelope(link: int, data: bytes, task: int = 0) -> pa.RecordBatch:
    return pa.record_batch([[link], [task], [0], [0], [data]], schema=SCHEMA)


def feed(pipe: IO[bytes], request: bytes, tables: list[Broadcast], batches: Batches) -> None:
    """A task's marker sorts before its rows, and the tables go between the two."""
    writer = pa.ipc.new_stream(pipe, SCHEMA)
    writer.write(envelope(NOTE, request))
    for number, batch in enumerate(batches):
        if number == 0:
            writer.write(batch.slice(0, 1).cast(SCHEMA))
            for table in tables:
                writer.write(table.value)
            batch = batch.slice(1)
        writer.write(batch.cast(SCHEMA))
    writer.close()
    pipe.flush()


def worker(binary: str, request: Broadcast, tables: list[Broadcast], notes: Accumulator) -> Work:
    """What a task does. Its last envelope and its log go to the driver once it has succeeded."""

    def work(batches: Batches) -> Batches:
        command = [SparkFiles.get(binary), "worker", "--log-format", "json"]
        threads = {"TOKIO_WORKER_THREADS": str(max(1, int(TaskContext.get().cpus())))}
        failures: list[BaseException] = []
        pipe = subprocess.PIPE
        with tempfile.TemporaryFile() as log:
            child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, env=os.environ | threads
            )

            def feed_or_cancel() -> None:
                assert child.stdin
                try:
                    feed(child.stdin, request.value, tables, batches)
                except BrokenPipeError:
                    # It has had enough, but Spark's connection must be read to its end.
                    for _ in batches:
                        pass
                except BaseException as failure:
                    failures.append(failure)
                    child.stdin.close()

            feeder = threading.Thread(target=feed_or_cancel, daemon=True)
            feeder.start()
            said = []
            try:
                with contextlib.suppress(pa.ArrowInvalid, OSError):
                    for batch in pa.ipc.open_stream(child.stdout):
                        if batch["link"][0].as_py() == NOTE:
                            said.append(batch)
                        else:
                            yield batch
                status = child.wait()
                feeder.join()
            finally:
                child.kill()
            if failures:
                raise failures[0]
            log.seek(0)
            logged = log.read(MOST_LOGGED)
        if status or not said:
            # The log may hold secrets, and what is raised is in Spark's.
            raise RuntimeError(f"samovar's worker ended with status {status}")
        notes.add([envelope(LOG, logged), *said])

    return work


class Answers:
    """Standard output, which the JVM must not inherit."""

    def __init__(self) -> None:
        self.pipe = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self.writer = pa.ipc.new_stream(self.pipe, SCHEMA)
        self.lock = threading.Lock()

    def send(self, batch: pa.RecordBatch) -> None:
        with self.lock, contextlib.suppress(BrokenPipeError):
            self.writer.write(batch)
            self.pipe.flush()


class Notes(AccumulatorParam):  # type: ignore[misc]
    """Gathers a task's notes on an executor, and in the driver passes them on as they come."""

    def __init__(self, answers: Answers | None) -> None:
        self.answers = answers

    def __reduce__(self) -> tuple[type, tuple[None]]:
        return Notes, (None,)

    def zero(self, _: object) -> list[pa.RecordBatch]:
        return []

    def addInPlace(self, kept: list[pa.RecordBatch], more: list[pa.RecordBatch]) -> object:
        if self.answers is None:
            return kept + more
        for batch in more:
            self.answers.send(batch)
        return kept


class Driver:
    def __init__(self, answers: Answers, binary: str) -> None:
        self.answers = answers
        self.spark = SparkSession.builder.getOrCreate()
        self.context = self.spark.sparkContext
        for key, value in SETTINGS.items():
            self.spark.conf.set(key, value)
        self.context.addFile(binary)
        self.binary = os.path.basename(binary)
        self.notes = self.context.accumulator([], Notes(answers))
        self.outputs: dict[int, DataFrame] = {}

    def mapped(self, rows: DataFrame, request: str, tables: list[Broadcast]) -> DataFrame:
        shared = self.context.broadcast(base64.b64decode(request))
        return rows.mapInArrow(worker(self.binary, shared, tables, self.notes), DDL)

    def rows(self, feed: dict[str, Any]) -> DataFrame:
        rows = self.outputs[feed["from"]].where(col("link") == feed["link"])
        return self.mapped(rows, feed["routing"], []) if feed["routing"] else rows

    def table(self, feed: dict[str, Any]) -> Broadcast:
        table = self.rows(feed).toArrow().cast(SCHEMA)
        return self.context.broadcast(table.sort_by([(it, "ascending") for it in NUMBERS]))

    def run(self, order: dict[str, Any]) -> None:
        self.context.setJobDescription(order["title"])
        tasks, feeds = order["tasks"], order["feeds"]
        number = col("id").cast("int")
        fields = [lit(MARKER), number, lit(0), number, lit(b"")]
        markers = self.spark.range(0, tasks, 1, tasks).select(*fields).toDF(*SCHEMA.names)
        shuffled = [self.rows(feed) for feed in feeds if not feed["is_broadcast"]]
        rows = markers
        if shuffled:
            rows = reduce(DataFrame.union, shuffled, markers.coalesce(1))
            rows = rows.repartitionById(tasks, "partition").sortWithinPartitions(*NUMBERS)
        tables = [self.table(feed) for feed in feeds if feed["is_broadcast"]]
        output = self.mapped(rows, order["request"], tables).persist(StorageLevel.DISK_ONLY)
        output.write.format("noop").mode("append").save()
        self.outputs[order["fragment"]] = output

    def fetch(self, order: dict[str, Any]) -> None:
        self.context.setJobDescription("to the driver")
        rows = self.rows(order["feed"])
        if order["pages"]:
            rows = rows.repartitionByRange(order["pages"], *NUMBERS).sortWithinPartitions(*NUMBERS)
        # Within one query, Spark's driver would keep every page until the last has come.
        for row in rows.rdd.toLocalIterator(prefetchPartitions=True):
            self.answers.send(envelope(row["link"], row["data"]))


def answer(answers: Answers, work: Callable[[], object]) -> None:
    try:
        work()
        answers.send(envelope(DONE, b""))
    except Exception as failure:
        print(failure, file=sys.stderr)
        lines = [it for it in (str(failure) or repr(failure)).splitlines() if it[:1].strip()]
        causes = [line for line in lines if line.startswith("Caused by")]
        gist = " | ".join(it[:300] for it in dict.fromkeys(lines[:2] + causes[-1:] + lines[-1:]))
        answers.send(envelope(DONE, f"Spark failed: {gist}".encode()))


def main() -> None:
    settings, binary = sys.argv[1:]
    answers = Answers()
    arguments = ["--properties-file", settings, "--load-spark-defaults", "pyspark-shell"]
    os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join(arguments)
    os.environ.setdefault("PYSPARK_PYTHON", "python3")
    os.environ["SPARK_SUBMIT_OPTS"] = f"{JAVA_OPTIONS} {os.environ.get('SPARK_SUBMIT_OPTS', '')}"
    drivers: list[Driver] = []

    def start(work: Callable[[], object]) -> None:
        threading.Thread(target=answer, args=(answers, work), daemon=True).start()

    start(lambda: drivers.append(Driver(answers, binary)))
    for line in sys.stdin:
        order = json.loads(line)
        start(partial(getattr(drivers[0], order["command"]), order))
    for driver in drivers:
        driver.context.cancelAllJobs()
        driver.spark.stop()
    # The JVM ends when this process has, whatever the other threads are waiting for.
    os._exit(0)


if __name__ == "__main__":
    main()
