"""What the interfaces share."""

import hashlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from nipype.interfaces.base import BaseInterfaceInputSpec, File, TraitedSpec, isdefined, traits

from f2s_pipeline import __version__, naming
from f2s_pipeline.atlas.packaged import Atlas
from f2s_pipeline.io.atlases import AAL90_FILES, AtlasFiles
from f2s_pipeline.io.files import Metadata, fingerprint, read_json


class Inputs(BaseInterfaceInputSpec):
    version = traits.Str(
        __version__, usedefault=True, desc="Nipype's cache does not notice new code"
    )

    def get_hashval(self, hash_method: str | None = None) -> tuple[list[Any], str]:
        """Nipype knows a file by its size and time alone, and another file may have both."""
        described, value = super().get_hashval(hash_method)
        fields = [field for _, field in sorted(self.trait_get().items())]
        items = [one for field in fields for one in (field if isinstance(field, list) else [field])]
        files = [Path(item) for item in items if isinstance(item, str) and Path(item).is_absolute()]
        contents = [fingerprint(file) for file in files if file.is_file()]
        return described, hashlib.sha256(repr((value, contents)).encode()).hexdigest()[:32]


class AtlasInputs(Inputs):
    atlas = File(exists=True, desc="labels in an adult MNI152 space; by default AAL90")
    atlas_table = File(exists=True, desc="their index and name; without it they are numbered")


class Outputs(TraitedSpec):
    files = traits.List(File(exists=True), desc="the results for a dataset, with their sidecars")


def given(value: Any) -> Any:
    """An optional input's value, or None."""
    return value if isdefined(value) else None


def read_atlas(inputs: AtlasInputs) -> Atlas:
    image, table = inputs.atlas, given(inputs.atlas_table)
    return (AtlasFiles(Path(image), table and Path(table)) if image else AAL90_FILES).read()


def one_thread() -> AbstractContextManager[object]:
    """On small matrices more BLAS threads only spin. Enter this after importing scipy."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def sidecar_of(table: Path) -> Metadata:
    """What was said of an input, less what describes that file alone."""
    sidecar = naming.sidecar(table)
    about = read_json(sidecar) if sidecar.is_file() else {}
    return {key: value for key, value in about.items() if key not in ("Description", "Units")}
