"""Trains neural networks in little memory, from PyTorch modules, ONNX files or INI files."""

from nntc._errors import Cancelled, Error, ModelWarning
from nntc._federated import UpdateInfo
from nntc._frames import Frame
from nntc._generation import Generation
from nntc._model import Model, Plan
from nntc._pytorch import from_torch
from nntc._training import Progress

__all__ = [
    "Cancelled",
    "Error",
    "Frame",
    "Generation",
    "Model",
    "ModelWarning",
    "Plan",
    "Progress",
    "UpdateInfo",
    "from_torch",
]
