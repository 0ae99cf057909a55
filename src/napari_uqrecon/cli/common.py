"""What the commands share: options, refusals and shards."""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from napari_uqrecon.io.errors import UqreconError, refusing_lack_of_memory

if TYPE_CHECKING:
    from napari_uqrecon.io.volume import Volume

LIST_OPTIONS = ("--methods", "--stages", "--sets", "--set", "--results")


Scans = Annotated[list[Path], typer.Argument(metavar="FILE|DIR...", help="Scans in any format, or folders of them.")]
Key = Annotated[str | None, typer.Option(help="The array to take from a .mat or HDF5 file.")]
Axes = Annotated[
    str | None,
    typer.Option(help="An array's axes, such as row,column,coil. They may include slice or, in 3-D, readout."),
]
Select = Annotated[
    list[str] | None, typer.Option(metavar="COUNTER=N", help="Raw data's repetition, contrast, phase, set or repeat.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write.")]
ModelName = Annotated[str | None, typer.Option("--model", help="A shipped model's name, or a model folder.")]
MethodName = Annotated[str | None, typer.Option("--method", help="See `uqrecon models`. Default: distilled.")]
MethodNames = Annotated[list[str] | None, typer.Option("--method", help="Repeat for several. Default: all.")]
Acceleration = Annotated[float | None, typer.Option(help="For fully sampled scans. Default: 4.")]
Mask = Annotated[
    str | None,
    typer.Option(
        help="random, equispaced_fraction, equispaced, magic, magic_fraction, comb, comb_2d or random_2d. "
        "Default: equispaced_fraction for fastMRI brains, else random."
    ),
]
Image = Annotated[
    Path | None,
    typer.Option(help="A reconstruction made elsewhere, or a folder of them with the scans' names, to check."),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, typer.Option(min=0, help="Fixes random draws. The mask follows the file's name.")]
Precision = Annotated[str, typer.Option(help="auto, or float32 to turn reduced precision off.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace our own earlier output of this kind.")]
Shard = Annotated[
    str | None,
    typer.Option(metavar="I/N", help="Take every N-th file from the I-th, counting from 0. Default: by rank."),
]


class ListsCommand(TyperCommand):
    """Lets an option of LIST_OPTIONS take several values, as in `--methods two-stage distilled`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for word in args:
            if word.startswith("-"):
                option = word if word in LIST_OPTIONS else None
            elif option and spread[-1] != option and (option != "--set" or "=" in word):
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


def new_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def say(text: object, error: bool = False) -> None:
    """File names and attributes may hold anything, so control characters are shown and not sent."""
    stream = sys.stderr if error else sys.stdout
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def warn(text: object) -> None:
    say(f"warning: {text}", error=True)


def refusing[**Arguments](command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """A refusal ends the command with its message alone."""

    @functools.wraps(command)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        refusals = Refusals()
        with refusals.attempt():
            command(*args, **kwargs)
        refusals.exit_if_refused()

    return guarded


class Refusals:
    """Lets the good files finish, and remembers the others."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def attempt(self, subject: object = None) -> Iterator[None]:
        try:
            with refusing_lack_of_memory(subject or "the job"):
                yield
        except UqreconError as error:
            self.add(str(error))
        except BrokenPipeError:
            raise
        except OSError as error:
            self.add(f"{error.filename or subject or 'a file'}: {error.strerror or error}")

    def exit_if_refused(self) -> None:
        if self.messages:
            raise typer.Exit(1)

    def add(self, message: str) -> None:
        self.messages.append(message)
        say(f"error: {message}", error=True)


def opener(key: str | None, axes: str | None, select: list[str] | None) -> "Callable[[Path], Volume]":
    from napari_uqrecon.io.volume import open_volume

    selection = {}
    for text in select or ():
        counter, _, value = text.partition("=")
        if not value.strip().isdecimal():
            raise UqreconError(f"--select {text}: expected COUNTER=N")
        selection[counter.strip().lower()] = int(value)
    return functools.partial(open_volume, key=key, axes=axes, select=selection)


def own_share[File](paths: Sequence[File], shard: str | None) -> Sequence[File]:
    """This process's files, by `--shard` or else by its rank under torchrun or srun."""
    ranked = (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))
    shard = shard or next((f"{os.environ[i]}/{os.environ[n]}" for i, n in ranked if {i, n} <= set(os.environ)), "0/1")
    index, _, count = shard.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise UqreconError(f"--shard {shard}: expected I/N with I from 0 to N - 1")
    share = paths[int(index) :: int(count)]
    if int(count) > 1:
        say(f"shard {shard}: {len(share)} of {len(paths)} files")
    return share


def local_device(device: str) -> str:
    """Under torchrun or srun, each rank on a node takes its own GPU."""
    import torch

    rank = os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID")
    if rank and device in ("auto", "cuda") and torch.cuda.device_count() > 1:
        return f"cuda:{int(rank) % torch.cuda.device_count()}"
    return device
