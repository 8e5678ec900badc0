"""Sets a run up from its options, and hands it to the loop."""

import dataclasses
from pathlib import Path

import torch

from dataforge.evaluation.predictors import check_classes
from dataforge.models import checkpoint
from dataforge.models.segmenter import Architecture, make_segmenter
from dataforge.shards.reader import ShardSet, common_classes, open_labelled
from dataforge.system.compute import computing, is_leader
from dataforge.system.messages import log
from dataforge.system.progress import Progress
from dataforge.training.adaptation.methods import adaptation_hyperparameters, choose_method
from dataforge.training.adaptation.objective import Adaptation
from dataforge.training.hyperparameters import supervised_hyperparameters
from dataforge.training.loop import run_loop
from dataforge.training.options import StylizerOptions, TrainOptions
from dataforge.training.run_folder import RunFolder
from dataforge.training.stylizer.objectives import FILE, make_objective
from dataforge.training.supervised import Setup, Supervised

_STEPS_THAT_REPAY_COMPILING = 10_000


def run_training(options: TrainOptions, quiet: bool) -> Path:
    """Trains a segmenter, or resumes doing so. Returns the model's file."""
    sets = [open_labelled(path, "`data`") for path in options.data]
    classes = [label_class.name for label_class in common_classes(sets)]
    val = open_labelled(options.val, "`val`") if options.val else None
    if val:
        check_classes("The model", classes, val)
    targets = [ShardSet(path) for path in options.target]
    method = choose_method(options)
    architecture = Architecture(options.model, len(classes))
    if method:
        hyperparameters, target_augmentation = adaptation_hyperparameters(method, options, sets, targets)
        architecture = dataclasses.replace(architecture, two_resolutions=method.two_resolutions, rates=method.rates)
    else:
        hyperparameters = supervised_hyperparameters(options, sets)
    pretrained = bool(method) if options.pretrained is None else options.pretrained

    with (
        Progress(quiet or not is_leader()) as progress,
        computing(options.device, options.precision) as compute,
    ):
        settings = {
            "model": options.model,
            "data": [shards.manifest.identity for shards in sets],
            "target": [shards.manifest.identity for shards in targets],
            "hashes": {
                name: [shards.manifest.content for shards in group]
                for name, group in (("data", sets), ("target", targets))
            },
            "method": method and dataclasses.asdict(method),
            "pretrained": pretrained,
            "seed": options.seed,
            "processes": compute.world_size,
            **dataclasses.asdict(hyperparameters),
        }
        run = RunFolder(options.output, checkpoint.FILE, settings, options.overwrite, compute.leads)
        torch.manual_seed(options.seed)
        segmenter = make_segmenter(architecture, pretrained and not run.resumes)
        setup = Setup(hyperparameters, sets, val, classes, options.seed, compute)
        objective = (
            Adaptation(segmenter, setup, method, targets, target_augmentation, pretrained)
            if method
            else Supervised(segmenter, setup)
        )
        repays = compute.device.type == "cuda" and not method and hyperparameters.steps >= _STEPS_THAT_REPAY_COMPILING
        compiling = repays if options.compile is None else options.compile
        if compiling:
            segmenter.backbone.compile()
            segmenter.head.compile()
        log.info(
            f"{options.model}{f' with {options.uda}' if method else ''}, "
            f"{'from ImageNet' if pretrained else 'from scratch'}: {hyperparameters.steps} steps of "
            f"{hyperparameters.batch_size * compute.world_size} crops of {hyperparameters.augmentation.crop}, "
            f"on {compute.device.type} in {str(compute.dtype).removeprefix('torch.')}."
        )
        # Where nobody asked for it, a machine that lacks a C compiler trains without compiling.
        with torch._dynamo.config.patch(suppress_errors=options.compile is None):
            run_loop(objective, run, options, compute, progress)
    return run.path / checkpoint.FILE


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
