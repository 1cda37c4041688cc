"""Write boutiques.json, the Boutiques descriptor of the BIDS App, from the command's parser."""

import inspect
import json
import re
from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from typing import Any

from f2s_bids_app.cli import INTERRUPTED
from f2s_bids_app.commands import COULD_NOT_START, SOME_FAILED
from f2s_bids_app.parser import build_parser, parse_arguments
from f2s_pipeline import __version__, naming

Entry = dict[str, Any]

DESCRIPTOR = Path(__file__).parents[1] / "boutiques.json"
LEVELS = ("participant", "group")
_WRITTEN = ("output_dir", "work_dir")  # a Boutiques File has to exist before the run
_OUTPUTS = {
    "predicted_connectomes": f"sub-*/func/*_{naming.PREDICTED}",
    "predicted_connectomes_of_sessions": f"sub-*/ses-*/func/*_{naming.PREDICTED}",
    "empirical_connectomes": f"sub-*/dwi/*_{naming.EMPIRICAL}",
    "empirical_connectomes_of_sessions": f"sub-*/ses-*/dwi/*_{naming.EMPIRICAL}",
    "group_tables": f"{naming.GROUP}/*.tsv",
    "reports": "*.html",
}
_EXIT_CODES = {
    SOME_FAILED: "Some runs failed and the others finished",
    COULD_NOT_START: "Nothing could start",
    INTERRUPTED: "Interrupted; the same command goes on from there",
}


def describe(parser: ArgumentParser) -> Entry:
    (commands,) = (action for action in parser._actions if isinstance(action, _SubParsersAction))
    arguments: dict[str, dict[str, Action]] = {}
    for level in LEVELS:
        for action in commands.choices[level]._actions:
            if SUPPRESS not in (action.default, action.help):
                arguments.setdefault(action.dest, {})[level] = action

    described = [_argument(actions) for actions in arguments.values()]
    level_input = _input("analysis_level") | {
        "type": "String",
        "description": " ".join(f"{n}: {commands.choices[n].description}" for n in LEVELS),
        "value-choices": list(LEVELS),
        "value-disables": {
            level: [name for name, actions in arguments.items() if level not in actions]
            for level in LEVELS
        },
    }
    inputs = [
        *(entry for entry in described if "command-line-flag" not in entry),
        level_input,
        *(entry for entry in described if "command-line-flag" in entry),
    ]
    return {
        "name": parser.prog,
        "tool-version": __version__,
        "description": str(parser.description).splitlines()[0],
        "schema-version": "0.5",
        "tags": {"application-type": "bids", "domain": ["neuroimaging", "fmri", "connectomics"]},
        "command-line": " ".join([parser.prog, *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "output-files": [
            _named("derivatives") | {"path-template": "[OUTPUT_DIR]"},
            *(
                _named(name)
                | {"path-template": f"[OUTPUT_DIR]/{pattern}", "list": True, "optional": True}
                for name, pattern in _OUTPUTS.items()
            ),
        ],
        "error-codes": [{"code": code, "description": text} for code, text in _EXIT_CODES.items()],
    }


def _named(name: str) -> Entry:
    return {"id": name, "name": name.replace("_", " ").capitalize()}


def _input(name: str) -> Entry:
    return _named(name) | {"value-key": f"[{name.upper()}]"}


def _argument(actions: dict[str, Action]) -> Entry:
    """One argument's input, from its action at each level that takes it."""
    level, action = next(iter(actions.items()))
    entry = _input(action.dest) | _values(action)
    description = [action.help] if action.help else []
    if len(actions) < len(LEVELS):
        description.append(f"{level} level only")
    # Boutiques passes a default at every level, and one that the help does not state may be this
    # machine's own.
    elif all(re.search(rf"default: {a.default}\b", str(a.help)) for a in actions.values()):
        entry["default-value"] = action.default
    if description:
        entry["description"] = "; ".join(description)
    if action.option_strings:
        entry |= {"command-line-flag": action.option_strings[0], "optional": not action.required}
        if companions := _companions(level, entry):
            entry["requires-inputs"] = companions
    return entry


def _values(action: Action) -> Entry:
    if action.nargs == 0:
        return {"type": "Flag"}
    entry: Entry = {"type": "String"}
    if action.choices:
        entry["value-choices"] = list(action.choices)
    elif inspect.isfunction(action.type):
        bounds = inspect.getclosurevars(action.type).nonlocals
        gives = inspect.signature(action.type).return_annotation
        if gives is Path and action.dest not in _WRITTEN:
            entry["type"] = "File"
        elif {"least", "most"} <= bounds.keys():
            entry = {"type": "Number", "integer": gives is int}
            entry |= {"minimum": bounds["least"], "maximum": bounds["most"]}
    if action.nargs == "+":
        entry |= {"list": True, "min-list-entries": 1}
    elif isinstance(action.nargs, int):
        entry |= {"list": True, "min-list-entries": action.nargs, "max-list-entries": action.nargs}
    return entry


def _companions(level: str, entry: Entry) -> list[str]:
    """What the parser says that an option needs, when it is given alone."""
    value = str(entry.get("value-choices", [entry.get("minimum", 1)])[0])
    values = [] if entry["type"] == "Flag" else [value] * entry.get("min-list-entries", 1)
    with redirect_stderr(StringIO()) as complaint, suppress(SystemExit):
        parse_arguments([level, "in", "out", entry["command-line-flag"], *values])
    return [
        flag.replace("-", "_") for flag in re.findall(r"needs --([\w-]+)", complaint.getvalue())
    ]


if __name__ == "__main__":
    DESCRIPTOR.write_text(json.dumps(describe(build_parser()), indent=2) + "\n")
