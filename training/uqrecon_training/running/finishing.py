"""Calibrate a trained method on the held-out patients, and enter it in the model's card."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from napari_uqrecon.inference.card import (
    CARD_NAME,
    Cohort,
    MethodEntry,
    ModelCard,
    NetworkEntry,
    read_card,
    weights_path,
)
from napari_uqrecon.inference.devices import fast_dtype
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.methods import all_methods
from napari_uqrecon.methods.base import Networks
from napari_uqrecon.mri.masks import CENTRE_SHARE_OF_SAMPLES
from napari_uqrecon.networks.architectures import NetworkSpec
from napari_uqrecon.trust.calibrator import Calibrator
from napari_uqrecon.trust.tissue import Tissue
from uqrecon_training.data.pool import undersample
from uqrecon_training.data.sources import Source
from uqrecon_training.data.split import Split, patient_hashes
from uqrecon_training.recipe import Recipe
from uqrecon_training.running.run_folder import RunFolder
from uqrecon_training.seeds import seeded


def is_calibrated(run: RunFolder, method: str) -> bool:
    return (run.folder / CARD_NAME).exists() and method in read_card(run.folder).methods


def calibrate_method(
    method: str, specs: Mapping[str, NetworkSpec], recipe: Recipe, split: Split, run: RunFolder, device: torch.device
) -> None:
    networks = Networks({name: run.load(name).to(device) for name in specs}, recipe.dropout_samples)
    cases = list(_cases(recipe, split.calibration))
    may_reduce = recipe.training.precision == "auto" and fast_dtype(device) is not None
    calibrator = Calibrator({method: Engine(all_methods()[method], networks, device).estimate}, len(cases), may_reduce)
    for number, (source, index, kind, acceleration) in enumerate(cases):
        # Every method is calibrated on the same slices, masks and simulations.
        rng = seeded(recipe.seed, "calibration", number)
        measurement, reference = undersample(recipe, source, index, (kind, acceleration, CENTRE_SHARE_OF_SAMPLES), rng)
        calibrator.add(source.patient, measurement, reference, Tissue.of(reference).in_slice(reference))
    entry = MethodEntry(summary=all_methods()[method].summary, networks=tuple(specs), **calibrator.result(method))
    entries = {
        name: NetworkEntry(spec=spec, sha256=hashlib.sha256(weights_path(run.folder, name).read_bytes()).hexdigest())
        for name, spec in specs.items()
    }
    with run.locked("card"):
        earlier = read_card(run.folder) if (run.folder / CARD_NAME).exists() else None
        methods = dict(sorted(((earlier.methods if earlier else {}) | {method: entry}).items()))
        ModelCard(
            backbone=recipe.backbone,
            networks=dict(sorted(((earlier.networks if earlier else {}) | entries).items())),
            methods=methods,
            dropout_samples=recipe.dropout_samples,
            trained_on=_cohort(split.fit + split.error),
            calibrated_on=_cohort(split.calibration),
            recipe=recipe.model_dump(mode="json") | {"methods": list(methods)},
        ).write(run.folder / CARD_NAME)
    print(f"{method}: calibrated on {len(cases)} slices", flush=True)


def _cases(recipe: Recipe, sources: list[Source]) -> Iterator[tuple[Source, int, str, float]]:
    """For each patient and acceleration: slices spread over the patient's scans, and the masks in turn."""
    plan = recipe.calibration
    by_patient: dict[str | None, list[tuple[Source, int]]] = defaultdict(list)
    for source in sources:
        by_patient[source.patient] += [(source, index) for index in range(source.n_slices)]
    for slices in by_patient.values():
        for acceleration in plan.accelerations:
            places = ((np.arange(plan.slices) + 0.5) / plan.slices * len(slices)).astype(int)
            for turn, place in enumerate(places):
                source, index = slices[place]
                yield source, index, plan.masks[turn % len(plan.masks)], acceleration


def _cohort(sources: list[Source]) -> Cohort:
    return Cohort(
        patients=patient_hashes(sources),
        n_files=len({source.path for source in sources}),
        is_simulated=any(source.is_simulated for source in sources),
    )
