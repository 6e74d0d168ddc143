"""Reads an INI file into its settings and its connected layers."""

import re
from dataclasses import dataclass, field
from pathlib import Path

RESERVED_SECTIONS = {"model", "optimizer", "learningratescheduler", "train_set", "valid_set", "test_set"}


@dataclass
class Section:
    name: str
    keys: dict[str, str] = field(default_factory=dict)

    def word(self, key: str, default: str = "") -> str:
        return self.keys.get(key, default).lower()

    def words(self, key: str, default: str = "") -> list[str]:
        return re.findall(r"[^,:\[\]\s]+", self.word(key, default))

    def integers(self, key: str, default: str = "") -> list[int]:
        return [int(word) for word in self.words(key, default)]

    def pair(self, key: str, default: str = "") -> tuple[int, int]:
        numbers = self.integers(key, default)
        return numbers[0], numbers[-1]

    def shape(self, key: str) -> tuple[int, int, int]:
        channels, height, width = [1, 1, *self.integers(key)][-3:]
        return channels, height, width

    def integer(self, key: str, default: int = 0) -> int:
        return int(self.keys.get(key, default))

    def real(self, key: str, default: float = 0.0) -> float:
        return float(self.keys.get(key, default))

    def flag(self, key: str, default: bool = False) -> bool:
        return self.word(key, str(default)) == "true"


@dataclass
class Description:
    model: Section
    optimizer: Section
    scheduler: Section
    train_set: Section
    layers: list[Section]  # Each comes after those it reads, in the order that also numbers inputs and outputs.
    sources: dict[str, list[str]]  # The layers that each layer reads.


def read_description(path: Path) -> Description:
    sections = _read_sections(path)
    layers = {name: section for name, section in sections.items() if name not in RESERVED_SECTIONS}
    sources = _connect(list(layers.values()))
    return Description(
        model=sections["model"],
        optimizer=sections.get("optimizer", Section("optimizer")),
        scheduler=sections.get("learningratescheduler", Section("learningratescheduler")),
        train_set=sections.get("train_set", Section("train_set")),
        layers=[layers[name] for name in _sort(sources)],
        sources=sources,
    )


def _read_sections(path: Path) -> dict[str, Section]:
    sections: list[Section] = []
    for line in re.sub(r"[#;].*", "", path.read_text(encoding="utf-8")).replace("\\\n", "").splitlines():
        key, equals, value = line.partition("=")
        if equals:
            sections[-1].keys[key.strip().lower()] = value.strip().strip("\"'")
        elif line.strip():
            sections.append(Section(line.strip("[] \t").lower()))
    return {section.name: section for section in sections}


def _connect(layers: list[Section]) -> dict[str, list[str]]:
    sources = {}
    previous: list[str] = []
    for layer in layers:
        named = [name.removesuffix("(0)") for name in layer.words("input_layers")]
        sources[layer.name] = named or ([] if "input_shape" in layer.keys else previous)
        previous = [layer.name]
    return sources


def _sort(sources: dict[str, list[str]]) -> list[str]:
    """NNTrainer's order: a depth-first search over readers, reversed."""
    finished: list[str] = []

    def visit(name: str) -> None:
        if name in finished:
            return
        for reader, its_sources in sources.items():
            if name in its_sources:
                visit(reader)
        finished.append(name)

    for name in sources:
        visit(name)
    return finished[::-1]
