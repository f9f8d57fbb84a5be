"""Write Nexmark's events as JSON lines, in a folder for each kind.

Each folder has one file for each core, in order of time, since Flink reads a file with one.
"""

import argparse
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

SIDE_KEYS = 10_000


def write_events(generator: Path, folder: Path, events: int, offset: int, parts: int) -> None:
    command = [str(generator), "--no-wait", f"--number={events}", f"--offset={offset}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as generating:
        assert generating.stdout is not None
        for part in range(parts):
            with ExitStack() as open_files:
                files = {}
                for kind in ("Person", "Auction", "Bid"):
                    path = folder / kind.lower() / f"{part:03}.jsonl"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    files[f'{{"{kind}"'.encode()] = open_files.enter_context(path.open("wb"))
                for _ in range(part * events // parts, (part + 1) * events // parts):
                    # Each line is like {"Bid":{…}}.
                    tag, _, event = generating.stdout.readline().partition(b":")
                    files[tag].write(event[:-2] + b"\n")
    (folder / "side").mkdir(exist_ok=True)
    side = (f'{{"key":{key},"value":"item {key}"}}\n' for key in range(SIDE_KEYS))
    (folder / "side" / "000.jsonl").write_text("".join(side))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--generator", type=Path, required=True, help="the nexmark crate's binary")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--offset", type=int, default=0, help="the first event, which seeds it")
    parser.add_argument("--parts", type=int, default=os.cpu_count())
    args = parser.parse_args()
    write_events(args.generator, args.folder, args.events, args.offset, args.parts)
    write_events(args.generator, args.folder / "warm-up", args.events // 20, args.offset, 1)


if __name__ == "__main__":
    main()
