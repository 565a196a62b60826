"""The `su-jax` command. Each command imports what it needs, so that `--help` is quick."""

import sys
import warnings

import typer

import su_jax
from su_jax.cli.attack import attack
from su_jax.cli.demo import demo
from su_jax.cli.evaluate import evaluate
from su_jax.cli.report import report
from su_jax.cli.reproduce import reproduce
from su_jax.cli.verify import verify
from su_jax.errors import InputError
from su_jax.text import printable

app = typer.Typer(
    help="Measure how well targeted adversarial examples transfer between image classifiers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, attack, evaluate, report, reproduce, verify):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say(f"Note: {message}")
        try:
            app(arguments, prog_name="su-jax")
        except Exception as error:
            # Looked up this late because naming CheckpointError imports NumPy.
            if not isinstance(error, InputError | su_jax.CheckpointError | OSError):
                raise
            _say(f"Error: {error}")
            sys.exit(1)


def _say(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
