import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from nmc.cli import main
from tests.reporting.browser import browser  # noqa: F401 (a fixture)

settings.register_profile(
    "nmc", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("nmc")


@pytest.fixture(scope="session")
def data():
    """The folder of public networks and recordings."""
    if not os.environ.get("NMC_TEST_DATA"):
        pytest.skip("NMC_TEST_DATA is not set")
    return Path(os.environ["NMC_TEST_DATA"])


@pytest.fixture
def cli():
    """Run `nmc` in this process and require an exit status. An uncaught exception fails the test."""

    def invoke(*words, status=0):
        done = CliRunner().invoke(main.cli, [str(word) for word in words], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return invoke
