import collections
import os

import pytest
from compiling import Desk
from engines import Backend, Minio, Postgres
from groups import WITHOUT, left_out_with
from harness import SEED_NOTE, XTDK, Farm, seeded, unique

SETUPS = collections.Counter()


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session):
    """-q leaves out pytest's own header."""
    if not hasattr(session.config, "workerinput"):
        session.config.get_terminal_writer().line(SEED_NOTE)


def pytest_collection_modifyitems(items):
    for item in items:
        if group := left_out_with(item.nodeid):
            item.add_marker(pytest.mark.skip(reason=f"the group '{group}' is left out"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    with seeded(item.nodeid):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef, request):
    """A shared fixture draws nothing from the test that happens to come first. Set up again, it needs new names."""
    subject = f"{request.node.nodeid} {fixturedef.baseid} {fixturedef.argname}"
    SETUPS[subject] += 1
    with seeded(f"{subject} {SETUPS[subject]}"):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        report.sections.append(("chance", SEED_NOTE))


@pytest.fixture(scope="session")
def postgres():
    engine = Postgres()
    yield engine
    engine.remove()


@pytest.fixture(scope="session")
def minio():
    if "s3" in WITHOUT:
        pytest.skip("the group 's3' is left out")
    engine = Minio()
    yield engine
    engine.remove()


@pytest.fixture(scope="session")
def usual_backend(request):
    """Gives what a farm runs on where its test does not say: with ACCELFARM_TEST_BACKEND=shared, PostgreSQL and S3."""
    if os.environ.get("ACCELFARM_TEST_BACKEND") != "shared":
        return lambda: None
    engines = request.getfixturevalue("postgres"), request.getfixturevalue("minio")
    return lambda: Backend(*engines)


@pytest.fixture(scope="session")
def farm(tmp_path_factory, usual_backend):
    """A farm with every target, shared by the tests that leave it as they found it."""
    folder = tmp_path_factory.mktemp("farm")
    shared = Farm(folder, "--toolchain", f"xpu={XTDK}", "--slots", "2", backend=usual_backend())
    yield shared
    shared.stop()


@pytest.fixture
def start_farm(tmp_path_factory, usual_backend):
    """Starts farms of the test's own."""
    farms = []

    def start(*arguments, folder=None, **options):
        if "backend" not in options:
            options["backend"] = usual_backend()
        farms.append(Farm(folder or tmp_path_factory.mktemp("farm"), *arguments, **options))
        return farms[-1]

    yield start
    for own in farms:
        own.remove()


@pytest.fixture
def desk(farm, tmp_path):
    # A compiler's variable is part of every key, so other tests' results on the same farm serve none of its compiles.
    return Desk(farm, tmp_path, GCC_DESK=unique())


@pytest.fixture
def alone(farm, tmp_path):
    """A desk that knows of no farm."""
    return Desk(farm, tmp_path, ACCELFARM_CONFIG="", XDG_CONFIG_HOME=str(tmp_path), XDG_STATE_HOME=str(tmp_path))
