"""The page of a job that real tools failed opens at the line that says why."""

import pytest
from harness import script, unique, wait_until, write
from holding import HELD
from projects import cmake
from selenium.webdriver import Keys

pytestmark = pytest.mark.slow

SCREENS = [(390, 720), (1366, 650)]
# Harmless, as in many a build: git's complaint, and enough lines that the error is not on the first screen.
NOISE = "git -C / describe || true; seq 300"
AUTOMAKE = {
    "configure.ac": "AC_INIT([t], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "TESTS = good bad\n",
    "good": "#!/bin/sh\n",
    "bad": "#!/bin/sh\nexit 1\n",
}
TESTS = "enable_testing()\nadd_test(NAME good COMMAND true)\nadd_test(NAME bad COMMAND false)\n"
MAIN = "int absent(void);\nint main(void) { return absent(); }\n"
FAILURES = {
    "gcc": ("$CC -c a.c", {"a.c": '#warning "x.c:1: error: no"\nint a = missing;'}, "a.c:2:9: error: "),
    "an error that quotes a warning": (
        "ninja",
        {"build.ninja": "rule cc\n  command = $$CC -c $in\nbuild a.o: cc a.c\n", "a.c": '#error "warning: old"'},
        "a.c:1:2: error: #error",
    ),
    "nvcc": ("nvcc -c a.cu", {"a.cu": "__global__ void f() { missing(); }"}, 'a.cu(1): error: identifier "missing"'),
    "a missing library": ("$CC a.c -labsent", {"a.c": MAIN}, "cannot find -labsent"),
    "a missing symbol": ("$CC a.c", {"a.c": MAIN}, "undefined reference to `absent'"),
    "cmake": ("cmake -B b", cmake("add_subdirectory(absent)", "NONE"), "CMake Error at CMakeLists.txt:3"),
    "ctest": ("cmake -B b && ctest --test-dir b", cmake(TESTS, "NONE"), "Test #2: bad"),
    "make check": ("chmod +x good bad; autoreconf -i && ./configure && make check", AUTOMAKE, "FAIL: bad"),
    "make": ("make", {"Makefile": "all: absent\n"}, "No rule to make target 'absent'"),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_job_opens_at_its_cause(farm, browser, tmp_path, name):
    command, files, cause = FAILURES[name]
    targets = {"cuda" if name == "nvcc" else "x86-avx512": {}}
    manifest = script(NOISE, f"({command}) || {{ seq 100; false; }}", targets=targets)
    job = farm.build_one(write(tmp_path, files | {"accelfarm.json": manifest}), status=1)
    assert "fatal: not a git repository" in farm.run("logs", job["id"], status=None).stdout
    for screen in SCREENS:
        browser.emulate(*screen)
        browser.log_in(farm, job["id"])
        browser.element(".line.error.marked")
        assert cause in browser.texts(".line.error")[0]
        assert browser.has_in_view(".line.error") and not browser.overflowing()


def test_the_cause_is_in_view_below_a_list_of_failed_tests(farm, browser, tmp_path):
    tests = "enable_testing()\n" + "".join(f"add_test(NAME t{n} COMMAND false)\n" for n in range(12))
    manifest = script("cmake -B b && ctest --test-dir b --output-junit ../junit.xml", reports=["junit.xml"])
    job = farm.build_one(write(tmp_path, cmake(tests, "NONE") | {"accelfarm.json": manifest}), status=1)
    for screen in SCREENS:
        browser.emulate(*screen)
        browser.log_in(farm, job["id"])
        browser.await_text("#1: t0", ".line.error")
        browser.await_text("0 passed, 12 failed", ".facts")
        assert browser.has_in_view(".line.error")


def test_a_job_that_succeeded_has_no_error_and_find_shows_what_is_folded(farm, browser, tmp_path):
    printed = f"Error: 0\na.c:1:1: error: expected\nkept\r\r\n{'x' * 300000}needle{'y' * 5000}\nold news\rnew\n"
    manifest = script("cat printed; touch $PREFIX/a")
    job = farm.build_one(write(tmp_path, {"accelfarm.json": manifest, "printed": printed}))
    browser.emulate(*SCREENS[1])
    browser.log_in(farm, job["id"])
    browser.await_text("Error: 0", ".line")
    assert "kept" in browser.texts(".line") and not browser.texts(".line.error, .danger:not([hidden])")
    for wanted in ("needle", "old news"):
        browser.element(".log input").clear()
        browser.element(".log input").send_keys(wanted.upper(), Keys.ENTER)
        browser.await_text(wanted, ".line.marked")
        assert browser.has_in_view(".line.marked")


def test_the_end_of_a_live_log_is_in_view(farm, browser, tmp_path):
    manifest = script("seq 300", HELD, env={"UNIQUE": unique()})
    job = farm.build_one(write(tmp_path, {"accelfarm.json": manifest}), "--detach")
    try:
        for screen in SCREENS:
            browser.emulate(*screen)
            browser.log_in(farm, job["id"])
            wait_until(lambda: "started" in browser.texts(".line"), 60)
            assert browser.has_in_view(".line")
    finally:
        farm.run("cancel", job["id"])
