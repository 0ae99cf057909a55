"""An unrolled network after Adaptive-CS-Net (Pezzotti et al. 2020).

Each block corrects a stack of slices, seeing the soft data consistency, phase and background maps.
With `solver_steps`, it also says how far each pixel may be trusted, and conjugate gradients then
bring the image back to the data under that weighting.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_uqrecon.io.arrays import centre_crop
from napari_uqrecon.mri.compression import mixed
from napari_uqrecon.mri.encoding import Encoding
from napari_uqrecon.mri.lines import power_of
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.evidence import (
    aliasing_exposure,
    echo_displacement,
    half_images,
    sampling_density,
    thinly_sampled_content,
)
from napari_uqrecon.networks.layers import as_features, as_pixels
from napari_uqrecon.networks.reconstruction import PhysicsNetwork, Reconstruction
from napari_uqrecon.networks.thresholded_unet import ThresholdedUnet

N_STATE_MAPS = 13  # for each slice
N_FINAL_MAPS = 16
N_PASSED_FEATURES = 8
SECOND_SET_RANGE = (0.5, 0.9)  # eigenvalues over which the second set of maps fades in
DENSE_REACH = 4  # lines


class Design(NamedTuple):
    """As its architecture describes them."""

    blocks: int
    channels: int
    pools: int
    patch: int
    slices: int
    solver_steps: int
    n_weight_sets: int
    whitens: bool
    follows_phase: bool
    shows_echoes: bool
    most_noise: float | None


@dataclass(frozen=True)
class _Course:
    """How the blocks arrived at their images. Each tensor is (item, slice, set, row, column)."""

    images: list[Tensor]  # at the start, and after each block
    last_step: Tensor  # by which the data moved the last block's images
    log_trust: Tensor
    memory: Tensor | None  # (item, feature, row, column)


class AdaptiveCsNet(PhysicsNetwork):
    def __init__(self, design: Design, n_heads: int, dropout: float, reconstructs: bool) -> None:
        super().__init__()
        self.design, self.reconstructs = design, reconstructs
        block = partial(ThresholdedUnet, channels=design.channels, patch=design.patch, dropout=dropout)
        n_facts, n_outputs = 2 + 2 * design.follows_phase, design.slices * 2 * (3 + design.follows_phase)
        self.blocks = nn.ModuleList(
            block(design.slices * N_STATE_MAPS + n_facts + 1, n_outputs, pools=design.pools, is_last=False)
            for _ in range(design.n_weight_sets)
        )
        self.log_weights = nn.Parameter(torch.full((design.blocks,), -3.0))
        self.final = block(N_FINAL_MAPS + n_facts, n_heads + 1, pools=1, is_last=True)
        self.to(memory_format=torch.channels_last)

    def forward(self, measurement: Measurement) -> Reconstruction:
        """In training, the guess at its own log error is the only clue that it gives."""
        encoding, eigenvalues = measurement.encoding, measurement.eigenvalues
        # Blocks can feed on strong noise until they diverge. Dimmed, it is like the air of an ordinary scan.
        scale = (measurement.white_noise / (self.design.most_noise or math.inf)).clamp(min=1)
        coil_images, noise = measurement.coil_images / scale[..., None], measurement.noise / scale
        sampled_share = encoding.mask.mean((2, 3, 4), keepdim=True)[:, 0]
        facts = [(measurement.white_noise / scale + 1e-3).log() / 2 + 1, sampled_share.log() + 1.3]
        if self.design.follows_phase:
            facts += [4 * measurement.partial_share, torch.full_like(noise, not encoding.rows_are_independent)]
        course = self._unrolled(encoding, coil_images, eigenvalues, facts)

        # The measured lines go back in as they are, with whatever the maps could not explain.
        middle = coil_images.shape[1] // 2
        coils = encoding.expand(course.images[-1])
        unexplained = (coil_images - encoding.zero_filled(coils))[:, middle]
        dropped_power = measurement.dropped_power[:, middle, None] / scale.square()
        coils = coils[:, middle] + unexplained
        if self.design.whitens:
            coils = mixed(measurement.restoring[:, middle], coils)
        magnitude = (power_of(coils)[:, None] + dropped_power + 1e-6).sqrt()
        noisy = (magnitude.square() + noise.square()).sqrt() - magnitude
        first = course.images[-1][:, middle, :1]
        evidence = _evidence(course, encoding, eigenvalues, magnitude, unexplained) | {"imaginary": 3 * first.imag}

        maps = [magnitude, first.real, 5 * noisy, *facts, *evidence.values()]
        output, memory = self.final(as_features(maps), course.memory)
        image, *second_head, own_error = output.split(1, dim=1)
        if self.reconstructs:
            image = (image + magnitude) * scale - measurement.mean * measurement.gain
        features = {"own_error": 4 * (own_error / 4).tanh() + scale.log()}
        if not self.training:
            evidence["half_images"] = 5 * half_images(first)
            if self.design.follows_phase:
                evidence["partial_share"] = facts[2].expand_as(magnitude)
            if self.design.shows_echoes:
                seen = (encoding.maps[:, middle, 0], coils)
                evidence["echoes"] = 2 * torch.cat([echo_displacement(one, encoding.mask[:, 0, 0]) for one in seen], 1)
            passed = memory[:, : N_PASSED_FEATURES * self.design.patch**2]
            features = {"memory": as_pixels(passed, self.design.patch, magnitude.shape[2:])} | features
        whole = Reconstruction(
            image, next(iter(second_head), None), first * scale, {} if self.training else evidence, features
        )
        return whole.map(lambda maps: centre_crop(maps, measurement.image.shape[2:]))

    def _unrolled(self, encoding: Encoding, coil_images: Tensor, eigenvalues: Tensor, facts: list[Tensor]) -> _Course:
        low, high = SECOND_SET_RANGE
        presence = torch.cat([torch.ones_like(eigenvalues[:, :, :1]), (eigenvalues[:, :, 1:] - low) / (high - low)], 2)
        presence = presence.clamp(0, 1)
        absence = 0.3 * (1 / (presence + 1e-3) - 1 / (1 + 1e-3))
        # Densely sampled lines count for less, which evens out the problem that the solver is set.
        crowding = (DENSE_REACH * sampling_density(encoding.mask, DENSE_REACH)).clamp(min=1)
        encoding = replace(encoding, mask=encoding.mask * crowding.rsqrt())
        images = encoding.combine(coil_images)
        low_pass = images[:, :, 0].abs() + 0.1
        for window, padding in ((7, 1), (3, 0)), ((1, 7), (0, 3)):
            low_pass = functional.avg_pool2d(low_pass, window, 1, padding, count_include_pad=False)
        images = images * presence
        measured = encoding.adjoint(coil_images)
        gradient = measured - encoding.normal(images)
        step, memory, history = torch.zeros_like(images), None, [images]

        for index, log_weight in enumerate(self.log_weights):
            block = self.blocks[index * len(self.blocks) // len(self.log_weights)]
            progress = torch.full_like(facts[0], 2 * index / len(self.log_weights) - 1)
            state = _state_maps(images, gradient, step, low_pass, eigenvalues)
            output, memory = block(as_features([*state, *facts, progress]), memory)
            by_set = output.unflatten(1, (-1, images.shape[1], 2))[:, :, :, : images.shape[2]]
            real, imaginary, *trusts = by_set.unbind(1)
            start = images + torch.complex(real * presence, imaginary * presence)
            log_trusts = [log_weight + 6 * trust.tanh() for trust in trusts]
            gradient = measured - encoding.normal(start)
            if self.design.solver_steps:
                weights = [log_trust.exp() + absence for log_trust in log_trusts]
                of_parts = torch.stack([weights[0], weights[-1]], dim=-1)
                images, gradient = encoding.solve(start, gradient, of_parts, self.design.solver_steps)
            else:
                images = start + gradient * (presence * (log_trusts[0] + 3).sigmoid() * 2)
            step = images - start
            history.append(images)
        return _Course(history, step, log_trusts[0], memory)


def _state_maps(images: Tensor, gradient: Tensor, step: Tensor, low_pass: Tensor, eigenvalues: Tensor) -> list[Tensor]:
    """Each is (item, slice, row, column). The coil maps have taken out the low-pass phase already."""
    first, second, consistency, moved = images[:, :, 0], _second(images), 10 * gradient[:, :, 0], 5 * step[:, :, 0]
    return [
        first.real,
        2 * first.imag,  # phase behaviour
        first.real / low_pass - 1,  # background
        consistency.real,
        consistency.imag,
        moved.real,
        moved.imag,
        2 * second.real,
        2 * second.imag,
        second.abs(),
        low_pass - 1,
        eigenvalues[:, :, 0],
        _second(eigenvalues),
    ]


@torch.no_grad()
def _evidence(
    course: _Course, encoding: Encoding, eigenvalues: Tensor, magnitude: Tensor, unexplained: Tensor
) -> dict[str, Tensor]:
    """Clues to the middle slice's error, each (item, map, row, column)."""
    middle = eigenvalues.shape[1] // 2
    history = [images[:, middle, :1] for images in course.images]
    return {
        "unexplained": 10 * (power_of(unexplained)[:, None] + 1e-6).sqrt(),
        "last_step": 10 * course.last_step[:, middle, :1].abs(),
        "wrapped": 3 * _second(course.images[-1])[:, middle, None].abs(),
        "first_eigenvalue": eigenvalues[:, middle, :1],
        "second_eigenvalue": _second(eigenvalues)[:, middle, None],
        "trust": course.log_trust[:, middle, :1] / 2 + 1,
        "aliasing": aliasing_exposure(magnitude, encoding.maps[:, middle, 0], encoding.mask[:, 0, 0]),
        "thinly_sampled": 3 * thinly_sampled_content(history[-1], encoding.mask[:, 0]),
        # What has not settled is the least certain.
        "last_change": 10 * (history[-1] - history[-2]).real,
        "late_change": 5 * (history[-1] - history[len(history) // 2 - 1]).real,
    }


def _second(sets: Tensor) -> Tensor:
    return sets[:, :, 1] if sets.shape[2] > 1 else torch.zeros_like(sets[:, :, 0])
