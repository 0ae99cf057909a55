"""Copy a model folder, calibrated on a site's own fully sampled scans."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from napari_uqrecon import __version__
from napari_uqrecon.inference.card import CARD_NAME, RELEASED_HASHES, read_card, weights_path
from napari_uqrecon.inference.model import Model
from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.identity import key_name, people_of
from napari_uqrecon.io.images import image_for
from napari_uqrecon.io.output import Output
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from napari_uqrecon.trust.calibrator import Calibrator
from napari_uqrecon.trust.cohort import Cohort
from napari_uqrecon.trust.outside_image import fit_image_scales, image_sample
from napari_uqrecon.trust.scales import ImageScales
from napari_uqrecon.trust.tissue import spread, survey
from napari_uqrecon.trust.trials import Trial

DEFAULT_ACCELERATIONS = (4.0, 8.0)
RELEASED_NETWORK = "6cec6c164b253f16"  # the motion network in every copy of 0.1.0's adaptive-cs
SLICES_A_VOLUME = 4


class CalibratedCopy:
    """It holds only the methods that are calibrated."""

    def __init__(
        self,
        model: Model,
        folder: Path,
        methods: Sequence[str] = (),
        overwrite: bool = False,
        images: Path | None = None,
    ) -> None:
        """`images` are another reconstructor's, of the same scans under the same mask, for checking its others."""
        if folder.resolve() == model.folder.resolve() or (folder / "training" / "run.json").exists():
            raise UqreconError(f"{folder}: holds the model itself or a training run; name a new folder for the copy")
        self._model, self._methods = model, list(dict.fromkeys(methods or filter(model.can_run, model.methods)))
        self._images = images
        self._networks = [name for method in self._methods for name in model.engine(method).networks.by_name]
        earlier = _earlier_copy(folder, model)
        names = dict.fromkeys([CARD_NAME, *earlier, *(weights_path(folder, name).name for name in self._networks)])
        self._output = Output(folder, list(names), "a calibrated copy", lambda path: path.name in earlier, overwrite)
        key_name()  # so that a key that cannot be kept is refused before the work
        self._volumes: list[Volume] = []
        self.warnings = model.leakage_warnings

    def add(self, volume: Volume) -> None:
        model = self._model
        if volume.sampling is not None:
            raise UqreconError(f"{volume.path}: is already undersampled, and calibration needs fully sampled scans")
        if model.card.trained_on.holds(volume):
            raise UqreconError(f"{volume.path}: {model.name} was trained on this patient, whose errors are too small")
        model.start(volume, self._methods[0])
        if self._images and self._images.is_dir():
            image_for(volume.path, self._images, is_only_scan=not self._volumes)
        if not survey(volume)[1]:
            raise UqreconError(f"{volume.path}: holds no tissue that stands out from its noise")
        self._volumes.append(volume)

    def write(self, accelerations: Sequence[float] = (), mask: object = None, seed: int = 0) -> Iterator[Volume]:
        """Yields each volume when it is done, and writes the copy at the end."""
        model, backbone, accelerations = (
            self._model,
            self._model.card.backbone,
            accelerations or DEFAULT_ACCELERATIONS[: 1 if self._images else None],
        )
        if self._images and len(accelerations) > 1:
            raise UqreconError("give the one acceleration that the images were made at")
        chosen = {volume: spread(survey(volume)[1], SLICES_A_VOLUME) for volume in self._volumes}
        n_slices = sum(map(len, chosen.values())) * len(accelerations)
        engines = {name: model.engine(name, seed) for name in self._methods}
        keeps_kspace = any(engine.method.reads_kspace for engine in engines.values())
        calibrator, rng = (
            Calibrator({name: one.estimate for name, one in engines.items()}, n_slices, model.may_reduce),
            np.random.default_rng(seed),
        )
        for (volume, indices), person in zip(chosen.items(), people_of([v.ids for v in chosen]), strict=True):
            for index in indices:
                kspaces = backbone.read_around(volume.read_kspace, index, volume.n_slices)
                reference = fully_sampled_image(kspaces[backbone.reach], volume.image_shape)
                for sampling in (sampling_for(volume, acceleration, mask) for acceleration in accelerations):
                    measurement = backbone.measure([kspaces], sampling, volume.image_shape, keeps_kspace)
                    trial = partial(Trial.of, backbone, kspaces, measurement, volume.acquired, rng)
                    calibrator.add(volume.path, person, measurement, reference, survey(volume)[0], trial)
            yield volume
        self._finish(calibrator, self._checked(calibrator), partial(self._image_scales, accelerations[0], mask, seed))

    def _image_scales(
        self, acceleration: float, mask: object, seed: int, copy: Model, method: str, volumes: Sequence[Volume]
    ) -> ImageScales:
        assert self._images is not None
        samples = []
        for volume, person in zip(volumes, people_of([volume.ids for volume in volumes]), strict=True):
            path = image_for(volume.path, self._images, is_only_scan=len(self._volumes) == 1)
            predictor, (tissue, indices) = (
                copy.start(volume, method, acceleration, mask, seed, image=path),
                survey(volume),
            )
            assert predictor.image is not None
            for index in spread(indices, SLICES_A_VOLUME):
                maps = predictor.maps_of(predictor.measure([index]))
                reference = fully_sampled_image(volume.read_kspace(index), volume.image_shape)
                theirs = predictor.image.over(index, maps["reconstruction"], maps["zero_filled"])
                samples.append((person, image_sample(maps, theirs, reference, tissue.in_slice(reference), index)))
        return fit_image_scales(samples)

    def _checked(self, calibrator: Calibrator) -> list[Volume]:
        """The volumes to calibrate on. What the model's own fit check finds in each is passed on."""
        earlier = {name: self._model.entry(name).fit_ranges for name in self._methods}
        found = {
            volume: [
                text
                for name, ranges in earlier.items()
                for text in ranges.warnings(calibrator.readings(name, volume.path))
            ]
            for volume in self._volumes
        }
        moved = calibrator.leave_out_moved(earlier)
        for volume, texts in found.items():
            outcome = (
                "It is left out." if volume.path in moved else "It is calibrated on, but for slices that are widened."
            )
            if texts := [*volume.warnings, *dict.fromkeys(texts)]:
                self.warnings.append(f"{volume.path}: {' '.join(texts)} {outcome}")
        if not (kept := [volume for volume in self._volumes if volume.path not in moved]):
            raise UqreconError(
                f"{min(moved)}: shows ghosts like those of motion, and no still scan is left to calibrate on"
            )
        return kept

    def _finish(
        self, calibrator: Calibrator, volumes: Sequence[Volume], fit_images: Callable[..., ImageScales]
    ) -> None:
        model, card = self._model, self._model.card
        changes = {
            "methods": {
                name: model.entry(name).model_copy(update=calibrator.result(name) | {"images": ImageScales()})
                for name in self._methods
            },
            "networks": {name: card.networks[name] for name in self._networks},
            "trained_on": card.trained_on.with_pseudonyms(),
            "calibrated_on": Cohort.of(volumes),
            "copy_of": model.name,
            "version": __version__,
        }
        with self._output.writing() as draft:
            for name in self._networks:
                write_bytes(weights_path(draft, name), weights_path(model.folder, name).read_bytes())
            (card := card.model_copy(update=changes)).write(draft / CARD_NAME)
            if self._images:  # against the maps as they have just been calibrated
                copy = Model(draft, str(model.device), model.precision)
                methods = {
                    name: entry.model_copy(update={"images": fit_images(copy, name, volumes)})
                    for name, entry in card.methods.items()
                }
                card.model_copy(update={"methods": methods}).write(draft / CARD_NAME)


def _earlier_copy(folder: Path, model: Model) -> list[str]:
    """Its files, if `folder` holds one. In format version 1 a copy does not say so, and is known by its weights."""
    with suppress(UqreconError):
        card, source = read_card(folder), model.card
        has_its_weights = all(source.networks.get(name) == entry for name, entry in card.networks.items())
        has_released_weights = any(entry.sha256.startswith(RELEASED_NETWORK) for entry in card.networks.values())
        is_recalibrated = card.calibrated_on != source.calibrated_on and card.hash not in RELEASED_HASHES
        if card.copy_of or (card.format_version == 1 and (has_its_weights or has_released_weights) and is_recalibrated):
            return [CARD_NAME, *(weights_path(folder, name).name for name in card.networks)]
    return []
