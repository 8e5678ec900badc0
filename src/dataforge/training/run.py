"""Sets a run up from its options, and hands it to the loop."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from dataforge.evaluation.networks.classes import check_classes
from dataforge.models import checkpoint
from dataforge.models.backbones import make_backbone
from dataforge.models.segmenter import Architecture, make_segmenter
from dataforge.shards.reader import ShardSet, common_classes, open_labelled
from dataforge.shards.variants import checked_weights
from dataforge.system.compute import computing, is_leader
from dataforge.system.messages import log
from dataforge.system.progress import Progress
from dataforge.training.adaptation.methods import adaptation_hyperparameters, choose_method
from dataforge.training.adaptation.objective import Adaptation
from dataforge.training.fresh_twins import FreshTwins
from dataforge.training.hyperparameters import supervised_hyperparameters
from dataforge.training.initial_model import InitialModel
from dataforge.training.loop import run_loop
from dataforge.training.options import DEFAULT_MODEL, StylizerOptions, TrainOptions
from dataforge.training.run_folder import RunFolder
from dataforge.training.stylizer.objectives import FILE, make_objective
from dataforge.training.supervised import Setup, Supervised

_STEPS_THAT_REPAY_COMPILING = 10_000


def run_training(options: TrainOptions, augment_values: Mapping[str, Any], quiet: bool) -> Path:
    """Trains a segmenter, or resumes doing so. Returns the model's file."""
    sets = [open_labelled(path, "`data`") for path in options.data]
    weights = checked_weights(sets, options.weight, "`weight`") if options.weight else ()
    classes = [label_class.name for label_class in common_classes(sets)]
    val = open_labelled(options.val, "`val`") if options.val else None
    if val:
        check_classes("The model", classes, val)
    targets = [ShardSet(path) for path in options.target]
    start = InitialModel.read(options.init, options.model, classes) if options.init else None
    options = dataclasses.replace(options, model=start.name if start else options.model or DEFAULT_MODEL)

    method = choose_method(options)
    architecture = Architecture(str(options.model), len(classes))
    if method:
        hyperparameters, target_augmentation = adaptation_hyperparameters(method, options, sets, targets)
        architecture = dataclasses.replace(architecture, two_resolutions=method.two_resolutions, rates=method.rates)
    else:
        hyperparameters = supervised_hyperparameters(options, sets)
    pretrained = (bool(method) and not start) if options.pretrained is None else options.pretrained

    with Progress(quiet or not is_leader()) as progress, computing(options.device, options.precision) as compute:
        twins = FreshTwins(options.augment, augment_values, options.augment_share) if options.augment else None
        settings = _data_settings(sets, targets) | {
            "model": options.model,
            "method": method and dataclasses.asdict(method),
            "pretrained": pretrained,
            "init": start and start.content,
            "freeze_batch_norm": options.freeze_batch_norm or None,
            "weights": list(weights) or None,
            "augment": twins and twins.identity,
            "seed": options.seed,
            "processes": compute.world_size,
            **dataclasses.asdict(hyperparameters),
        }
        torch.manual_seed(options.seed)
        run = RunFolder(options.output, checkpoint.FILE, settings, options.overwrite, compute.leads)
        segmenter = make_segmenter(architecture, pretrained and not run.resumes)
        if start:
            start.load_into(segmenter)
        setup = Setup(
            hyperparameters, sets, val, classes, options.seed, compute, weights, twins, options.freeze_batch_norm
        )
        if method and targets:
            imagenet = segmenter.backbone if method.feature_distance and pretrained else None
            if method.feature_distance and start:  # a resume finds these weights in its state
                imagenet = make_backbone(architecture.name.split("-")[1], pretrained=not run.resumes)
            objective: Supervised = Adaptation(segmenter, setup, method, targets, target_augmentation, imagenet)
        else:
            objective = Supervised(segmenter, setup)

        repays = compute.device.type == "cuda" and not targets and hyperparameters.steps >= _STEPS_THAT_REPAY_COMPILING
        if repays if options.compile is None else options.compile:
            segmenter.backbone.compile()
            segmenter.head.compile()
        origin = options.init or ("ImageNet" if pretrained else "scratch")
        log.info(
            f"{options.model}{f' with {options.uda}' if method else ''}, from {origin}: {hyperparameters.steps} steps "
            f"of {hyperparameters.batch_size * compute.world_size} crops of {hyperparameters.augmentation.crop}, "
            f"on {compute.device.type} in {str(compute.dtype).removeprefix('torch.')}."
        )
        # Where nobody asked for it, a machine that lacks a C compiler trains without compiling.
        with torch._dynamo.config.patch(suppress_errors=options.compile is None):
            run_loop(objective, run, options, compute, progress)
    return run.path / checkpoint.FILE


def _data_settings(sets: list[ShardSet], targets: list[ShardSet]) -> dict[str, Any]:
    """What the sets are called, and under "hashes" what they hold."""
    groups = {"data": sets, "target": targets}
    names = {name: [shards.manifest.identity for shards in group] for name, group in groups.items()}
    return {**names, "hashes": {name: [shards.manifest.content for shards in group] for name, group in groups.items()}}


def run_stylizer_training(options: StylizerOptions, quiet: bool) -> Path:
    """Trains a stylizer, or resumes doing so. Returns its file."""
    with (
        Progress(quiet or not is_leader()) as progress,
        computing(options.device, options.precision) as compute,
    ):
        torch.manual_seed(options.seed)
        objective = make_objective(options)
        settings = objective.settings | {"seed": options.seed, "processes": compute.world_size}
        run = RunFolder(options.output, FILE, settings, options.overwrite, compute.leads)
        run_loop(objective, run, options, compute, progress)
    return run.path / FILE
