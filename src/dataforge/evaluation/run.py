"""Scores each model on each set, and writes the report."""

import dataclasses
import json
from typing import Any

import torch

from dataforge.core.errors import UsageError, unknown
from dataforge.datasets.profiles.profile import PublishedCDSB
from dataforge.datasets.profiles.registry import profile_of
from dataforge.evaluation import passes
from dataforge.evaluation.options import EvalOptions
from dataforge.evaluation.predictors import Predictor, check_classes, load_predictor
from dataforge.evaluation.report.folder import ReportFolder
from dataforge.evaluation.report.page import Examples, render_page
from dataforge.evaluation.saved import SavedPredictions
from dataforge.evaluation.scoring import Exam, dg_means
from dataforge.evaluation.twins import Corrupted, open_twin
from dataforge.imaging.geometry import size_of
from dataforge.models.inference import Inference
from dataforge.shards.reader import ShardSet, open_labelled
from dataforge.system.compute import Compute, computing, is_leader
from dataforge.system.progress import Progress


def run_evaluation(options: EvalOptions, quiet: bool) -> dict[str, Any]:
    """Returns what `report.json` holds."""
    with (
        Progress(quiet or not is_leader()) as progress,
        computing(options.device, options.precision) as compute,
    ):
        notes: list[str] = []
        exams = _exams(options, compute, notes)
        predictors = [_predictor(name, options, exams) for name in dict.fromkeys(options.model)]
        saved = [(name, exam, SavedPredictions(name, exam.data)) for name in options.predictions for exam in exams]
        folder = ReportFolder(options) if compute.leads else None
        total = sum(exam.images for exam in exams) * (len(predictors) + len(options.predictions))
        progress.begin(total, "images")
        results, done = [], 0
        examples = {exam.name: Examples(exam.data) for exam in exams}

        def tick(images: int) -> None:
            nonlocal done
            progress.update(done := min(total, done + images))

        for predictor in predictors:
            predictor.network.to(compute.device, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
            for exam in exams:
                results.append(exam.result(predictor, compute, tick))
                for index, sample in enumerate(examples[exam.name].samples):
                    (ids,) = passes.predicted_labels(predictor, [passes.as_tensors(sample)[0]], exam.data, compute)
                    examples[exam.name].add(index, predictor.name, ids.byte().cpu().numpy())
            predictor.network.cpu()
        for name, exam, files in saved:
            confusion = passes.saved_confusion(files, exam.data, compute, tick)
            results.append(exam.basic_result(name, confusion, _ignored(options, exam.data)))
            for index, sample in enumerate(examples[exam.name].samples):
                examples[exam.name].add(index, name, files.read(index, size_of(sample.image)))

        for result in results:
            if left_out := result["unscored_classes"]:
                count = len(result["iou"]) - len(left_out)
                notes.append(f"{result['model']} is scored on {count} classes, without {', '.join(left_out)}.")
        report = {"results": results, "dg_mean": dg_means(results), "notes": list(dict.fromkeys(notes))}
        report = json.loads(json.dumps(report), parse_constant=lambda name: None)  # JSON has no NaN
        if folder:
            folder.write(report, render_page(report, examples))
    return report


def _exams(options: EvalOptions, compute: Compute, notes: list[str]) -> list[Exam]:
    exams = [Exam(name, open_labelled(name, "`data`"), options.fgsm) for name in dict.fromkeys(options.data)]
    sets = [exam.data for exam in exams]
    if options.shape and options.texture:
        shape, data = open_twin(options.shape, "`shape`", "eed", sets)
        exam = exams[sets.index(data)]
        exam.cues = shape, open_twin(options.texture, "`texture`", "shuffle", [data])[0]
        if options.shape_norm and options.texture_norm:
            exam.norms = options.shape_norm, options.texture_norm
        elif published := profile_of(data.manifest.layout).cdsb:
            _check_cues(exam.cues, published)
            exam.norms = published.shape_norm, published.texture_norm
        else:
            notes.append(f"CDSB has no published constants for {exam.name}. Give `shape_norm` and `texture_norm`.")
    if options.corrupted:
        corrupted = Corrupted.from_shards(options.corrupted, sets)
        exams[sets.index(corrupted.data)].corrupted = corrupted
        if not corrupted.is_standard:
            notes.append(f"Robustness is over the {len(corrupted.pairs)} sets in `corrupted`, not the paper's 44.")
    for exam in exams:
        _ignored(options, exam.data)
        if options.corruptions and not exam.corrupted:
            exam.corrupted = Corrupted.in_memory(exam.data, options.seed, compute)
    return exams


def _check_cues(cues: tuple[ShardSet, ShardSet], published: PublishedCDSB) -> None:
    for twin, name, wanted in zip(cues, ("steps", "n"), (published.eed_steps, published.cells)):
        if (found := twin.manifest.kinds[-1][name]) != wanted:
            raise UsageError(
                f"{twin.store} was made with `{name}` {found}, and CDSB's published constants hold for {wanted}. "
                "Make it with that, or give constants of your own with `shape_norm` and `texture_norm`."
            )


def _predictor(name: str, options: EvalOptions, exams: list[Exam]) -> Predictor:
    predictor = load_predictor(name)
    for exam in exams:
        if predictor.classes:
            check_classes(name, predictor.classes, exam.data, strict=predictor.strict)
    inference = Inference() if options.whole else predictor.inference
    if options.window:
        windows = Inference.in_windows(options.window, inference.box)
        inference = dataclasses.replace(windows, stride=options.stride or windows.stride)
    unscored = predictor.unscored | _ignored(options, exams[0].data)
    return dataclasses.replace(predictor, inference=inference, unscored=unscored)


def _ignored(options: EvalOptions, data: ShardSet) -> frozenset[int]:
    names = data.manifest.class_names
    for name in options.ignore_class:
        if name not in names:
            raise unknown("`ignore_class`", name, names)
    return frozenset(map(names.index, options.ignore_class))
