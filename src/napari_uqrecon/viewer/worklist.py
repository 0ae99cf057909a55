"""The volumes that are up for review."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import load_review


@dataclass
class Worklist:
    paths: list[Path] = field(default_factory=list)
    position: int = 0

    def neighbour(self, step: int) -> Path | None:
        place = self.position + step
        return self.paths[place] if 0 <= place < len(self.paths) else None

    def label(self, place: int) -> str:
        path = self.paths[place]
        try:
            verdict = ", ".join(load_review(path).verdicts)
        except UqreconError:
            verdict = "review unreadable"
        return f"{place + 1}/{len(self.paths)}  " + (f"✓ {verdict}: {path.name}" if verdict else path.name)
