"""How good a reconstruction is predicted to be, with no reference."""

from napari_uqrecon.io.schema import Schema


class SliceQuality(Schema):
    """PSNR and SSIM are fastMRI's: on the central square, against the volume's peak."""

    psnr: float  # dB
    psnr_lower: float  # a one-sided bound at the result's level
    ssim: float
    survival: float | None  # the mean over tissue; None where there is none

    def __str__(self) -> str:
        survival = "" if self.survival is None else f", survival {self.survival:.0%}"
        return f"PSNR {self.psnr:.1f} dB (at least {self.psnr_lower:.1f}), SSIM {self.ssim:.2f}{survival}"


class Quality(SliceQuality):
    """Of the volume."""

    slices: tuple[SliceQuality | None, ...]  # None for an empty one
