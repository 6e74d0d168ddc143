"""Trains neural networks in little memory, from PyTorch modules, ONNX files or INI files."""

from nntc._errors import Error, ModelWarning
from nntc._model import Model, Plan
from nntc._pytorch import from_torch

__all__ = ["Error", "Model", "ModelWarning", "Plan", "from_torch"]
