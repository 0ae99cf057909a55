"""What the user chose to run, and how to say it again outside the viewer."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from napari_uqrecon.inference.card import shipped_models


@dataclass(frozen=True)
class Settings:
    model: Path
    method: str | None = None
    acceleration: float | None = None
    mask: str | None = None
    seed: int = 0
    device: str = "auto"
    precision: str = "auto"
    image: Path | None = None  # made elsewhere, to be checked

    @property
    def model_argument(self) -> str:
        return self.model.name if self.model in shipped_models().values() else str(self.model)

    def command_line(self, scan: Path, output: str) -> str:
        options = {"model": self.model_argument, **self._for_predict, **self._for_loading}
        words = [
            f"--{name}={value:g}" if isinstance(value, float) else f"--{name}={value}"
            for name, value in options.items()
        ]
        return shlex.join(["uqrecon", "predict", str(scan), "-o", output, *words])

    def python(self, scan: Path) -> str:
        """An expression for the prediction, given `import napari_uqrecon as uq`."""
        loading, running = (
            "".join(f", {k}={v!r}" for k, v in part.items()) for part in (self._for_loading, self._for_predict)
        )
        return f"uq.load_model({self.model_argument!r}{loading}).predict({str(scan)!r}{running})"

    @property
    def _for_predict(self) -> dict[str, object]:
        given = {name: value for name in ("method", "acceleration", "mask", "seed") if (value := getattr(self, name))}
        return given | ({"image": str(self.image)} if self.image else {})

    @property
    def _for_loading(self) -> dict[str, object]:
        return {name: value for name in ("device", "precision") if (value := getattr(self, name)) != "auto"}
