"""What is timed: each feature's rows, with their sizes, peers and targets."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed import jobs
from benchmarks.speed.inputs import VOLUMES, Inputs
from benchmarks.speed.measuring import measure
from f2s_pipeline.atlas.packaged import DATA
from f2s_pipeline.io.dataset import describe_dataset
from f2s_pipeline.model.card import STARTER

Command = list[object]
OfSize = Callable[[int], Command]  # it also makes the inputs and fills the emptied output folder
F2S = [sys.executable, "-m", "f2s_bids_app"]
COMMAND, NIPYPE, PYTHON = "Command", "Nipype", "Python"
_STEP, _SAMPLES, _MEASURES = (rf"{name} ([\d.]+) ms" for name in ("step", "samples", "measures"))


@dataclass(frozen=True)
class Row:
    work: str
    interface: str
    command: OfSize
    sizes: tuple[int, ...]  # the usual one, and perhaps a larger one
    unit: str = ""
    peer: tuple[str, OfSize] | None = None  # at the usual size
    times_as_fast: float | None = None  # a target, against the peer
    within_seconds: float | None = None  # a target, at the last size
    printed: str | None = None  # a pattern, where the command prints its own time in ms
    needs_gpu: bool = False


@dataclass(frozen=True)
class Features:
    inputs: Inputs
    output: Path
    plain_diffgan: Path | None
    tiny: bool

    def bold(self) -> list[Row]:
        def run(volumes: int) -> Path:
            return _in_memory(self.inputs.run(volumes))

        def runs(people: int) -> Path:
            return _in_memory(self.inputs.runs(people))

        work, sizes = "A preprocessed 2 mm run", self._sizes(VOLUMES, 60)
        one, eight = (("nilearn", self._nilearn(dataset)) for dataset in (run, runs))
        return [
            Row(work, COMMAND, self._participant(run), sizes, "volumes", one, 2),
            Row(work, NIPYPE, self._job("nipype", "bold", run), sizes, "volumes", one),
            Row(work, PYTHON, self._job("python", "bold", run), sizes, "volumes", one),
            Row(
                f"2 mm runs of {VOLUMES} volumes",
                COMMAND,
                self._participant(runs),
                self._sizes(8, 2)[:1],
                "runs",
                eight,
                5,
            ),
        ]

    def raw(self) -> list[Row]:
        work, sizes, run = "A raw 4 mm run with its T1w", self._sizes(60, 60), self.inputs.raw_run
        return [
            Row(work, COMMAND, self._participant(run), sizes, "volumes"),
            Row(work, NIPYPE, self._job("nipype", "raw", run), sizes, "volumes"),
            Row("Its registrations", PYTHON, self._job("python", "registration", run), sizes[:1]),
        ]

    def tractography(self) -> list[Row]:
        def dataset(_: int) -> Path:
            return self.inputs.diffusion(1)

        def command(count: int) -> Command:
            return self._participant(
                dataset, "--tractography", "--dwi-only", "--streamlines", count
            )(count)

        return self._three(
            "Tractography",
            "tractography",
            command,
            dataset,
            self._sizes(25_000, 1000),
            "streamlines",
        )

    def predict(self) -> list[Row]:
        def command(people: int, *options: object) -> Command:
            files = jobs.series_files(self.inputs.pairs(people))
            return [*F2S, "predict", *files, "--output-dir", self.output, *options]

        work, few, pairs = "Predict from series", self._sizes(10, 2), self.inputs.pairs
        return [
            Row(work, COMMAND, command, self._sizes(100, 2), "people", within_seconds=60),
            Row(work, NIPYPE, self._job("nipype", "predict", pairs), few, "people"),
            Row(work, PYTHON, self._job("python", "predict", pairs), few, "people"),
            Row(
                "Samples of one person",
                COMMAND,
                lambda count: command(1, "--samples", count),
                self._sizes(16, 2),
                "samples",
            ),
        ]

    def train(self) -> list[Row]:
        def command(people: int, *options: object) -> Command:
            pairs = self.inputs.pairs(people) / "pairs.tsv"
            return [
                *F2S,
                "train",
                pairs,
                self.output / "model.safetensors",
                "--no-reports",
                *options,
            ]

        work, briefly = (
            f"Train for {jobs.EPOCHS} epochs",
            lambda people: command(people, "--epochs", jobs.EPOCHS),
        )
        return [
            *self._three(work, "train", briefly, self.inputs.pairs, self._sizes(24, 8), "people"),
            Row(
                "The paper's whole training on a GPU",
                COMMAND,
                lambda people: command(people, "--preset", "paper", "--device", "cuda"),
                (240,),
                "people",
                within_seconds=20,
                needs_gpu=True,
            ),
        ]

    def evaluate(self) -> list[Row]:
        def command(people: int) -> Command:
            pairs = self.inputs.pairs(people) / "pairs.tsv"
            return [*F2S, "evaluate", pairs, self.output, "--model", STARTER, "--no-reports"]

        work, sizes = "Evaluate a model", self._sizes(10, 2)
        return [
            Row(work, COMMAND, command, sizes, "people"),
            Row(work, PYTHON, self._job("python", "evaluate", self.inputs.pairs), sizes, "people"),
        ]

    def graph(self) -> list[Row]:
        ours, peer = (self._job("graph", name, self.inputs.pairs) for name in ("ours", "bctpy"))
        work, sizes = "Six graph measures", self._sizes(1, 1)
        return [Row(work, PYTHON, ours, sizes, "connectomes", ("bctpy", peer), printed=_MEASURES)]

    def reports(self) -> list[Row]:
        def finished(people: int) -> Path:
            measure(self._participant(self.inputs.small_runs)(people))
            return self.inputs.small_runs(people)

        def command(people: int) -> Command:
            return [*F2S, finished(people), self.output, "participant"]

        work, sizes = "Pages of finished people", self._sizes(1, 1)
        return [
            Row(work, COMMAND, command, sizes, "people"),
            Row(work, PYTHON, self._job("python", "reports", finished), sizes, "people"),
        ]

    def group(self) -> list[Row]:
        def command(people: int) -> Command:
            bids, results = (self.inputs.finished(people) / name for name in ("bids", "results"))
            shutil.copytree(results, self.output, copy_function=os.link, dirs_exist_ok=True)
            describe_dataset(self.output, bids)
            contrast = "--contrast", "group", "a", "b", "--covariates", "age"
            return [*F2S, bids, self.output, "group", *contrast]

        work = "The group level, with a contrast and its page"
        return [Row(work, COMMAND, command, self._sizes(50, 24), "people")]

    def network(self) -> list[Row]:
        def row(
            work: str,
            printed: str,
            preset: str,
            device: str,
            target: float | None,
            sizes: tuple[int, ...],
        ) -> Row:
            plain = [sys.executable, self.plain_diffgan, device]
            peer = ("plain DiffGAN", lambda _: plain) if self.plain_diffgan else None
            job = self._job("network", f"{preset}-{device}", lambda _: self.output)
            return Row(
                work,
                PYTHON,
                job,
                sizes,
                "people",
                peer,
                target,
                printed=printed,
                needs_gpu=device == "cuda",
            )

        sizes = self._sizes(64, 4)
        return [
            row("A training step, paper preset", _STEP, "paper", "cpu", 2, sizes),
            row("A sample each, paper preset", _SAMPLES, "paper", "cpu", 2, sizes),
            row("A training step, default preset", _STEP, "default", "cpu", None, sizes[:1]),
            row("A sample each, default preset", _SAMPLES, "default", "cpu", None, sizes[:1]),
            row("A training step on a GPU, paper preset", _STEP, "paper", "cuda", 5, sizes[:1]),
        ]

    def start(self) -> list[Row]:
        task = self._participant(self.inputs.small_runs, "--participant-label", "00001")
        sizes = (10,) if self.tiny else (10, 10_000)
        return [
            Row("`f2s --help`", COMMAND, lambda _: [*F2S, "--help"], (1,), within_seconds=0.3),
            Row("One task, of a small run, in a dataset", COMMAND, task, sizes, "participants"),
        ]

    def _sizes(self, usual: int, tiny: int) -> tuple[int, ...]:
        return (tiny,) if self.tiny else (usual, 10 * usual)

    def _three(
        self,
        work: str,
        job: str,
        command: OfSize,
        source: Callable[[int], Path],
        sizes: tuple[int, ...],
        unit: str,
    ) -> list[Row]:
        """A row for each interface."""
        commands = {COMMAND: command} | {
            name: self._job(name.lower(), job, source) for name in (NIPYPE, PYTHON)
        }
        return [Row(work, name, own, sizes, unit) for name, own in commands.items()]

    def _participant(self, dataset: Callable[[int], Path], *options: object) -> OfSize:
        return lambda size: [
            *F2S,
            dataset(size),
            self.output,
            "participant",
            "--no-reports",
            *options,
        ]

    def _job(self, module: str, name: str, source: Callable[[int], Path]) -> OfSize:
        start = [sys.executable, "-m", f"benchmarks.speed.{module}_jobs", name]
        return lambda size: [*start, source(size), self.output, size]

    def _nilearn(self, dataset: Callable[[int], Path]) -> OfSize:
        script, atlas = (
            Path(__file__).parents[1] / "nilearn_peer.py",
            DATA / "atlas-AAL90_dseg.nii.gz",
        )
        start = [sys.executable, script, atlas, self.output]
        return lambda size: [*start, *sorted(dataset(size).rglob("*_bold.nii.gz"))]


NAMES = [name for name, value in vars(Features).items() if callable(value) and name[0] != "_"]


def _in_memory(dataset: Path) -> Path:
    """Read its image, which all its runs link to, so that nobody waits for the disk."""
    with next(dataset.rglob("*_bold.nii.gz")).open("rb") as image:
        while image.read(1 << 24):
            pass
    return dataset
