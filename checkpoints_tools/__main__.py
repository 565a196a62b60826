"""Convert a PyTorch checkpoint of your own: python -m checkpoints_tools ARCHITECTURE IN OUT."""

import argparse
import sys
from pathlib import Path

from checkpoints_tools import ARCHITECTURES, CheckpointError, save
from checkpoints_tools.convert import convert


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m checkpoints_tools",
        description="Convert a PyTorch checkpoint, for use as a su_jax surrogate or victim.",
    )
    parser.add_argument("architecture", choices=ARCHITECTURES)
    parser.add_argument("checkpoint", type=Path, help="a .safetensors or .pth file")
    parser.add_argument("output", type=Path, help="the new file, such as robust.safetensors")
    arguments = parser.parse_args()
    if arguments.output.exists():
        sys.exit(f"Error: {arguments.output} exists. Choose another name, or delete it first.")
    try:
        checkpoint = convert(arguments.architecture, arguments.checkpoint)
        save(checkpoint, arguments.output)
    except (CheckpointError, OSError) as error:
        sys.exit(f"Error: {error}")
    classes = len(checkpoint.tensors["head.bias"])
    print(f"Wrote {arguments.output}: {arguments.architecture} with {classes} classes.")


if __name__ == "__main__":
    main()
