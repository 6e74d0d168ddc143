"""Makes a module's forward function show where its gradients stop, which PyTorch's exporter would lose.

Importing this file imports PyTorch.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from nntc._errors import Error


def _forward_functions(base: Any) -> dict[object, str]:
    """Gives the name of each autograd function, by the code of its `forward`."""
    names: dict[object, str] = {}
    for function in base.__subclasses__():
        names |= _forward_functions(function)
        if "forward" in vars(function):
            names[getattr(inspect.unwrap(function.forward), "__code__", None)] = function.__name__
    return names


def _innermost_running(names: dict[object, str]) -> str | None:
    frame = inspect.currentframe()
    while frame and frame.f_code not in names:
        frame = frame.f_back
    return names[frame.f_code] if frame else None


def _floats(values: object) -> list[Any]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor) and value.is_floating_point()]


class _DetachAfterNoGrad(TorchFunctionMode):
    """Detaches what `no_grad` has computed where it is used, so that the operators inside can still be fused."""

    def __init__(self, custom_backwards: list[str]) -> None:
        super().__init__()
        self._custom_backwards = custom_backwards
        self._functions = _forward_functions(torch.autograd.Function)
        # Both are by id. The first keeps its tensors alive, so that no id is used again.
        self._computed: dict[int, Any] = {}
        self._detached: dict[int, Any] = {}

    def detach(self, values: Any) -> Any:
        return tree_map_only(torch.Tensor, self._detach_one, values) if self._computed else values

    def _detach_one(self, tensor: Any) -> Any:
        if id(tensor) in self._computed and id(tensor) not in self._detached:
            # A copy, since the exporter would also detach what is later added to a view in place.
            self._detached[id(tensor)] = tensor.detach().clone()
        return self._latest(tensor)

    def _latest(self, tensor: Any) -> Any:
        return self._detached.get(id(tensor), tensor)

    def __torch_function__(self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        function = None if torch.is_grad_enabled() else _innermost_running(self._functions)
        # A checkpoint only recomputes, so its gradient is that of its operators.
        if function and function != "CheckpointFunction" and any(each.requires_grad for each in _floats(args)):
            self._custom_backwards.append(function)
        if function or torch.is_grad_enabled():
            args, kwargs = self.detach((args, kwargs))
            return func(*args, **kwargs)
        return self._call_without_gradient(func, *tree_map_only(torch.Tensor, self._latest, (args, kwargs)))

    def _call_without_gradient(self, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        name = getattr(func, "__name__", "")
        is_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if is_in_place and args and id(args[0]) not in self._computed:
            args = (args[0], *tree_map_only(torch.Tensor, torch.Tensor.detach, args[1:]))
        operands = _floats((args, kwargs))
        result = func(*args, **kwargs)
        for tensor in _floats(result):
            if not any(tensor is operand for operand in operands):
                self._computed[id(tensor)] = tensor
        return result


@contextmanager
def recording_no_grad(module: Any) -> Iterator[None]:
    """Meanwhile, `no_grad` within the module's forward function leaves a `detach()`, which the exporter records."""
    modes: list[Any] = []
    custom_backwards: list[str] = []  # An error within the exporter would only make it try another way.

    def enter(*_: object) -> None:
        modes.append(_DetachAfterNoGrad(custom_backwards))
        modes[-1].__enter__()

    def leave(_: object, inputs: object, outputs: Any) -> Any:
        mode = modes.pop()
        mode.__exit__(None, None, None)
        return mode.detach(outputs)

    with ExitStack() as stack:
        stack.enter_context(torch.enable_grad())
        stack.enter_context(module.register_forward_pre_hook(enter))
        stack.enter_context(module.register_forward_hook(leave, always_call=True))
        yield
    if custom_backwards:
        raise Error(f"ONNX cannot hold the backward of {custom_backwards[0]}; write it with operators and detach()")
