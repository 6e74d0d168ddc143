#!/usr/bin/env python3
"""Checks 18 models from PyTorch: their predictions against ONNX Runtime's, and a step of SGD against PyTorch's.

`record` needs torch, torchvision, timm, transformers, onnxscript, onnxruntime and safetensors. `check` needs only the
nntc package and the recordings. The table shows relative errors: of the output, and of the worst weight's change.
"""

import argparse
import fnmatch
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

import nntc
from onnx_models.check import PREDICTION_TOLERANCE, STEP_TOLERANCE, Array, Recording

COLUMNS = ("default", "train", "dropout", "SGD step", "state_dict")


def select(names: Iterable[str], patterns: list[str]) -> list[str]:
    chosen = [name for name in names if not patterns or any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]
    return chosen or sys.exit("no model matches")


def record_all(folder: Path, patterns: list[str]) -> None:
    from onnx_models import record, zoo

    for name in select(zoo.FIXTURES | zoo.MODELS, patterns):
        record.record(name, folder / name)
        print("recorded", name, flush=True)


def load_into_pytorch(recording: Recording, saved: dict[str, Array]) -> None:
    import torch

    from onnx_models import record

    model = record.build(recording.folder.name)
    state = {name: model.state_dict()[name] for name in recording.case["unused"]}
    state |= {name: torch.tensor(array) for name, array in saved.items()}
    for group in recording.case["tied"]:
        state |= dict.fromkeys(group, next(state[name] for name in group if name in state))
    model.load_state_dict(state, strict=True)


def check_predictions(recording: Recording, cells: dict[str, str], faults: list[str]) -> None:
    for export in COLUMNS[:3]:
        if not (recording.folder / f"{export}.onnx").exists():
            continue
        try:
            error = recording.prediction_error(f"{export}.onnx")
        except (nntc.Error, ValueError) as failure:
            cells[export] = "failed"
            faults.append(f"{export}.onnx: {failure}")
            continue
        cells[export] = f"{error:.1e}"
        if not error <= PREDICTION_TOLERANCE:
            faults.append(f"{export}.onnx: the output is off by {error:.1e}")


def check_training(recording: Recording, cells: dict[str, str], faults: list[str], with_torch: bool) -> None:
    try:
        saved = recording.step()
    except nntc.Error as failure:
        cells["SGD step"] = "failed"
        faults.append(f"the step: {failure}")
        return
    objections = recording.state_dict_faults(saved)
    cells["state_dict"] = "failed" if objections else "loads"
    if objections:
        faults.append(f"{len(objections)} objections to the saved weights: {', '.join(objections[:3])}")
    elif with_torch:
        load_into_pytorch(recording, saved)
    if any(objection.endswith("misshapen") for objection in objections):
        return
    errors = recording.step_errors(saved)
    worst = max(errors, key=errors.__getitem__)
    cells["SGD step"] = f"{errors[worst]:.1e}"
    if wrong := [name for name, error in errors.items() if not error <= STEP_TOLERANCE]:
        faults.append(f"{len(wrong)} of {len(errors)} weights change wrongly, and {worst} most")


def check_all(folder: Path, patterns: list[str], with_torch: bool) -> bool:
    warnings.simplefilter("ignore", nntc.ModelWarning)
    names = select(sorted(path.parent.name for path in folder.glob("*/case.json")), patterns)
    faults: dict[str, list[str]] = {name: [] for name in names}
    print(f"{'model':28}", *(f"{column:>10}" for column in COLUMNS))
    for name in names:
        recording, cells = Recording(folder / name), dict.fromkeys(COLUMNS, "")
        check_predictions(recording, cells, faults[name])
        if (folder / name / "train.onnx").exists():
            check_training(recording, cells, faults[name], with_torch)
        print(f"{name:28}", *(f"{cell:>10}" for cell in cells.values()), flush=True)
    for name, lines in faults.items():
        for line in lines:
            print(f"{name}: {line}")
    print(f"{sum(not lines for lines in faults.values())} of {len(names)} models pass")
    return not any(faults.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("folder", type=Path, help="has a folder for each model")
    parser.add_argument("names", nargs="*", help="patterns such as 'mobile*'; by default all")
    parser.add_argument("--torch", action="store_true", help="also call PyTorch's own load_state_dict")
    args = parser.parse_args()
    if args.action == "record":
        record_all(args.folder, args.names)
    elif not check_all(args.folder, args.names, args.torch):
        sys.exit(1)


if __name__ == "__main__":
    main()
