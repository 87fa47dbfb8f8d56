import pytest
from browsing import Browser


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as own:
        yield own


@pytest.fixture
def browser(chromium):
    chromium.emulate()
    yield chromium
    complaints = chromium.complaints()
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    assert not complaints
