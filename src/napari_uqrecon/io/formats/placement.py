"""Where raw data's slices lie in the patient. Positions are LPS in mm, as DICOM and ISMRMRD have them."""

import numpy as np

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.header import Header, Spacing

TOLERANCE = 0.02  # of a direction, and of the step between slices


def in_spatial_order(heads: np.ndarray) -> np.ndarray:
    """Slice counters follow the order of acquisition, which is often interleaved."""
    counters, first = np.unique(heads["idx"]["slice"], return_index=True)
    with np.errstate(invalid="ignore", over="ignore"):
        return counters[np.argsort(heads[first]["position"] @ heads[0]["slice_dir"], kind="stable")]


def affine_of(
    heads: np.ndarray, header: Header, shape: tuple[int, ...], is_3d: bool, is_siemens: bool, notes: list[str]
) -> tuple[Floats | None, Spacing | None]:
    """From one head for each slice, in their order: the grid's (3, 4) affine, and its voxel size."""
    pixel = header.pixel_mm
    spacing = ((pixel[0], pixel[1], pixel[2]) if all(pixel or (0,)) else None) if is_3d else header.spacing_mm
    with np.errstate(invalid="ignore"):
        axes = np.stack([heads[name] for name in ("read_dir", "phase_dir", "slice_dir")], axis=1).astype(float)
        positions = heads["position"].astype(float)
    if spacing is None or not (np.isfinite(axes).all() and np.isfinite(positions).all()):
        return None, spacing
    steps = np.diff(positions, axis=0)
    if gap := float(np.median(np.linalg.norm(steps, axis=1))) if len(steps) else 0.0:
        spacing = (gap, *spacing[1:])
    if not np.allclose(axes[0] @ axes[0].T, np.eye(3), atol=TOLERANCE) or (len(steps) and not gap):
        return None, spacing
    if not np.allclose(axes, axes[0], atol=TOLERANCE) or not np.allclose(steps, steps[:1], atol=TOLERANCE * gap):
        notes.append("Its slices are not parallel and evenly spaced, so it has no position or direction.")
        return None, spacing
    # Siemens's images run against its gradients' directions, as in twixtools' geometry.
    read, phase, normal = axes[0] * np.array([[-1], [-1], [1]] if is_siemens else 1)
    if is_3d:
        edges, n_samples = np.array([read, phase, normal]) * np.array(spacing)[:, None], header.encoded_matrix[0]
        middle = n_samples // 2 - (n_samples - shape[0]) // 2
    else:
        across = steps.mean(axis=0) if gap else normal * spacing[0]
        edges, middle = np.array([across, read * spacing[1], phase * spacing[2]]), 0
    return np.vstack([edges, positions[0] - [middle, shape[2] // 2, shape[3] // 2] @ edges]).T, spacing
