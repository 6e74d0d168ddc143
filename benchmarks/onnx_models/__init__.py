"""Checks models from PyTorch against ONNX Runtime's predictions and PyTorch's training."""
