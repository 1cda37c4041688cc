"""Features as calls of the Python API. Each job imports only what it needs, as a script would."""

from pathlib import Path

from benchmarks.speed import jobs


def bold(source: Path, _: Path, __: int) -> None:
    from f2s_pipeline.api import predict_connectome

    run = jobs.preprocessed_run(source)
    predict_connectome(run.pop("bold"), **run)


def registration(source: Path, _: Path, __: int) -> None:
    from f2s_pipeline.io.images import BoldImage, Volume, read_volume
    from f2s_pipeline.registration.routes import register_scan, register_t1w

    run = BoldImage(jobs.one(source, "*_bold.nii"))
    t1w = register_t1w(read_volume(jobs.one(source, "*_T1w.nii.gz")))
    register_scan(Volume(next(run.volumes()), run.affine), t1w)


def tractography(source: Path, _: Path, streamlines: int) -> None:
    from f2s_pipeline.atlas.packaged import load_aal90
    from f2s_pipeline.dwi.mask import mask_brain
    from f2s_pipeline.dwi.tractography import measure_connectome
    from f2s_pipeline.io.diffusion import DiffusionFiles
    from f2s_pipeline.io.images import Volume

    scan = DiffusionFiles(*jobs.diffusion_scan(source).values()).read()
    mask = Volume(mask_brain(scan).astype("uint8"), scan.affine)
    measure_connectome(scan, mask, load_aal90().labels, 90, streamlines=streamlines)


def predict(source: Path, _: Path, __: int) -> None:
    from f2s_pipeline.io.connectomes import read_functional
    from f2s_pipeline.model.storage import load_model

    model = load_model()
    for file in jobs.series_files(source):
        model.predict(read_functional(file, model.card.regions), name=file.name)


def train(source: Path, output: Path, _: int) -> None:
    from f2s_pipeline.io.pairs import read_pairs
    from f2s_pipeline.model.training import Options, train_to_file

    train_to_file(read_pairs(source / "pairs.tsv"), Options(epochs=jobs.EPOCHS), output / "model")


def evaluate(source: Path, _: Path, __: int) -> None:
    from f2s_pipeline.evaluation.comparison import compare, summarise
    from f2s_pipeline.io.pairs import read_pairs
    from f2s_pipeline.model.storage import load_model

    summarise(compare(load_model(), read_pairs(source / "pairs.tsv")))


def reports(source: Path, output: Path, _: int) -> None:
    from f2s_pipeline import naming
    from f2s_pipeline.io.outputs import read_person
    from f2s_pipeline.reports.person import write_person_page

    for folder in output.glob("sub-*/"):
        person = read_person(output, folder.name, naming.AAL90)
        write_person_page(person, output / f"{folder.name}.html")


if __name__ == "__main__":
    jobs.run(globals())
