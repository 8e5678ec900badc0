"""The benchmarks, in the order in which they are measured and shown."""

from dataforge.evaluation.benchmarks.base import Benchmark
from dataforge.evaluation.benchmarks.clean import Clean
from dataforge.evaluation.benchmarks.corruptions import Corruptions
from dataforge.evaluation.benchmarks.fgsm import FGSM
from dataforge.evaluation.benchmarks.shape_bias import ShapeBias

BENCHMARKS: tuple[type[Benchmark], ...] = (Clean, ShapeBias, Corruptions, FGSM)
