"""The denoising strategies, as nilearn's load_confounds_strategy defines them."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Strategy:
    """Every strategy also removes 24 motion terms, drifts and dummy scans."""

    tissue_signals: bool = True
    expand_tissue_signals: bool = False
    compcor: bool = False
    scrub: bool = False
    global_signal: bool = False


_WITHOUT_GLOBAL_SIGNAL = {
    "simple": Strategy(),
    "scrubbing": Strategy(expand_tissue_signals=True, scrub=True),
    "compcor": Strategy(tissue_signals=False, compcor=True),
}
STRATEGIES: dict[str, Strategy | None] = {
    **_WITHOUT_GLOBAL_SIGNAL,
    **{f"{k}-gsr": replace(v, global_signal=True) for k, v in _WITHOUT_GLOBAL_SIGNAL.items()},
    "none": None,
}
DEFAULT_STRATEGY = "simple"
