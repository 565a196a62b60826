"""`su-jax attack`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import su_jax
from su_jax import defaults
from su_jax.cli import options, process
from su_jax.errors import InputError

_SU = "Self-Universality"
_WITH_TRAINED = {
    "data", "out", "trained", "victims", "target", "limit", "skip", "size", "first_class", "images",
    "drop_target_class", "trust_labels", "batch_size", "shard", "distributed",
}  # fmt: skip


def attack(
    context: Context,
    data: options.Data,
    out: Annotated[Path, Option(help="The run folder. Repeat a command to resume it.")],
    surrogate: Annotated[
        str,
        Option(
            help="A network, a converted checkpoint, timm:NAME, torchvision:NAME, hf:REPOSITORY "
            "or FILE.py:NAME. Several, with commas, are an ensemble."
        ),
    ] = defaults.SURROGATE,
    victims: options.Victims = None,
    method: Annotated[
        str,
        Option(
            help="ifgsm, dtmi-raw, aa, fda, fia, ata; or, with or without -su: dtmi, dtmi-si, "
            "dtmi-admix, dtmi-emi, dtmi-ni, dtmi-vt, tmi-odi, tmi-rdi, cfm, ftm, s4st, everywhere, "
            "sgm, linbp, bpa, pna, rapa, strong, strong-v2. Or FILE.py:NAME."
        ),
    ] = defaults.METHOD,
    trained: Annotated[
        Path | None, Option(help="In place of a method: a file that su-jax train wrote.")
    ] = None,
    loss: options.Loss = None,
    steps: options.OptionalSteps = None,
    passes: options.Passes = None,
    eval_at: options.EvalAt = "",
    epsilon: options.Epsilon = None,
    norm: options.Norm = defaults.NORM,
    step_size: Annotated[
        str | None, Option(help="How far a pixel moves in a step.", show_default="the method's own")
    ] = None,
    seed: options.Seed = defaults.SEED,
    untargeted: options.Untargeted = False,
    gradient_norms: Annotated[
        bool, Option("--gradient-norms", help="Record the gradient's norm at every step.")
    ] = False,
    similarity_weight: Annotated[
        float | None, Option(help="Lambda.", show_default="0.001", rich_help_panel=_SU)
    ] = None,
    layer: Annotated[
        int | None, Option(help="The feature layer, 1 to 4.", show_default="3", rich_help_panel=_SU)
    ] = None,
    crop_area: Annotated[
        float | None, Option(help="The crop's least area.", show_default="0.1", rich_help_panel=_SU)
    ] = None,
    crop_area_spread: Annotated[
        float | None, Option(help="How much more it may be.", show_default="0", rich_help_panel=_SU)
    ] = None,
    region: Annotated[
        str | None,
        Option(help="whole, centre, corner or noise.", show_default="whole", rich_help_panel=_SU),
    ] = None,
    target: options.Target = None,
    examples: options.Examples = None,
    limit: options.Limit = None,
    skip: options.Skip = 0,
    size: options.Size = None,
    first_class: options.FirstClass = None,
    images: options.Images = None,
    drop_target_class: options.DropTargetClass = False,
    trust_labels: options.TrustLabels = False,
    batch_size: options.BatchSize = None,
    precision: options.Precision = defaults.PRECISION,
    shard: options.Shard = "0/1",
    distributed: options.Distributed = False,
) -> None:
    """Attack images, save them as PNGs, and score them on each victim."""
    own_shard, earlier_steps = options.shard(shard), options.eval_at(eval_at)
    if trained:
        _refuse_all_but(_WITH_TRAINED, context)
    if distributed:
        process.join_hosts()
    process.use_compilation_cache()
    from su_jax.user_parts import load_method  # after joining, which must precede any use of JAX

    recipe = su_jax.make_method(
        load_method(method),
        step_size=None if step_size is None else options.fraction("--step-size", step_size),
        similarity_weight=similarity_weight,
        layer=layer,
        crop_area=crop_area,
        crop_area_spread=crop_area_spread,
        region=region,
    )
    dataset = options.dataset(
        data,
        target=target,
        limit=limit,
        skip=skip,
        size=size,
        first_class=first_class,
        images=images,
        targeted=not (untargeted or trained),
        drop_target_class=drop_target_class,
    )
    chosen = None if victims is None else options.names(victims)
    shared: dict[str, Any] = {
        "batch_size": batch_size,
        "shard": own_shard,
        "trust_labels": trust_labels,
    }
    if trained:
        return _show(su_jax.run_trained(trained, dataset, out, chosen, progress=True, **shared))
    run = su_jax.run_attack(
        dataset,
        out,
        options.names(surrogate),
        chosen,
        recipe,
        loss=loss,
        steps=steps,
        passes=passes,
        eval_at=earlier_steps,
        examples=examples,
        epsilon=options.epsilon(epsilon),
        norm=norm,
        seed=seed,
        targeted=not untargeted,
        precision=precision,
        record_gradient_norms=gradient_norms,
        progress=True,
        **shared,
    )
    _show(run)


def _refuse_all_but(allowed: set[str], context: Context) -> None:
    sources = {name: context.get_parameter_source(name) for name in context.params.keys() - allowed}
    if given := sorted(
        name for name, source in sources.items() if source and source.name != "DEFAULT"
    ):
        listed = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise InputError(f"The trained file decides the attack, so --trained takes no {listed}.")


def _show(run: "su_jax.Run") -> None:
    from su_jax.reports.tables import run_tables  # not earlier, where it delays the first step

    process.show(run_tables(su_jax.Results(run)))
    print(f"The adversarial images are in {run.path / 'images'}.")
