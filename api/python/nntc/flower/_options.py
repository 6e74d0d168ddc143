"""Opens the model of a client or a server, with what Flower's run and node configurations change."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flwr.app import Context

from nntc._errors import Error
from nntc._files import FilePath
from nntc._model import Model

# Each round would write these files again, and clients that share a machine would write the same ones.
_UNSAVED = dict.fromkeys(("save_path", "save_best_path", "checkpoint_path", "checkpoint_every"))


def option(context: Context, key: str, default: Any) -> Any:
    """A node's configuration comes before the run's. An empty string is no value, since TOML has no null."""
    values = (config.get(key, "") for config in (context.node_config, context.run_config))
    return next((value for value in values if value != ""), default)


def _pop_optimizer_keys(keywords: dict[str, Any]) -> dict[str, Any]:
    """Model sets these after its `sections`, so they would override the configuration."""
    given, rate = keywords.pop("optimizer", None), keywords.pop("learning_rate", None)
    keys = {"type": given} if isinstance(given, str) else dict(given or {})
    return keys if rate is None else {**keys, "learning_rate": rate}


@dataclass(frozen=True)
class ModelSource:
    path: FilePath | None
    weights: FilePath | Sequence[FilePath]
    partial: bool
    keywords: Mapping[str, Any]  # Those of Model.

    def open(self, context: Context, **model_keys: Any) -> Model:
        keywords = dict(self.keywords)
        sections = {name: dict(keys) for name, keys in keywords.pop("sections", {}).items()}
        optimizer = _pop_optimizer_keys(keywords)
        for name, value in [*context.run_config.items(), *context.node_config.items()]:
            section, _, key = name.rpartition(".")
            if not section or value == "":
                continue
            if section.lower() == "model":
                keywords[key] = value
            elif section.lower() == "optimizer":
                optimizer[key] = value
            else:
                sections.setdefault(section, {})[key] = value
        # As an argument, the rate replaces the file's wherever that is. It must not replace one that is set here.
        if not any({"learning_rate", "max_learning_rate"} & set(keys) for keys in sections.values()):
            keywords.setdefault("learning_rate", optimizer.pop("learning_rate", None))
        keywords.setdefault("optimizer", optimizer)
        path = option(context, "model-path", self.path)
        if path is None and not sections:
            raise Error("there is no model; pass its file, or set model-path in the run's or the node's configuration")

        model = Model(path, training=True, sections=sections, **{**keywords, **model_keys, **_UNSAVED})
        weights = option(context, "weights-path", self.weights)
        if weights:
            model.load(*([weights] if isinstance(weights, str | os.PathLike) else weights), partial=self.partial)
        return model
