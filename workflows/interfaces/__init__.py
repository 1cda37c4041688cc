"""Thin Nipype interfaces over f2s_pipeline. They import torch and DIPY only when they run."""

from f2s_workflows.interfaces.bold import Denoise, ExtractSeries
from f2s_workflows.interfaces.dwi import AverageB0, RealignDWI, Tractography
from f2s_workflows.interfaces.model import PredictConnectome
from f2s_workflows.interfaces.raw import ExtractRawSeries, GatherConfounds, Realign
from f2s_workflows.interfaces.registration import RegisterScan, RegisterT1w
from f2s_workflows.interfaces.sink import ConnectomeSink, DerivativesSink, FileSink
from f2s_workflows.interfaces.training import ListPairs, TrainModel

__all__ = [
    "AverageB0",
    "ConnectomeSink",
    "Denoise",
    "DerivativesSink",
    "ExtractRawSeries",
    "ExtractSeries",
    "FileSink",
    "GatherConfounds",
    "ListPairs",
    "PredictConnectome",
    "Realign",
    "RealignDWI",
    "RegisterScan",
    "RegisterT1w",
    "Tractography",
    "TrainModel",
]
