"""What keeps the networks fast on a CPU."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

_CELLS_PER_THREAD = 32 * 90**2
_LARGE = 50_000  # edges in a batch; under it, oneDNN's cost per call outweighs its speed
_HAS_THE_SWITCHES = "2.13"  # torch compares its version with text as a version


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def in_cached_parts(work: Callable[..., Tensor], cells: int, *batches: Tensor) -> Tensor:
    """`work(*batches)`, on as many people at a time as keep their matrices of `cells` in cache."""
    size = max(1, _CELLS_PER_THREAD // cells) * torch.get_num_threads()
    if not batches[0].is_cpu or len(batches[0]) <= size:
        return work(*batches)
    parts = zip(*(batch.split(size) for batch in batches), strict=True)
    return torch.cat([work(*part) for part in parts])


def training_precision(batch: Tensor) -> torch.dtype:
    """For a wide network's activations: bfloat16 on a CPU that multiplies it in hardware."""
    native = _can_gain(batch) and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32


def fast_products(batch: Tensor) -> AbstractContextManager[None]:
    """Multiply matrices with oneDNN where it keeps to float32: MKL is half as fast on AMD."""
    return _through_onednn() if _can_gain(batch) and _onednn_is_exact() else nullcontext()


def _can_gain(batch: Tensor) -> bool:
    return batch.is_cpu and batch.numel() >= _LARGE and torch.__version__ >= _HAS_THE_SWITCHES


@contextmanager
def _through_onednn() -> Iterator[None]:
    """torch calls oneDNN only if it may round to bfloat16. It does round on some CPUs (AMX)."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before


@cache
def _onednn_is_exact() -> bool:
    probe = torch.full((128, 128), 1 + 2**-23)
    with _through_onednn():
        return torch.equal(torch.eye(128) @ probe, probe)
