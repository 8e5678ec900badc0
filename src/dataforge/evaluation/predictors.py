"""Makes a predictor of whatever `model` names: a run, a transformers model, a function or an `nn.Module`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from dataforge.core.errors import UsageError
from dataforge.core.wording import counted
from dataforge.datasets.profiles.registry import profile_of
from dataforge.evaluation.networks.factories import build_network, is_factory
from dataforge.evaluation.networks.foreign import ForeignNetwork
from dataforge.evaluation.networks.hub import load_pretrained
from dataforge.evaluation.networks.predictor import NetworkPredictor
from dataforge.evaluation.networks.weights import load_weights
from dataforge.evaluation.options import EvalOptions
from dataforge.models import checkpoint
from dataforge.models.inference import Inference
from dataforge.models.segmenter import Normalise, Segmenter
from dataforge.system.messages import log


def load_predictors(options: EvalOptions, modules: Mapping[str, nn.Module]) -> list[NetworkPredictor]:
    """Each of the options' models, set to predict as they say. `modules` has those that were given as objects."""
    predictors = []
    for name, weights in _with_weights(options):
        loaded = _foreign_predictor(name, modules[name]) if name in modules else load_predictor(name, weights)
        inference = Inference() if options.whole else loaded.inference
        if options.window:
            windows = Inference.in_windows(options.window, inference.box)
            inference = dataclasses.replace(windows, stride=options.stride or windows.stride)
        if options.resize:
            inference = dataclasses.replace(inference, box=None)
        predictors.append(
            dataclasses.replace(loaded, inference=inference, resize=options.resize, pad_to=options.pad_to)
        )
    return predictors


def load_predictor(name: str, weights: str | None = None) -> NetworkPredictor:
    """One model, as it predicts by default. `weights` is a checkpoint for a function's network."""
    path = Path(name).expanduser()
    if is_factory(name):
        network = _unwrapped(build_network(name))
        if not weights:
            return _foreign_predictor(name, network)
        load_weights(network, weights, name)
        return dataclasses.replace(_foreign_predictor(f"{name} ({weights})", network), weights_file=weights)
    if path.is_file() and path.suffix == ".py":
        raise UsageError(f"`model` {name} needs the function that builds the network too, as in {name}:build.")
    if path.is_file() and path.suffix in (".pth", ".pt", ".ckpt", ".bin"):
        raise UsageError(f"`model` {name} is a checkpoint. Give it as `weights`, with a `model` such as net.py:build.")
    if path.is_file() or ((path / checkpoint.FILE).is_file() and not (path / "config.json").exists()):
        segmenter, card = checkpoint.load_model(path if path.is_file() else path / checkpoint.FILE)
        if card.step < card.steps:
            log.warning(f"{name} is unfinished: this is step {card.step} of {card.steps}.")
        return run_predictor(name, segmenter, card)
    if path.is_dir() and not (path / "config.json").exists():
        raise UsageError(f"`model` {name} holds neither a run's {checkpoint.FILE} nor a transformers config.json.")
    return _foreign_predictor(name, *load_pretrained(name))


def run_predictor(name: str, segmenter: Segmenter, card: checkpoint.ModelCard) -> NetworkPredictor:
    """A model of `dataforge train`. A class that none of its training sets has is left out of its mIoU."""
    absent = [profile_of(data["layout"]).absent_classes for data in card.trained_on]
    unscored = frozenset(id for id, label in enumerate(card.classes) if all(label in names for names in absent))
    return NetworkPredictor(name, segmenter, card.classes, card.inference, unscored, is_run=True)


def _with_weights(options: EvalOptions) -> list[tuple[str, str | None]]:
    """Pairs each function among the models with its `weights`. A single function is repeated for each."""
    functions = [name for name in options.model if is_factory(name)]
    if options.weights and len(functions) not in (1, len(options.weights)):
        raise UsageError(
            f"`weights` has {counted(len(options.weights), 'file')}, and `model` has "
            f"{counted(len(functions), 'function')}, such as net.py:build. Give one file for each function."
        )
    remaining = iter(options.weights)
    pairs: list[tuple[str, str | None]] = []
    for name in options.model:
        if name in functions and len(functions) == 1 and options.weights:
            pairs += [(name, weights) for weights in options.weights]
        else:
            pairs.append((name, next(remaining, None) if name in functions else None))
    return list(dict.fromkeys(pairs))


def _foreign_predictor(name: str, network: nn.Module, normalise: Normalise | None = None) -> NetworkPredictor:
    network = _unwrapped(network)
    return NetworkPredictor(name, ForeignNetwork(name, network, normalise or Normalise()), _class_names(network))


def _unwrapped(network: nn.Module) -> nn.Module:
    """The network itself, out of a wrapper that would spread it over devices."""
    is_wrapper = isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel)
    return network.get_submodule("module") if is_wrapper else network


def _class_names(network: nn.Module) -> list[str] | None:
    """From its attribute `classes`, or from a transformers configuration that names them."""
    classes: Any = getattr(network, "classes", None)
    if isinstance(classes, list | tuple):
        return [str(name) for name in classes]
    by_id = getattr(getattr(network, "config", None), "id2label", None)
    if not isinstance(by_id, dict) or len(by_id) < 2 or by_id.get(0) == "LABEL_0":
        return None
    return [by_id[id] for id in sorted(by_id)]
