from configparser import ConfigParser
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_the_image_pins_a_fit_version_of_every_requirement():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    for need in map(Requirement, setup["options"]["install_requires"].strip().splitlines()):
        assert need.name in pins and pins[need.name] in need.specifier, f"relock for {need}"
