"""Compares nntc on raw tables with scikit-learn's MLP on the same tables prepared with pandas.

The folder holds titanic.csv, penguins.csv, housing.csv and occupancy.txt, as they are published. Each is split five
times into 80% to train on and 20% to test on. nntc reads the split's lines as they stand. Both sides have one hidden
layer of 100 ReLU units, and train with Adam for the same number of epochs.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

SPLITS = 5
BATCH_SIZE = 64
MAX_POINTS_BEHIND = 2
MAX_RMSE_RATIO = 1.05


@dataclass(frozen=True)
class Table:
    file: str
    label: str
    classes: int  # 0 for a regression.
    epochs: int
    ignored: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()


TABLES = [
    Table("titanic.csv", "Survived", 2, 50, ignored=("PassengerId", "Name", "Ticket", "Cabin")),
    Table("penguins.csv", "species", 3, 100),
    Table("housing.csv", "median_house_value", 0, 20),
    Table("occupancy.txt", "Occupancy", 2, 50, dates=("date",)),
]


def describe(table: Table) -> str:
    lines = ["[Model]", f"loss = {'cross' if table.classes else 'mse'}", f"epochs = {table.epochs}"]
    lines += [f"batch_size = {BATCH_SIZE}", "[Optimizer]", "type = adam", "learning_rate = 0.001"]
    lines += ["[train_set]", "type = csv", "path = train.csv", f"label_column = {table.label}", "standardize = true"]
    lines += [f"ignore_columns = {', '.join(table.ignored)}"] if table.ignored else []
    lines += ["[test_set]", "type = csv", "path = test.csv"]
    lines += ["[hidden]", "type = fully_connected", "unit = 100", "activation = relu"]
    lines += ["[output]", "type = fully_connected", f"unit = {table.classes or 1}"]
    return "\n".join(lines) + "\n"


def write_split(source: Path, seed: int, folder: Path) -> None:
    header, *rows = source.read_text().splitlines()
    random.Random(seed).shuffle(rows)
    cut = len(rows) // 5
    (folder / "test.csv").write_text("\n".join([header, *rows[:cut]]) + "\n")
    (folder / "train.csv").write_text("\n".join([header, *rows[cut:]]) + "\n")


def score_nntc(nntc: Path, table: Table, seed: int, folder: Path) -> float:
    (folder / "model.ini").write_text(describe(table))
    command = [str(nntc), "train", str(folder / "model.ini"), "--seed", str(seed + 1), "--threads", "1", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    test = json.loads(result.stdout)["test"]
    return float(100 * test["accuracy"] if table.classes else test["loss"] ** 0.5)


def prepare(table: Table, train: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Fills, encodes and scales a frame by the statistics of the training frame."""
    parts = []
    for name in train.columns.drop([table.label, *table.ignored]):
        known, column = train[name], frame[name]
        if name in table.dates:
            start = pd.to_datetime(known).min().normalize()
            known, column = ((pd.to_datetime(c) - start) / pd.Timedelta(days=1) for c in (known, column))
            parts += [np.sin(2 * np.pi * column), np.cos(2 * np.pi * column)]
        if pd.api.types.is_numeric_dtype(known):
            parts.append((column.fillna(known.mean()) - known.mean()) / known.std())
        else:
            parts += [column.fillna(known.mode()[0]) == category for category in known.dropna().unique()]
    return pd.concat(parts, axis=1).astype(float)


def score_sklearn(table: Table, seed: int, folder: Path) -> float:
    train, test = (pd.read_csv(folder / name).dropna(subset=table.label) for name in ("train.csv", "test.csv"))
    options = {"batch_size": BATCH_SIZE, "max_iter": table.epochs, "random_state": seed}
    regressor = TransformedTargetRegressor(MLPRegressor(**options), transformer=StandardScaler())
    model = MLPClassifier(**options) if table.classes else regressor
    model.fit(prepare(table, train, train).to_numpy(), train[table.label])
    predicted = model.predict(prepare(table, train, test).to_numpy())
    if table.classes:
        return float(100 * np.mean(predicted == test[table.label]))
    return float(np.sqrt(np.mean((predicted - test[table.label]) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of the tables")
    parser.add_argument("--nntc", type=Path, default=Path(__file__).parent.parent / "build" / "nntc")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    all_hold = True
    print("| Table | Measure | nntc | scikit-learn | |\n| --- | --- | --- | --- | --- |")
    for table in TABLES:
        ours, theirs = [], []
        for seed in range(SPLITS):
            with tempfile.TemporaryDirectory() as name:
                write_split(args.folder / table.file, seed, Path(name))
                ours.append(score_nntc(args.nntc, table, seed, Path(name)))
                theirs.append(score_sklearn(table, seed, Path(name)))
        our, their = statistics.mean(ours), statistics.mean(theirs)
        holds = our >= their - MAX_POINTS_BEHIND if table.classes else our <= MAX_RMSE_RATIO * their
        all_hold &= holds
        measure = "accuracy, %" if table.classes else "RMSE"
        print(f"| {table.file} | {measure} | {our:.1f} | {their:.1f} | {'holds' if holds else 'behind'} |", flush=True)
    sys.exit(0 if all_hold else 1)


if __name__ == "__main__":
    main()
