"""What a kind must learn from the whole dataset before any shard is made."""

import contextlib
import dataclasses
import functools
from typing import Any

from dataforge.core.errors import SampleError
from dataforge.core.hashing import digest
from dataforge.core.sample import NO_IMAGE, Sample
from dataforge.datasets.source import Record
from dataforge.engine.plan import Plan
from dataforge.kinds import lifecycle
from dataforge.system.locations import STATE_FOLDER
from dataforge.system.machine import usable_cores
from dataforge.system.progress import Progress
from dataforge.system.threads import map_ahead


def survey(plan: Plan, progress: Progress, *, cached: bool = True) -> Plan:
    """`plan` with the kind's final settings and each sample's `planned`.

    Findings are cached per shard beside the output, where resumes and other parts find them.
    """
    job = plan.job
    findings = functools.partial(_findings, plan, progress, cached)
    kind, planned = lifecycle.planned(job.kind, job.dataset, job.options.seed, findings)
    return dataclasses.replace(plan, job=dataclasses.replace(job, kind=kind), planned=planned)


def _findings(plan: Plan, progress: Progress, cached: bool) -> dict[str, Any]:
    job = plan.job
    if job.kind.surveys == "keys":
        return {record.key: job.kind.survey(Sample(record.key, NO_IMAGE)) for shard in plan.shards for record in shard}
    findings: dict[str, Any] = {}
    progress.begin(job.samples, str(job.kind.surveys))
    threads = job.codec_threads(usable_cores())
    for found in map_ahead(functools.partial(_survey_shard, plan, cached), plan.shards, threads):
        findings |= found
        progress.update(len(findings), f"{plan.name}: surveying")
    progress.end()
    return findings


def _survey_shard(plan: Plan, cached: bool, records: list[Record]) -> dict[str, Any]:
    """A sample that cannot be read has the finding None. It fails by name when its shard is made."""
    job = plan.job
    store = next(iter(job.outputs.values())).store
    stamps = [(record.key, job.reader.stamp(record)) for record in records]
    seen_as = (
        job.dataset.layout,
        job.dataset.classes,
        job.reader.meaning,
        job.options.white_level,
        job.options.resize,
        job.options.crop,
    )
    name = f"{STATE_FOLDER}/survey/{digest(job.kind.name, job.kind.identity(), seen_as, stamps)[:32]}.json"
    if cached and (stored := store.read_sealed(name)) and "seal" in stored:
        return stored["findings"]
    found = dict.fromkeys(record.key for record in records)
    for record in records:
        with contextlib.suppress(SampleError):
            found[record.key] = job.kind.survey(job.read(record, with_image=job.kind.surveys == "images"))
    if cached and None not in found.values():
        store.write_sealed(name, {"findings": found})
    return found
