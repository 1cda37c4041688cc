"""Thin Nipype interfaces over f2s_pipeline. They import torch and pandas only when they run."""

from f2s_workflows.interfaces.bold import Denoise, ExtractSeries
from f2s_workflows.interfaces.model import PredictConnectome
from f2s_workflows.interfaces.sink import DerivativesSink
from f2s_workflows.interfaces.training import ListPairs, TrainModel

__all__ = [
    "Denoise",
    "DerivativesSink",
    "ExtractSeries",
    "ListPairs",
    "PredictConnectome",
    "TrainModel",
]
