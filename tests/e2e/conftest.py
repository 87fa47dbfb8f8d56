import pytest
from compiling import Desk
from harness import XTDK, Farm


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    """A farm with every target, shared by the tests that leave it as they found it."""
    shared = Farm(tmp_path_factory.mktemp("farm"), "--toolchain", f"xpu={XTDK}", "--slots", "2")
    yield shared
    shared.stop()


@pytest.fixture
def start_farm(tmp_path_factory):
    """Starts farms of the test's own."""
    farms = []

    def start(*arguments, folder=None, **options):
        farms.append(Farm(folder or tmp_path_factory.mktemp("farm"), *arguments, **options))
        return farms[-1]

    yield start
    for own in farms:
        own.stop()


@pytest.fixture
def desk(farm, tmp_path):
    return Desk(farm, tmp_path)
