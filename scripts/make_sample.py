"""Cut the sample's slices from ch2.nii.gz, which Debian's mricron-data installs.

Usage: python scripts/make_sample.py PATH/TO/ch2.nii.gz
"""

import sys

import nibabel
import numpy as np

from napari_uqrecon.mri.sample import SLICES

STEP = 5  # mm

head = nibabel.load(sys.argv[1]).get_fdata()
# (slice, row, column), with the back of the head in the first rows, as fastMRI stores it.
images = np.pad(head[:, :, 60:120:STEP].transpose(2, 1, 0), ((0, 0), (3, 4), (5, 6)))
images = np.round(images / images.max() * 255).astype(np.uint8)
np.savez_compressed(SLICES, images=images, spacing_mm=[STEP, 1.0, 1.0])
