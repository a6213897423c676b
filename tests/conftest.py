import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before any client library loads, and inherited by every process that a test starts.
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    TF_CPP_MIN_LOG_LEVEL="3",
    CUDA_VISIBLE_DEVICES="-1",
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Other people's files, with known right answers."""
    folder = os.environ.get("SHARDWRIGHT_TEST_DATA")
    if not folder:
        pytest.skip("SHARDWRIGHT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    return folder
