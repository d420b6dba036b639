import pytest

import assay


@pytest.fixture(scope="session")
def cpu():
    return assay.Device("cpu", threads=2)
