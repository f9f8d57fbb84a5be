"""Run SQL statements on an embedded Flink."""

import subprocess
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path


def table(name: str, columns: str, path: Path, options: str) -> str:
    return (
        f"CREATE TABLE {name} {columns} WITH ('connector'='filesystem','path'='{path}',{options})"
    )


def run(mode: str, statements: Sequence[str]) -> float:
    """Returns the seconds that the last job took, without the JVM's start-up and the planning."""
    jars = f"{distribution('apache-flink-libraries').locate_file('pyflink/lib')}/*"
    source = Path(__file__).parent / "flink" / "RunSql.java"
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", scratch, source], check=True)
        java = ["java", "-Xmx8g", "-XX:+UseParallelGC", f"-Djava.io.tmpdir={scratch}"]
        command = [*java, "-cp", f"{jars}:{scratch}", "RunSql", mode, *statements]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return int(printed.split()[-1]) / 1000
