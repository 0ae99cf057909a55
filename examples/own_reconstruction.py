"""Uncertainty for your own reconstruction, from arrays. Each block can be a notebook's cell."""

# %% k-space as (slice, coil, row, column), and a mask of your own.
import numpy as np

import napari_uqrecon as uq

kspace = uq.open_volume(uq.sample_path()).read_kspace(6)[None]
columns = np.arange(kspace.shape[-1]) - kspace.shape[-1] // 2
mask = (columns % 4 == 0) | (np.abs(columns) < 8)
volume, model = uq.from_array(kspace, spacing_mm=(5, 1, 1)), uq.load_model()

# %% Your method goes here. This one is zero filling.
coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace * mask, (2, 3)), norm="ortho"), (2, 3))
mine = np.linalg.norm(coils, axis=1)

# %% Its maps, and how good it is predicted to be. No reference is used.
checked = model.predict(volume, mask=mask, image=mine)
print(checked.quality, checked.finding(0, 100, 90, diameter=6), sep="\n")
checked.plot(0).savefig("checked.png")

# %% Both, scored against the reference under the same mask.
checked.save(f"mine/{volume.name}")
scores = uq.evaluate(volume, model=model, method="distilled", mask=mask, results="mine")
print(scores[["model", "method", "psnr", "map_nmse", "tissue_coverage"]])
