"""Options that several commands share, and how their text is read."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import su_jax
from su_jax import defaults
from su_jax.errors import InputError
from su_jax.text import printable

DATA_PANEL = "Data"
MACHINE_PANEL = "Machine"

Data = Annotated[str, Argument(help="An image, a folder, a label file, or tfds:NAME:SPLIT.")]
Steps = Annotated[int, Option(help="How many steps to take.")]
Seed = Annotated[int, Option(help="Decides every random draw.")]
OptionalSteps = Annotated[
    int | None,
    Option(help="How many steps to take.", show_default=f"{defaults.STEPS}, or 10 for fia and ata"),
]
Passes = Annotated[
    int | None, Option(help="In place of --steps: how many passes of each surrogate an image gets.")
]
EvalAt = Annotated[str, Option(help="Earlier steps to save and score, such as 20,100.")]
EPSILON_HELP = {
    "help": "How far an image may move, where white is 1.",
    "show_default": f"{defaults.EPSILON_LEVELS}/255 for linf",
}
Epsilon = Annotated[str | None, Option(**EPSILON_HELP)]
Norm = Annotated[str, Option(help="How that distance is measured: linf or l2.")]
Victims = Annotated[
    str | None,
    Option(
        help="Models, with commas: a network, a converted checkpoint, timm:NAME, torchvision:NAME, "
        "hf:REPOSITORY or FILE.py:NAME. Each may add @SIDE, and defences such as +jpeg:75.",
        show_default="the standard networks",
    ),
]
Loss = Annotated[
    str | None,
    Option(
        help="logit, ce, margin, temperature, po-trip, lead or FILE.py:NAME.",
        show_default="the method's own",
    ),
]
Examples = Annotated[
    str | None,
    Option(
        help="A dataset with labels, for aa, fda or ttp to learn the targets from.",
        rich_help_panel=DATA_PANEL,
    ),
]
Untargeted = Annotated[bool, Option("--untargeted", help="Count any wrong class as a success.")]
Target = Annotated[
    str | None,
    Option(
        help="file, random, least-likely, or a class by 0-based index or name.",
        show_default="file, or else random",
        rich_help_panel=DATA_PANEL,
    ),
]
Limit = Annotated[int | None, Option(help="Take this many images.", rich_help_panel=DATA_PANEL)]
Skip = Annotated[int, Option(help="Pass over this many images first.", rich_help_panel=DATA_PANEL)]
Size = Annotated[
    str | None,
    Option(
        help="Resize and centre-crop to SIDE or HEIGHTxWIDTH.",
        show_default="the images' own if it is uniform and suits the models, or else 299",
        rich_help_panel=DATA_PANEL,
    ),
]
FirstClass = Annotated[
    int | None,
    Option(
        help="0 or 1: the number that the data gives to its first class.",
        show_default="the layout's own",
        rich_help_panel=DATA_PANEL,
    ),
]
Images = Annotated[
    Path | None,
    Option(
        help="The folder of a label file's images.",
        show_default="beside the file",
        rich_help_panel=DATA_PANEL,
    ),
]
TrustLabels = Annotated[
    bool,
    Option(
        "--trust-labels", help="Go on if clean accuracy is near chance.", rich_help_panel=DATA_PANEL
    ),
]
BatchSize = Annotated[
    int | None,
    Option(
        help="Images on each device at a time.",
        show_default="to suit the device",
        rich_help_panel=MACHINE_PANEL,
    ),
]
Precision = Annotated[
    str,
    Option(
        help="auto, float32, bfloat16 or, on a CPU, int8, for the surrogates' passes.",
        rich_help_panel=MACHINE_PANEL,
    ),
]
Shard = Annotated[
    str, Option(help="I/N takes every Nth image, for I in 0..N-1.", rich_help_panel=MACHINE_PANEL)
]
Distributed = Annotated[
    bool,
    Option(
        "--distributed",
        help="Share the images among hosts with jax.distributed.",
        rich_help_panel=MACHINE_PANEL,
    ),
]
DropTargetClass = Annotated[
    bool,
    Option(
        "--drop-target-class",
        help="Leave out images whose label is their target.",
        rich_help_panel=DATA_PANEL,
    ),
]


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def fraction(option: str, text: str) -> float:
    try:
        numerator, slash, denominator = text.partition("/")
        return float(Fraction(numerator) / Fraction(denominator if slash else 1))
    except (ValueError, ZeroDivisionError, OverflowError):
        raise InputError(f"{option} takes a number such as 16/255 or 0.03, not '{text}'.") from None


def integers(option: str, text: str, pattern: str, example: str) -> list[int]:
    if not re.fullmatch(pattern, text.replace(" ", "")):
        raise InputError(f"{option} takes a value such as {example}, not '{text}'.")
    return [int(digits) for digits in re.findall(r"\d+", text)]


def epsilon(text: str | None) -> float | None:
    return None if text is None else fraction("--epsilon", text)


def shard(text: str) -> tuple[int, int]:
    number, total = integers("--shard", text, r"\d+/\d+", "0/4")
    return number, total


def eval_at(text: str) -> list[int]:
    return integers("--eval-at", text, r"(\d+(,\d+)*)?", "20,100")


def dataset(
    source: str, *, size: str | None, targeted: bool = True, **selection: Any
) -> "su_jax.Dataset":
    """Open the data, and say where its labels and targets come from."""
    sides = None if size is None else integers("--size", size, r"\d+(x\d+)?", "224 or 240x320")
    opened = su_jax.Dataset(source, size=(sides[0], sides[-1]) if sides else None, **selection)
    print(printable(opened.describe(targeted=targeted)), flush=True)
    return opened
