"""`nmc convert`"""

from __future__ import annotations

from pathlib import Path

import click

from nmc.cli.options import PATH
from nmc.cli.output import say_notes


@click.command()
@click.argument("model", metavar="MODEL.onnx", type=PATH)
@click.option("--inputs", type=PATH, required=True, help="A .npy file of (samples, ...) to calibrate on.")
@click.option("--steps", type=int, default=32, show_default=True, help="For how many steps each sample is shown.")
@click.option("--test-inputs", type=PATH, help="Other samples, to score on.  [default: the inputs]")
@click.option("--labels", type=PATH, help="Their classes. Without it, the score is agreement with the original.")
@click.option("-o", "--out", type=PATH, help="The spiking network's file.  [default: MODEL.npz]")
def command(
    model: Path, inputs: Path, steps: int, test_inputs: Path | None, labels: Path | None, out: Path | None
) -> None:
    from nmc.build.network_file import save
    from nmc.cli.progress import progress
    from nmc.conversion.convert import accuracy_curve, classes, convert, read_values, relu_network
    from nmc.report.wording import percent

    with progress():
        values = read_values(inputs)
        scored = read_values(test_inputs) if test_inputs else values
        original = relu_network(model, values)
        own_accuracy = accuracy_curve(original, scored, labels, steps=1)[0] if labels else None
        network = convert(original, values, steps=steps)
        curve = accuracy_curve(network, scored, labels or classes(original, scored, 1)[:, 0], steps=steps)
    out = out or model.with_suffix(".spiking.npz" if model.suffix == ".npz" else ".npz")
    save(network, out)
    say_notes(network.notes)
    samples = f"{len(scored):,} {'test' if test_inputs else 'calibration'} samples"
    click.echo(f"steps  {'accuracy' if labels else 'agreement with the original'} on {samples}")
    for step in sorted({*(1 << power for power in range(steps.bit_length())), steps}):
        click.echo(f"{step:5}  {percent(curve[step - 1], 1)}")
    if own_accuracy is not None:
        click.echo(f" ReLU  {percent(own_accuracy, 1)}")
    click.echo(f"file: {out}")
