"""A case of breadth.py as a YAML file and as a Kettle transformation."""

import json
import textwrap
from pathlib import Path
from typing import Any

from breadth_inputs import Input

Case = dict[str, Any]

# For each of DuckDB's types, Kettle's, a mask to read it by and one to write it by.
KETTLE_TYPES = {
    "BIGINT": ("Integer", "#", "0"),
    "DOUBLE": ("Number", "#.#", "0.0#####"),
    "DECIMAL": ("BigNumber", "#.#", "0.00"),
    "TIMESTAMP": ("Date", "yyyy-MM-dd HH:mm:ss", "yyyy-MM-dd HH:mm:ss"),
    "VARCHAR": ("String", "", ""),
}
CSV = '<separator>,</separator><enclosure>"</enclosure><header>Y</header><encoding>UTF-8</encoding>'


def yaml(case: Case, inputs: dict[str, Input], columns: dict[str, str], out: Path) -> str:
    steps = []
    for name, source in inputs.items():
        options = case.get("read", "") if name == "input" else ""
        steps += [f"- {{ name: {name}, read_csv: {{ path: '{source.path}', {options} }} }}"]
    steps += [case["yaml"]] * case.get("times", 1)
    steps += [f"- select: {json.dumps(list(columns))}", f"- write_csv: '{out}'"]
    if "rejects" in case:
        rejects = out.with_name("rejects.csv")
        steps += [f"- {{ from: {case['rejects']}.errors, write_csv: '{rejects}' }}"]
    return f"{case.get('settings', '')}\nsteps:\n" + textwrap.indent("\n".join(steps), "  ")


def fields(columns: dict[str, str], mask: int) -> str:
    kinds = {name: KETTLE_TYPES[kind.split("(")[0]] for name, kind in columns.items()}
    each = (
        f"<field><name>{name}</name><type>{kind[0]}</type><format>{kind[mask]}</format>"
        "<length>-1</length><precision>-1</precision></field>"
        for name, kind in kinds.items()
    )
    return f"<fields>{''.join(each)}</fields>"


def kettle(case: Case, inputs: dict[str, Input], columns: dict[str, str], out: Path) -> str:
    kind, _, options = case["kettle"].partition(" ")
    steps = {
        name: ("CsvInput", f"<filename>{source.path}</filename>{CSV}{fields(source.columns, 1)}")
        for name, source in inputs.items()
    }
    chain = [f"step {number}" for number in range(case.get("times", 1))]
    steps |= dict.fromkeys(chain, (kind, options))
    file = f"<file><name>{out}</name><extention/></file><format>UNIX</format>"
    file += "<enclosure_fix_disabled>N</enclosure_fix_disabled>"
    steps["result"] = ("TextFileOutput", f"{CSV}{file}{fields(columns, 2)}")
    hops = [(name, chain[0]) for name in inputs]
    hops += zip(chain, [*chain[1:], "result"], strict=True)
    database = f"<name>db</name><type>SQLITE</type><database>{out.with_suffix('.db')}</database>"
    return "\n".join(
        [
            f"<transformation><info><name>case</name></info><connection>{database}</connection>",
            "<order>",
            *(f"<hop><from>{source}</from><to>{target}</to></hop>" for source, target in hops),
            "</order>",
            *(
                f"<step><name>{name}</name><type>{kind}</type>{options}</step>"
                for name, (kind, options) in steps.items()
            ),
            "</transformation>",
        ]
    )
