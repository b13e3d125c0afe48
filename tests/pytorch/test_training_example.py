import pytest

import nmc
from tests.manual.test_manual import ROOT, run_python

pytestmark = pytest.mark.outside


def test_the_script_trains_a_network_of_the_shipped_shape(tmp_path):
    run_python([ROOT / "examples/train_digits_cnn.py", "--epochs", "2"], tmp_path)
    shipped = nmc.example("digits_cnn")
    network, inputs, labels = (tmp_path / "out/digits_cnn" / path.name for path in shipped)
    assert nmc.inspect(network).projections == nmc.inspect(shipped.network).projections
    assert nmc.run(network, inputs, labels=labels).accuracy > 0.7
