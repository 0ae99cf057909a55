"""Calibrate trained methods on the held-out patients, and enter them in the model's card."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import product

import numpy as np
import torch

from napari_uqrecon import __version__
from napari_uqrecon.cli.common import warn
from napari_uqrecon.inference.card import CARD_NAME, MethodEntry, ModelCard, NetworkEntry, read_card, weights_path
from napari_uqrecon.inference.devices import fast_dtype
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.io.identity import people_of
from napari_uqrecon.methods import all_methods
from napari_uqrecon.methods.base import Networks
from napari_uqrecon.networks.architectures import NetworkSpec
from napari_uqrecon.trust.calibrator import Calibrator
from napari_uqrecon.trust.cohort import Cohort
from napari_uqrecon.trust.tissue import Tissue, survey
from uqrecon_training.data.sources import Source
from uqrecon_training.data.split import Split
from uqrecon_training.data.undersampling import Protocol, undersample
from uqrecon_training.recipe import Recipe
from uqrecon_training.running.run_folder import RunFolder
from uqrecon_training.seeds import seeded


def is_calibrated(run: RunFolder, method: str, networks: Iterable[str]) -> bool:
    entry = read_card(run.folder).methods.get(method) if (run.folder / CARD_NAME).exists() else None
    return entry is not None and set(networks) <= set(entry.networks)


def calibrate_methods(
    methods: Mapping[str, Mapping[str, NetworkSpec]], recipe: Recipe, split: Split, run: RunFolder, device: torch.device
) -> None:
    """Each comes with its networks. They share the slices, and the members that they have in common."""
    specs = {name: spec for own in methods.values() for name, spec in own.items()}
    loaded, cases = {name: run.load(name).to(device) for name in specs}, list(_cases(recipe, split.calibration))
    networks = {
        method: Networks({name: loaded[name] for name in own}, recipe.dropout_samples)
        for method, own in methods.items()
    }
    estimators = {method: Engine(all_methods()[method], own, device).estimate for method, own in networks.items()}
    calibrator = Calibrator(estimators, len(cases), recipe.training.precision == "auto" and bool(fast_dtype(device)))
    for number, (person, source, index, protocol) in enumerate(cases):
        # Every method is calibrated on the same slices, masks and simulations.
        rng = seeded(recipe.seed, "calibration", number)
        measurement, reference, trial = undersample(recipe, source, index, protocol, rng)
        # A simulated slice is a whole scan, since each has a scanner of its own.
        tissue = survey(source.volume)[0] if source.volume else Tissue.of(reference[None], measurement.n_coils)
        calibrator.add(source.path, person, measurement, reference, tissue, trial)
    fitted = {
        method: MethodEntry(summary=all_methods()[method].summary, networks=tuple(own), **calibrator.result(method))
        for method, own in methods.items()
    }
    for source, method in product(filter(lambda source: source.volume, split.calibration), methods):
        for warning in fitted[method].fit_ranges.warnings(calibrator.readings(method, source.path)):
            warn(f"{source.path}: {warning} ({method})")
    entries = {
        name: NetworkEntry(spec=spec, sha256=hashlib.sha256(weights_path(run.folder, name).read_bytes()).hexdigest())
        for name, spec in specs.items()
    }
    with run.locked("card"):
        earlier = read_card(run.folder) if (run.folder / CARD_NAME).exists() else None
        every = dict(sorted(((earlier.methods if earlier else {}) | fitted).items()))
        ModelCard(
            backbone=recipe.backbone,
            networks=dict(sorted(((earlier.networks if earlier else {}) | entries).items())),
            methods=every,
            dropout_samples=recipe.dropout_samples,
            trained_on=Cohort.of(list(dict.fromkeys(split.fit + split.error))).with_those_of(
                run.origin_card.trained_on if run.origin_card else None
            ),
            calibrated_on=Cohort.of(split.calibration),
            recipe=recipe.model_dump(mode="json") | {"methods": list(every)},
            version=__version__,
        ).write(run.folder / CARD_NAME)
    for method in methods:
        print(f"{method}: calibrated on {len(cases)} slices", flush=True)


def _cases(recipe: Recipe, sources: list[Source]) -> Iterator[tuple[Hashable, Source, int, Protocol]]:
    """For each patient and acceleration: slices with tissue, spread over the patient's scans, and the masks in turn.

    Where the recipe weighs parts of the body, each part counts as one patient.
    """
    plan = recipe.calibration
    by_person: dict[Hashable, list[tuple[Source, int]]] = defaultdict(list)
    for source, person in zip(sources, people_of([source.ids for source in sources]), strict=True):
        for index in survey(source.volume)[1] if source.volume else range(source.n_slices):
            by_person[person if recipe.data.parts is None else source.part].append((source, index))
    for (group, slices), acceleration in product(by_person.items(), plan.accelerations):
        for turn, place in enumerate(((np.arange(plan.slices) + 0.5) / plan.slices * len(slices)).astype(int)):
            (source, index), mask = slices[place], plan.masks[turn % len(plan.masks)]
            yield group, source, index, Protocol(mask, acceleration, plan.partial_fourier)
