"""Go on training a model on a site's own scans, and say whether that helped."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_uqrecon.analysis.scoring import Scorer, Truth
from napari_uqrecon.inference.card import ModelCard
from napari_uqrecon.inference.model import Model
from napari_uqrecon.inference.predictor import fill
from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.identity import people_of
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.io.words import counted
from napari_uqrecon.mri.reference import read_reference
from napari_uqrecon.networks import answers
from napari_uqrecon.trust import motion
from napari_uqrecon.trust.tissue import spread, survey
from uqrecon_training.recipe import Recipe, overridden
from uqrecon_training.running.study import Study

REPORT = "fine-tuning.txt"
INHERITED = (
    "backbone",
    "error_network",
    "answers_network",
    "motion_network",
    "variance_network",
    "members",
    "dropout_samples",
)
INHERITED_TRAINING = (
    "optimiser",
    "learning_rate",
    "error_learning_rate",
    "weight_decay",
    "loss",
    "own_error",
    "precision",
    "weights",
)
MEASURES = {"psnr": "PSNR", "ssim": "SSIM", "map_nmse": "map NMSE", "tissue_coverage": "coverage"}
SLICES_A_SCAN = 8
LEAST_GAIN = 0.1  # dB


def recipe_from(card: ModelCard, recipe: Recipe, overrides: Sequence[str]) -> Recipe:
    """With the model's own networks and optimiser, and its default method. `overrides` still win."""
    theirs, values = Recipe.checked(card.recipe, "the model's recipe"), recipe.model_dump()
    values |= theirs.model_dump(include=set(INHERITED)) | {"methods": [card.default_method]}
    values["training"] |= theirs.training.model_dump(include=set(INHERITED_TRAINING))
    for name in (motion.NETWORK, answers.NETWORK):
        values["training"]["budgets"][name] = values["training"]["budgets"][name] if name in card.networks else None
    if card.backbone.reads_kspace or card.backbone.name == "custom":  # it may need whole slices
        values["data"] |= dict.fromkeys(("rows", "error_rows", "pooled_rows"))
    return Recipe.checked(overridden(values, overrides), "the recipe")


def check_data(study: Study) -> None:
    if not all(source.volume for source in study.sources):
        raise UqreconError("fine-tuning needs fully sampled scans; `uqrecon-train simulate` makes some from images")
    if not study.split.test:
        raise UqreconError("fine-tuning needs patients to judge it on; leave data.test_share above 0")


def report(study: Study, origin: Path) -> str:
    """Before and after, on patients that were neither trained nor calibrated on. It is kept in the model's folder."""
    device, volumes = str(study.hardware.device), [source.volume for source in study.split.test if source.volume]
    before, after = Model(origin, device), Model(study.run.folder, device)
    method, plan = after.card.default_method, study.recipe.calibration
    n_people = len(set(people_of([volume.ids for volume in volumes])))
    lines = [
        f"{method}, on {counted(n_people, 'patient')} held out from training and calibration:",
        " " * 12 + "".join(f"{title:>10}" for title in MEASURES.values()),
    ]
    gains = []
    for acceleration in dict.fromkeys(plan.accelerations):
        means = [
            np.mean([_scores(model, method, volume, acceleration) for volume in volumes], axis=0)
            for model in (before, after)
        ]
        lines += [
            f"{f'{acceleration:g}x {when}':<12}" + "".join(f"{value:>10.3f}" for value in mean)
            for when, mean in zip(("before", "after"), means, strict=True)
        ]
        gains.append(means[1][0] - means[0][0])
    gain = float(np.mean(gains))
    verdict = f"It gains {gain:.2f} dB over {before.name}."
    if not gain >= LEAST_GAIN:
        verdict = f"It is no better than {before.name} ({gain:+.2f} dB). Keep that model, and use `uqrecon calibrate`."
    write_text(study.run.folder / REPORT, (text := "\n".join([*lines, verdict])) + "\n")
    return text


def _scores(model: Model, method: str, volume: Volume, acceleration: float) -> list[float]:
    reference: Any = read_reference(volume)
    predictor = model.start(volume, method if method in model.methods else None, acceleration)
    fill(
        {predictor: (scorer := Scorer(Truth(reference, volume.n_coils), False))},
        spread(survey(volume)[1], SLICES_A_SCAN) or [0],
    )
    return [scorer.metrics()[name] for name in MEASURES]
