"""The CPUs, memory and device that a job was given, and what a fit will need."""

import os
import re
from contextlib import suppress
from pathlib import Path

from joblib import cpu_count

from bids_encoding.errors import UsageError
from bids_encoding.machine import Machine
from bids_encoding.settings import Settings

GIB = 2**30
LIBRARY_BYTES = int(0.7 * GIB)
# BERT-base's transformations and embeddings, as a guide before the features exist.
TYPICAL_COLUMNS = 9216
FLOPS_PER_THREAD = 4e10


def available_threads(settings: Settings) -> int:
    """Return `--nprocs`, or what affinity, cgroups and Slurm allow."""
    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return settings.nprocs or min(cpu_count(), int(granted) if granted.isdigit() else 2**20)


def available_memory(settings: Settings) -> int:
    """Return `--mem` in bytes, or what the machine, cgroups and Slurm allow."""
    if match := re.match(r"([\d.]+)\s*([kmgt]?)", (settings.mem or "").lower()):
        return int(float(match[1]) * 1024 ** ("kmgt".index(match[2] or "m") + 1))
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_MEM_PER_NODE"]) * 2**20)
    with suppress(KeyError, ValueError):
        limits.append(
            int(os.environ["SLURM_MEM_PER_CPU"]) * int(os.environ["SLURM_CPUS_ON_NODE"]) * 2**20
        )
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return int(min(filter(None, limits)))


def find_machine(settings: Settings) -> Machine:
    """Return the job's threads and device. This imports torch."""
    import torch

    from bids_encoding.models.algebra import resolve_device

    device = resolve_device(settings.device)
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {device}: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} GPUs. Use --device cpu, or a CUDA build."
        )
    return Machine(available_threads(settings), device)


def shared_bytes(n_rows: int, settings: Settings) -> int:
    """Estimate the memory of one design: features, kernels and the candidates' operators."""
    n_train = n_rows * (1 - 1 / settings.folds)
    operators = 4 * settings.candidates * n_train**2 * 2 / 9 * 4 * (settings.estimator == "paper")
    kernels = 8 * (7 + 10 * len(settings.partition)) * n_rows**2
    features = (
        n_rows * TYPICAL_COLUMNS * 4 * (4 + 5 * settings.folds * ("heads" in settings.analyses))
    )
    return int(LIBRARY_BYTES + operators + kernels + features)


def subject_bytes(n_rows: int, n_targets: int, settings: Settings) -> int:
    """Estimate the memory that each subject adds to a fit."""
    per_value = (
        18
        + 14 * settings.folds * ("heads" in settings.analyses) / 2
        + 8 * ("layers" in settings.analyses)
    )
    return int(n_targets * (n_rows * per_value + 12 * settings.candidates + 2000))


def count_fits(settings: Settings) -> int:
    """Estimate the number of fits for each subject, with a model of 12 layers."""
    by_analysis = {"heads": 3, "layers": 16, "dependencies": 30, "controls": 6}
    extra = sum(by_analysis.get(name, 0) for name in settings.analyses)
    return (
        len(settings.feature_sets) * (1 + settings.null_shifts)
        + extra
        + 1
        + len(settings.partition)
    )


def fit_seconds(n_rows: int, n_targets: int, settings: Settings) -> float:
    """Estimate the time of all fits of one design on one thread, for all its targets."""
    n_train = n_rows * (1 - 1 / settings.folds)
    scoring = n_targets / 2 * (settings.estimator == "paper")
    per_fold = settings.candidates * n_train**2 * (2500 + scoring)
    return count_fits(settings) * settings.folds * per_fold / FLOPS_PER_THREAD


def feature_seconds(n_words: int, settings: Settings) -> float:
    """Estimate the time of one story's features on one thread, with a model of BERT-base's size."""
    passes = 1 + 1.5 * ("heads" in settings.analyses) + ("controls" in settings.analyses)
    return 0.05 * n_words * passes + 160 * ("dependencies" in settings.analyses)
