"""Validated settings, with errors that a user can act on."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.errors import UqreconError


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"known: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return values

    @classmethod
    def checked(cls, values: object, origin: object) -> Self:
        """Validate `values`, naming `origin` and the first faulty key if they are refused."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            place = [str(origin), ".".join(map(str, first["loc"]))]
            cause = first["msg"].removeprefix("Value error, ")
            raise UqreconError(": ".join([*filter(None, place), cause])) from error


class StoredSchema(Schema):
    """The whole of a JSON file that users keep."""

    FORMAT_VERSION: ClassVar[int] = 1  # that is written; what an earlier one lacks takes its default
    format_version: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            values = json.loads(path.read_bytes())
        except OSError as error:
            raise UqreconError(f"{path}: cannot be read ({error.strerror})") from error
        except (ValueError, RecursionError) as error:
            raise UqreconError(f"{path}: damaged, not valid JSON ({error})") from error
        version = values.get("format_version") if isinstance(values, dict) else None
        check_format_version(version, cls.FORMAT_VERSION, path)
        return cls.checked(values, path)

    def write(self, path: Path) -> None:
        current = self.model_copy(update={"format_version": self.FORMAT_VERSION})
        write_text(path, current.model_dump_json(indent=1) + "\n")


def check_format_version(found: object, known: int, subject: object) -> None:
    if isinstance(found, int) and found > known:
        raise UqreconError(f"{subject}: its format version {found} needs a newer napari-uqrecon")
    if found not in range(1, known + 1):
        raise UqreconError(f"{subject}: damaged, with format version {found!r}")
