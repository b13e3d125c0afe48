"""Accuracy from the emitted files, on samples that calibration did not see.

    python -m benchmarks.accuracy [--models NAME...] [--targets NAME...] [--fold N]

The four trained models need the frameworks of .ci/checks/pytorch.sh, and the public ones need NMC_TEST_DATA.
Only one Braille recording is public, so that network is calibrated on nmc's seeded random spikes.
"""

import argparse
import os
import tempfile
from pathlib import Path

import nmc
from nmc.sim.fidelity import USUAL_MINIMUM
from tests import public

TRAINED = ("conv_snn", "spiking_resnet", "recurrent_alif", "relu_cnn")
TARGETS = ("loihi", "spinnaker", "crossbar", "truenorth")
CONVERTED_STEPS, NMNIST_CALIBRATION = 32, 10


def case(name, fold):
    """The network, its calibration and held-out inputs, their labels, how to read them, and PyTorch's accuracy."""
    if name == "nmnist":
        data = Path(os.environ["NMC_TEST_DATA"])
        (frames, labels), split = public.nmnist(data, binary=False), NMNIST_CALIBRATION
        return public.nmc_cnn(data, "subtract"), frames[:split], frames[split:], labels[split:], {}, None
    if name == "braille":
        network, recording = public.braille(Path(os.environ["NMC_TEST_DATA"]), "subtract")
        return network, None, recording, [1], {}, None
    from tests.pytorch import trained

    model = getattr(trained, name)(fold)
    if name == "relu_cnn":
        network = nmc.convert(model.module, model.calibration, steps=CONVERTED_STEPS)
        reading = {"encode": "direct", "steps": CONVERTED_STEPS}
    else:
        network, reading = model.network(), {"axes": "samples,steps"}
    return network, model.calibration, model.held_out, model.labels, reading, model.accuracy()


def deployed(name, target, folder, fold=0):
    """The build, its run on the held-out samples, and PyTorch's accuracy.

    It approximates only if it must. A build that the default least fidelity refuses is made without one, to be scored.
    """
    network, calibration, held_out, labels, reading, theirs = case(name, fold)
    options = {"inputs": calibration, "out": folder, **reading}
    try:
        try:
            build = nmc.compile(network, target, **options)
        except nmc.FitError:
            options["approximate"] = True
            build = nmc.compile(network, target, **options)
    except nmc.CheckError:
        build = nmc.compile(network, target, min_fidelity=0, **options)
    try:
        return build, nmc.run(build, held_out, labels=labels, min_fidelity=USUAL_MINIMUM, **reading), theirs
    except nmc.FidelityError as error:
        return build, error.run, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=TRAINED, choices=(*TRAINED, "nmnist", "braille"))
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--fold", type=int, default=2, help="nmc's methods were chosen on folds 0 and 1")
    chosen = parser.parse_args()
    print("model, target: accuracy, in floating point, in PyTorch; fidelity, same class")
    for name in chosen.models:
        for target in chosen.targets:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    build, run, theirs = deployed(name, target, Path(folder) / "build", chosen.fold)
                except nmc.NmcError as error:
                    print(f"{name}, {target}: {error}", flush=True)
                    continue
            print(
                f"{name}, {target}: {run.accuracy:.3f}, {run.reference_accuracy:.3f}, {theirs}; "
                f"{run.fidelity.value:.3f}, {run.fidelity.class_agreement:.3f}; {build.metrics['cores']:.0f} cores"
                + ", approximated" * build.report.options["approximate"]
                + ", REFUSED at the default least fidelity" * (build.report.fidelity.minimum == 0)
                + f", host {build.report.verification.host}",
                flush=True,
            )


if __name__ == "__main__":
    main()
