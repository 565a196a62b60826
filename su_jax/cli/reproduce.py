"""`su-jax reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import su_jax
from su_jax import defaults
from su_jax.cli import options, process


def reproduce(
    experiment: Annotated[
        str,
        Argument(
            help="single-model (Table 2), small-budget (appendix), ensembles (Table 3), "
            "combinations (Table 4), components (Table 5), regions (Table 6), universality and "
            "feature-dominance (Figure 2), convergence (Figure 3), scales and layers (Figure 4)."
        ),
    ],
    data: options.Data,
    out: Annotated[Path, Option(help="The folder for runs and results. Repeat to resume.")],
    steps: options.Steps = defaults.STEPS,
    networks: Annotated[
        str, Option(help="The networks that take part. The paper's VGG is vgg16_bn.")
    ] = "resnet50,densenet121,vgg16,inception_v3",
    surrogate: Annotated[
        str | None, Option(help="Attack from this network only or, in an ensemble, hold it out.")
    ] = None,
    only: Annotated[
        str, Option(help="Run these of the experiment's methods only, such as dtmi_ce,dtmi-su_ce.")
    ] = "",
    seed: options.Seed = defaults.SEED,
    dry_run: Annotated[bool, Option("--dry-run", help="State the cost, and stop.")] = False,
    limit: options.Limit = None,
    skip: options.Skip = 0,
    size: options.Size = None,
    first_class: options.FirstClass = None,
    images: options.Images = None,
    batch_size: options.BatchSize = None,
    precision: options.Precision = defaults.PRECISION,
) -> None:
    """Run one of the SU paper's experiments, and write its table or figure."""
    process.use_compilation_cache()
    plan = su_jax.Plan(
        experiment,
        options.dataset(
            data, limit=limit, skip=skip, size=size, first_class=first_class, images=images
        ),
        steps=steps,
        networks=options.names(networks),
        surrogate=surrogate,
        only=options.names(only),
    )
    print(plan.cost(), flush=True)
    if dry_run:
        return
    report = plan.run(out, seed=seed, precision=precision, batch_size=batch_size, progress=True)
    process.show(table for name, table in report.tables.items() if not name.endswith("summary"))
    print(f"The tables and figures are in {out}.")
