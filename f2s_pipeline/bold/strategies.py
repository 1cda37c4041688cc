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


def strategy_of(recipe: str | None) -> str:
    """The strategy that a model's recipe names; the default if it is not one of these."""
    name = (recipe or "").split(" ")[0]
    return name if name in STRATEGIES else DEFAULT_STRATEGY


def recipe(strategy: str, *, from_image: bool) -> str:
    """What was really done, as a model records it. An image gives no motion confounds."""
    return f"{strategy} without motion terms" if from_image else strategy
