import os

import pytest

pytest.register_assert_rewrite("helpers")


@pytest.fixture(autouse=True, scope="session")
def no_launcher_and_no_cloud():
    for name in list(os.environ):
        if name in ("RANK", "WORLD_SIZE") or name.startswith(("CAIRN_", "SLURM_", "OMPI_", "PMI", "AWS_", "AZURE_")):
            del os.environ[name]
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "AWS_EC2_METADATA_DISABLED": "true", "OMP_NUM_THREADS": "1"}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"
