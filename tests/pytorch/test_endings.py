"""What a module does to its steps at the end decides its classes, or is refused."""

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

import nmc

pytestmark = pytest.mark.outside


class Ending(nn.Module):
    """The voltages of a leaky readout as (steps, samples, classes), and then `end`."""

    def __init__(self, end):
        super().__init__()
        torch.manual_seed(0)
        self.end, self.first, self.second = end, nn.Linear(6, 12), nn.Linear(12, 4, bias=False)
        self.hidden, self.readout = snn.Leaky(0.5, threshold=0.2), snn.Leaky(0.3, reset_mechanism="none")
        activity = self.first(torch.full((6,), 0.4)).detach().relu()
        weight = self.second.weight.data
        weight -= (weight @ activity)[:, None] * activity / activity.square().sum()  # so that no class always wins

    def forward(self, x):
        hidden, voltage, voltages = self.hidden.reset_mem(), self.readout.reset_mem(), []
        for frame in x:
            spikes, hidden = self.hidden(self.first(frame), hidden)
            _, voltage = self.readout(self.second(spikes), voltage)
            voltages.append(voltage)
        return self.end(torch.stack(voltages))


def sequence(samples):
    return (torch.rand(7, samples, 6, generator=torch.Generator().manual_seed(samples)) < 0.4).float()


@pytest.mark.parametrize(
    ("end", "decode"),
    [
        (lambda v: v[-1], "last"),
        (lambda v: v.log_softmax(2)[-1], "last"),
        (lambda v: torch.stack([each.softmax(1) for each in v], 1)[:, -1], "last"),
        (lambda v: v.flip(0)[0].softmax(-1).argmax(1), "last"),
        (lambda v: v.mean(0).max(1).indices, "mean"),
        (lambda v: sum(v) / len(v), "mean"),
        (lambda v: v.sum(0).log_softmax(1), "sum"),
        (lambda v: v.max(0)[0].log_softmax(1), "max"),
        (lambda v: v.permute(1, 2, 0).amax(-1).argmax(-1), "max"),
    ],
)
def test_the_classes_are_the_modules(end, decode):
    module, inputs = Ending(end), sequence(60)
    result = module(inputs)
    labels = (result.argmax(1) if result.ndim > 1 else result).numpy()
    network = nmc.from_torch(module, sequence(3), time_axis=0)
    assert network.decode == decode
    given = {"inputs": inputs.transpose(0, 1).numpy(), "labels": labels, "axes": "samples,steps"}
    assert nmc.run(network, **given).accuracy == 1
    assert nmc.run(network, **given, decode="sum" if decode == "last" else "last").accuracy < 1


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda v: v.flip(0), "steps 6, 5, 4"),
        (lambda v: v.softmax(2).flip(0), "steps 6, 5, 4"),
        (lambda v: list(v)[::-1], "steps 6, 5, 4"),
        (lambda v: v.roll(1, 0), "steps 6, 0, 1"),
        (lambda v: v[[1, 0, 2, 3, 4, 5, 6]], "steps 1, 0, 2"),
        (lambda v: v[2:], "steps 2, 3"),
        (lambda v: v[::2], "steps 0, 2"),
        (lambda v: v[3], "step 3"),
        (lambda v: v.repeat(2, 1, 1), "its output holds"),
        (lambda v: torch.cat([torch.zeros_like(v[:1]), v[:-1]]), "its output holds"),
        (lambda v: v[2:].amax(0), "steps 2, 3"),
        (lambda v: v[2:].sum(0), "only some of the steps"),
        (lambda v: v.flip(1), "samples in their order"),
        (lambda v: v[:, :2], "samples in their order"),
        (lambda v: v.softmax(0), "over its classes"),
        (lambda v: v[-1].softmax(0), "over its classes"),
        (lambda v: v.argmax(0), "over its classes"),
        (lambda v: v.max(0).indices, "over its classes"),
        (lambda v: v.amax(1), "over its classes"),
        (lambda v: v.softmax(2).amax(0), "over its classes"),
        (lambda v: v.softmax(2).sum(0), "over its classes"),
        (lambda v: -v.amax(0), "over its classes"),
    ],
)
def test_another_order_of_steps_or_samples_is_refused(end, message):
    with pytest.raises(nmc.InputError, match=message):
        nmc.from_torch(Ending(end), sequence(3), time_axis=0)


def test_a_voltage_in_each_step_leaves_the_choice_to_the_user():
    module = Ending(lambda v: v)
    assert any("decode=" in note for note in nmc.from_torch(module, sequence(3), time_axis=0).notes)
    network = nmc.from_torch(module, sequence(3), time_axis=0, decode="max")
    run = nmc.run(network, sequence(9).transpose(0, 1).numpy(), axes="samples,steps")
    np.testing.assert_array_equal(run.classes, module(sequence(9)).amax(0).argmax(1))
