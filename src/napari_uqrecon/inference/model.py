"""A model folder, ready to predict."""

import os
from numbers import Integral
from pathlib import Path

from torch import nn

from napari_uqrecon import __version__
from napari_uqrecon.inference.card import MethodEntry, read_card, shipped_models, weights_path
from napari_uqrecon.inference.devices import choose_device, fast_dtype
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.inference.weights import load_network
from napari_uqrecon.io.errors import UqreconError, check_type, refusing_lack_of_memory
from napari_uqrecon.io.images import as_images, image_for, read_images
from napari_uqrecon.io.prediction import Prediction, Provenance
from napari_uqrecon.io.volume import Volume, open_volume
from napari_uqrecon.methods import find_method
from napari_uqrecon.methods.base import Method, Networks
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.networks import answers
from napari_uqrecon.trust import motion
from napari_uqrecon.trust.scales import DEFAULT_LEVEL, check_level, gaussian_calibration

PRECISIONS = ("auto", "float32")
UNKNOWN_COHORT = "The model was calibrated on images whose patients it may have been trained on."
NOT_CALIBRATED = "This method is not calibrated, so its own variance is shown. `uqrecon calibrate` fits it."


class Model:
    """Loads each network when a method first needs it."""

    def __init__(self, folder: Path, device: str = "auto", precision: str = "auto") -> None:
        if precision not in PRECISIONS:
            raise UqreconError(f"unknown precision {precision!r}; choose from {', '.join(PRECISIONS)}")
        self.folder, self.card = folder, read_card(folder)
        self.device, self.precision = choose_device(device), precision
        self._loaded: dict[str, nn.Module] = {}

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def may_reduce(self) -> bool:
        return self.precision == "auto" and fast_dtype(self.device) is not None

    @property
    def methods(self) -> list[str]:
        return self.card.method_names

    @property
    def leakage_warnings(self) -> list[str]:
        text = f"{self.name}: was trained under another key, so other scans of its patients are not recognised"
        return [] if self.card.trained_on.knows_ids else [text]

    def can_run(self, method: str) -> bool:
        return method in self.card.methods or self._method(method).borrows in (None, *self.card.methods)

    def entry(self, method: str) -> MethodEntry:
        """A plugin's method has none of its own until `calibrate` has fitted one."""
        check_type(method, "method", str, "a method's name")
        if method in self.card.methods:
            return self.card.methods[method]
        if method not in self.methods:
            others = [name for name, folder in shipped_models().items() if method in read_card(folder).methods]
            hint = f"; the model {others[0]!r} has it" if others else ""
            raise UqreconError(f"{self.name}: has no method {method!r}, only {', '.join(self.methods)}{hint}")
        added = self._method(method)
        if (lender := self.card.methods.get(added.borrows or self.card.default_method)) is None:
            raise UqreconError(f"{self.name}: lacks {added.borrows!r}, whose networks the plugin {method!r} needs")
        own = [name for name in lender.networks if added.borrows and name not in (answers.NETWORK, motion.NETWORK)]
        return MethodEntry(
            summary=added.summary,
            networks=tuple(own),
            calibration=gaussian_calibration(),
            fit_ranges=lender.fit_ranges,
            reduced_precision=False,
        )

    def engine(self, method: str, seed: int = 0) -> Engine:
        entry = self.entry(method)
        check_type(seed, "seed", Integral, "a whole number")
        if not 0 <= seed < 2**63:
            raise UqreconError(f"the seed must be from 0 to 2^63 - 1, not {seed}")
        found, by_name = self._method(method), {name: self._network(name) for name in entry.networks}
        return Engine(found, Networks(by_name, self.card.dropout_samples, int(seed)), self.device, self)

    def start(
        self,
        volume: Volume,
        method: str | None = None,
        acceleration: float | None = None,
        mask: object = None,
        seed: int = 0,
        level: float = DEFAULT_LEVEL,
        image: object = None,
    ) -> Predictor:
        """Computes slices on request. The arguments are those of `predict`."""
        check_level(level)
        method = method or self.card.default_method
        engine, sampling = self.engine(method, seed), sampling_for(volume, acceleration, mask)
        entry = self.entry(method)
        least_side = max([1, *(self.card.networks[name].spec.architecture.least_side for name in entry.networks)])
        if min(volume.image_shape) < least_side:
            raise UqreconError(f"{volume.path}: {self.name} needs images of at least {least_side} pixels a side")
        dtype = fast_dtype(self.device) if self.may_reduce and entry.reduced_precision else None
        provenance = Provenance(
            method=method,
            model=self.name,
            model_hash=self.card.hash,
            backbone=self.card.backbone.name,
            source=volume.name,
            source_fingerprint="",
            source_id=volume.content_id,
            version=__version__,
            source_is_simulated=volume.is_simulated,
            seed=seed,
            mask_kind=sampling.kind,
            nominal_acceleration=sampling.nominal_acceleration or sampling.true_acceleration,
            true_acceleration=sampling.true_acceleration,
            interval_level=level,
            precision=str(dtype or "float32").removeprefix("torch."),
            spacing_mm=volume.spacing_mm,
            affine=volume.affine,
            notes=volume.notes,
            warnings=volume.warnings
            + (UNKNOWN_COHORT,) * self.card.calibrated_on.may_be_anyone
            + (NOT_CALIBRATED,) * (method not in self.card.methods),
        )
        predictor = Predictor(volume, sampling, self.card, entry, engine, provenance)
        if isinstance(image, str | os.PathLike):
            path = image_for(volume.path, Path(image), is_only_scan=True)
            predictor.check(read_images(path), path)
        elif image is not None:
            predictor.check(as_images(image, "image"), Path("an array"))
        return predictor

    def predict(
        self,
        volume: Volume | str | os.PathLike[str],
        method: str | None = None,
        acceleration: float | None = None,
        mask: object = None,
        seed: int = 0,
        level: float = DEFAULT_LEVEL,
        image: object = None,
    ) -> Prediction:
        """Reconstruct a volume, with calibrated uncertainty.

        `acceleration` and `mask` undersample a fully sampled scan; any other is used as acquired. `mask` is a
        name or an array. `image` is a reconstruction made elsewhere, as a path or an array, to give the maps of.
        `seed` fixes dropout samples, and `level` is the share of tissue that the interval should cover.
        """
        volume = volume if isinstance(volume, Volume) else open_volume(volume)
        with refusing_lack_of_memory(volume.path):
            return self.start(volume, method, acceleration, mask, seed, level, image).collect()

    def _method(self, name: str) -> Method:
        if (found := find_method(name)) is None:
            raise UqreconError(f"{self.name}: the method {name!r} needs its plugin, or a newer napari-uqrecon")
        return found

    def _network(self, name: str) -> nn.Module:
        if name not in self._loaded:
            entry = self.card.networks[name]
            network = load_network(entry.spec, weights_path(self.folder, name), entry.sha256)
            self._loaded[name] = network.to(self.device)
        return self._loaded[name]
