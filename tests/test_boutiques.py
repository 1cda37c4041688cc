import json
import runpy
import shlex
import socket
from pathlib import Path

import boutiques
import pytest
from boutiques.invocationSchemaHandler import InvocationValidationError

from f2s_bids_app import parser

ROOT = Path(__file__).parents[1]
DESCRIPTOR = ROOT / "boutiques.json"
FOLDERS = {"bids_dir": "/data/it's a $tudy", "output_dir": "/data/résultats"}


@pytest.fixture(autouse=True)
def offline_and_homeless(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("used the network"))
    yield
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def describe():
    return runpy.run_path(ROOT / "scripts" / "write_boutiques.py")["describe"]


def simulate(level, **inputs):
    invocation = json.dumps(FOLDERS | {"analysis_level": level} | inputs)
    line = boutiques.execute("simulate", str(DESCRIPTOR), "-i", invocation).shell_command
    program, *words = shlex.split(line)
    assert program == "f2s"
    return vars(parser.parse_arguments(words))


def test_the_descriptor_is_the_parsers_on_any_machine(describe, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(37), raising=False)
    expected = describe(parser.build_parser())
    assert json.loads(DESCRIPTOR.read_text()) == expected, "run scripts/write_boutiques.py"


def test_bosh_validates_it():
    boutiques.validate(str(DESCRIPTOR))  # raises on any fault


@pytest.mark.parametrize("level", ["participant", "group"])
def test_a_bare_invocation_is_the_bare_command(level):
    assert simulate(level) == vars(parser.parse_arguments([*FOLDERS.values(), level]))


@pytest.mark.parametrize(
    ("level", "inputs"),
    [
        (
            "participant",
            {
                "participant_label": ["01", "group"],
                "denoise": "simple-gsr",
                "model": Path("/data/our model.safetensors"),
                "samples": 0,
                "seed": 2**32 - 1,
                "tractography": True,
                "streamlines": 5000,
                "no_reports": False,
            },
        ),
        ("group", {"contrast": ["group", "mild AD", "NC"], "covariates": ["age", "sex"]}),
    ],
)
def test_values_reach_the_parser(level, inputs):
    parsed = simulate(level, **json.loads(json.dumps(inputs, default=str)))
    expected = inputs | {name: Path(path) for name, path in FOLDERS.items()} | {"command": level}
    assert {name: parsed[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("level", "inputs"),
    [
        ("participant", {"denoise": "aroma"}),
        ("participant", {"samples": 10_000}),
        ("participant", {"nprocs": 1.5}),
        ("participant", {"dwi_only": True}),
        ("participant", {"streamlines": 5000}),
        ("group", {"contrast": ["group", "AD"]}),
        ("group", {"covariates": ["age"]}),
    ],
)
def test_bosh_refuses_what_f2s_would(level, inputs):
    with pytest.raises(InvocationValidationError):
        simulate(level, **inputs)
