"""The status pages, in headless Chromium."""

import html
import json
import re
import shlex
import time

import pytest
from caching import Token, frozen, tls_options
from git_host import commit, git
from harness import Farm, script, unique, wait_until, write
from projects import library
from protocol import Caller
from selenium.webdriver import ActionChains, Keys

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b class=planted>"


@pytest.fixture(scope="module")
def farm(tmp_path_factory, usual_backend):
    allowed = f"--allow-git=file://{tmp_path_factory.getbasetemp()}"
    own = Farm(tmp_path_factory.mktemp("farm"), "--slots", "2", allowed, backend=usual_backend())
    yield own
    own.stop()


def test_the_link_that_build_prints_shows_the_log_as_it_grows(farm, browser, tmp_path):
    write(tmp_path, {"accelfarm.json": script("for n in $(seq 3000); do echo tick $n; sleep 0.1; done")})
    build = farm.spawn("build", cwd=tmp_path)
    page = next(match for line in build.stderr if (match := re.fullmatch(r"x86-avx512: (http\S+)\n", line)))[1]
    browser.get(page)
    assert browser.texts("h1") == ["Log in"] and "tick" not in browser.page_source
    browser.get(farm.run(*browser.texts("pre")[0].split()[1:]).stdout)
    assert browser.current_url == page
    browser.await_text("tick", ".lines")
    browser.await_text("running", ".badge")
    later = len(browser.texts(".line")) + 10
    browser.await_text(f"tick {later}", ".lines")
    assert [line for line in browser.texts(".line") if line.startswith("tick")][:later] == [
        f"tick {n + 1}" for n in range(later)
    ]

    farm.run("cancel", page.rpartition("/")[2])
    browser.await_text("cancelled by 'owner'", ".notice")
    farm.finish(build, 1)


def test_a_job_shows_its_units_and_hands_over_its_artifacts(farm, browser, tmp_path):
    project = library(tmp_path / "project", one='#include "n.h"\nint one = N;', two="int two;")
    farm.build(write(project, {"n.h": "#define N 1"}))
    job = farm.build_one(write(project, {"n.h": "#define N 2"}))
    browser.log_in(farm, job["id"])
    browser.await_text("1 ran, 1 cached", ".facts")
    browser.await_text("one.c: ", ".named.units")
    browser.await_text(job["worker"], ".band:has(.named.units)")
    (miss,) = (row for row in browser.texts("tbody tr") if ".c" in row)
    assert miss.startswith("one.cn.h changedcompared with the earlier run of this command" + job["worker"])
    browser.await_text("s390x", "td .chips")

    browser.click("libk.a")
    browser.click("Download, signed")
    assert browser.download("libk.a") == (project / "accelfarm-out/s390x/libk.a").read_bytes()
    browser.download("s390x.provenance.json")
    write(browser.downloads, {"a.provenance.json": "{}", "other.a": "other"})
    browser.await_text("accelfarm verify FILE", "dd code")
    assert job["id"] in farm.run("verify", "libk.a", cwd=browser.downloads).stdout
    farm.run("verify", "other.a", cwd=browser.downloads, status=1)

    farm.run("purge", job["id"])
    browser.refresh()
    browser.await_text("purged the job", ".notice")
    assert "Artifacts" not in browser.texts("h2")


def test_a_failed_job_shows_its_tests_and_what_its_program_needs(farm, browser, tmp_path):
    text = html.escape(MARKUP + "x" * 200)
    failed = f'<testcase name="{text}" time="1.5"><failure>/accelfarm/src/a.c:3 {text}</failure></testcase>'
    good = '<testcase name="good"/>' * 1004
    write(tmp_path, {"in": f"<testsuite>{good}{failed}</testsuite>", "app.c": "int main(void) {}"})
    link = "$CC app.c -Wl,--no-as-needed -lcudart -o $PREFIX/app; cp in junit.xml; false"
    manifest = script(link, reports=["junit.xml", "$PREFIX/app"], targets={"cuda": {}})
    job = farm.build_one(write(tmp_path, {"accelfarm.json": manifest}), status=1)
    browser.log_in(farm, job["id"])
    browser.await_text("1,004 passed, 1 failed, 0 skipped", "header")
    assert browser.texts("h2")[0] == "Tests" and browser.texts("td .badge") == ["failed"]
    browser.click("Show more: 999 are left")
    browser.await_text("passed", "td .badge")
    assert browser.texts("pre.message") == [f"a.c:3 {MARKUP}{'x' * 200}"] and not browser.texts(".planted")
    browser.await_text("1.5 s", "td")
    browser.await_text("have 5 more", ".note")
    browser.await_text("Only on the farm: libcudart.so", "td")
    browser.await_text("not signed", "header")
    browser.click("junit.xml")
    assert browser.download("junit.xml") == (tmp_path / "in").read_bytes()
    browser.emulate(360, 700)
    assert not browser.overflowing()


def test_a_failed_job_opens_at_its_first_error_in_colour(farm, browser, tmp_path):
    noise = "".join(f'#warning "error: this is only warning {n}"\n' for n in range(150))
    job = farm.build_one(
        library(tmp_path, bad=f"{noise}int f(void) {{ return missing; }}\n" + "int 1;\n" * 150), status=1
    )
    browser.log_in(farm, job["id"])
    browser.await_text("missing", ".line.error.marked")
    assert browser.texts(".line.error .colour-1.bold") == ["error: "]
    assert browser.has_in_view(".line.error")
    browser.click("End")
    assert not browser.has_in_view(".line.error")
    browser.click("First error")
    assert browser.has_in_view(".line.error")

    browser.element(".log input").send_keys('WARNING 7"', Keys.ENTER)
    browser.await_text('warning 7"', ".line.marked")
    shared = browser.current_url
    browser.get("about:blank")
    browser.get(shared)
    browser.await_text('warning 7"', ".line.marked")
    browser.click("Download")
    assert browser.download(f"{job['id']}.log") == Caller(farm).call("GET", f"/v1/jobs/{job['id']}/log").body


def test_markup_and_escapes_stay_text(farm, browser, tmp_path):
    name = f"{MARKUP}\x1b[31m\u202e.html"
    page = "<script>document.title = 'ran'</script>"
    printed = f"{MARKUP}\x1b]8;;javascript:alert(1)\x07link\x1b]8;;\x07 \x1b[2J\x1b]0;title\x07\x07 old\n1%\r100%\r\n"
    steps = ['cat printed; cp made/* "$PREFIX"', 'printf \'\\377\\n\'; cd made; cp /dev/null "$ODD.c"; $CC -c "$ODD.c"']
    manifest = script(*steps, env={"ODD": MARKUP, "UNIQUE": unique()})
    project = write(tmp_path, {"accelfarm.json": manifest, "printed": printed, f"made/{name}": page})
    job = farm.build_one(project)
    # A job's name cannot hold markup; the pages must not count on that.
    assert Caller(farm).call("POST", "/v1/jobs", {"target": MARKUP, "source": job["source"]}).status == 400
    farm.sql(f"UPDATE jobs SET name = '{MARKUP}', message = '{MARKUP}' WHERE id = '{job['id']}'")
    scope = "<b/class=planted>"
    Token(farm, "cache", "--scope", scope).run("cache", "save", MARKUP, "printed", cwd=project)

    def check(text, selector):
        browser.await_text(text, selector)
        assert not browser.texts(".planted, main img, main script, a[href^=javascript]")

    browser.log_in(farm, job["id"])
    check(MARKUP, "h1")
    check(f"{MARKUP}.c", ".named.units")
    check("\ufffd", ".line")
    assert {f"{MARKUP}link ␇ old", "100%"} <= set(browser.texts(".line"))
    check(f"{MARKUP}␛[31m\ufffd.html", "td a")
    before = set(browser.downloads.iterdir())
    browser.get(browser.element("td a").get_attribute("href"))
    (saved,) = wait_until(lambda: set(browser.downloads.glob("*.html")) - before)
    assert browser.download(saved.name).decode() == page and browser.title != "ran"

    for target in ("/", "/jobs", f"/jobs?key={MARKUP}&x=", "/cache"):
        browser.get(farm.url + target)
        check({"/cache": scope}.get(target, "No job matches" if "?" in target else MARKUP), "main")
    browser.element("td a[href*=planted]").click()
    check(MARKUP, "td")
    browser.get(f"{farm.url}/v1/jobs/{job['id']}/artifact?path={MARKUP}")
    check(MARKUP, ".detail")


def test_the_policy_stops_a_script_that_would_parse_html(farm, browser):
    browser.log_in(farm)
    assert "TrustedHTML" in browser.execute_script(
        "try { document.body.innerHTML = '<b>' } catch (e) { return e.message }"
    )
    assert browser.complaints()


def test_jobs_are_filtered_and_paged_by_keyboard(farm, browser, tmp_path):
    key = farm.add_key("build")
    git(write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a")}), "init", "--quiet")
    head = commit(tmp_path)
    first = key.build_one(tmp_path, "--git", f"file://{tmp_path}")
    body = {"target": "x86-avx512", "source": {"tree": first["source"]["tree"]}}
    ids = [first["id"], *(Caller(key).call("POST", "/v1/jobs", body).json["id"] for _ in range(55))][::-1]
    farm.build(tmp_path)

    def await_rows(expected):
        wait_until(lambda: browser.texts("td.lead code") == expected, 60)

    browser.log_in(farm)
    ActionChains(browser).send_keys(Keys.TAB * 4, Keys.ENTER).perform()
    browser.await_text("Jobs", "h1")
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER, Keys.TAB, "x", Keys.TAB, "su", Keys.TAB, key.name).perform()
    await_rows(ids[:50])
    assert browser.current_url == f"{farm.url}/jobs?target=x86-avx512&state=succeeded&key={key.name}"
    assert browser.switch_to.active_element.get_attribute("name") == "key"
    browser.element(".pager a").send_keys(Keys.ENTER)
    await_rows(ids[50:])
    assert browser.texts(".pager a") == ["Newest"]
    browser.element("[name=commit]").send_keys(head[:7].upper())
    await_rows([first["id"]])
    for narrower in ("state=failed", "target=s390x"):
        browser.get(f"{farm.url}/jobs?key={key.name}&{narrower}")
        browser.await_text("No job matches")
    browser.get(f"{farm.url}/jobs?key=+{key.name.upper()}+&state=cached&target=x86-avx512")
    await_rows(
        [job["id"] for job in key.json("jobs", "--limit=1000")["jobs"] if job["cached"] and job["id"] in ids][:50]
    )
    browser.await_text("cached", "option:checked")


def test_an_empty_farm_says_what_to_do_and_fills_in_live(farm, browser, tmp_path):
    namespace = unique()
    admin = farm.add_key("admin", "--namespace", namespace)
    browser.log_in(admin)
    for page, advice in {"jobs": "accelfarm build", "workers": "accelfarm-worker", "cache": "cache save"}.items():
        browser.get(f"{farm.url}/{page}")
        browser.await_text(advice, ".advice")
    browser.get(farm.url)
    browser.await_text("No worker is connected")
    browser.await_text("No jobs yet")

    worker = farm.add_worker("late", "--slots", "3", namespace=namespace)
    browser.await_text("0 of 3 slots busy", ".tile")
    library(tmp_path, a="int a;")
    for _ in range(4):
        admin.build(tmp_path)
    admin.run("cache", "save", "sources", "a.c", cwd=tmp_path)
    admin.run("cache", "restore", "sources", cwd=tmp_path)
    admin.run("cache", "restore", "absent", cwd=tmp_path, status=1)
    wait_until(lambda: browser.texts(".chart:first-child dd") == ["75%", "0%", "50%"], 60)
    assert len(browser.texts("td.lead code")) == 4 and not browser.texts(".advice")
    assert browser.texts(".chart:last-child dd")[0] != "0 s"
    browser.element(".plot").send_keys(Keys.LEFT * 3)
    assert browser.texts(".chart:first-child dd") == ["–"] * 3
    browser.click("Workers")
    browser.await_text("late", "td.lead")
    browser.await_text("z15", "details")
    worker.stop()
    browser.await_text("No worker is connected")


def test_pages_fit_a_phone_and_follow_its_dark_mode(farm, browser, tmp_path):
    job = farm.build_one(library(tmp_path, **{"long_" * 30: "int a;"}))
    farm.run("cache", "save", "k" * 300, "accelfarm.json", cwd=tmp_path)
    browser.log_in(farm)
    browser.emulate(320, 700, "dark")
    for page in ("", "jobs", f"jobs/{job['id']}", "workers", "cache", "cache?scope=main&tool=archive"):
        browser.get(f"{farm.url}/{page}")
        browser.element("tbody tr")
        assert not browser.overflowing(), page

    def brightness():
        return int(re.search(r"\d+", browser.element("body").value_of_css_property("background-color"))[0])

    assert brightness() < 50
    browser.emulate(360, 700, "light")
    assert brightness() > 200


def test_a_token_logs_in_over_tls_and_the_page_outlives_a_restart(start_farm, browser, tmp_path):
    farm = start_farm("--no-local-worker", *tls_options(tmp_path))
    secret = farm.run("token", "create", "wall", "--role", "read").stdout.strip()
    browser.get(f"{farm.url}/jobs?state=failed")
    browser.element("#token").send_keys("wrong", Keys.ENTER)
    browser.await_text("does not know the token")
    browser.element("#token").send_keys(secret, Keys.ENTER)
    browser.await_text("No job matches")
    (cookie,) = browser.get_cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
    assert secret not in json.dumps(cookie)

    farm.daemon.stop()
    browser.await_text("does not answer", "#trouble")
    farm.daemon.start()
    wait_until(lambda: browser.texts("#trouble") == [""], 60)
    browser.click("Log out")
    browser.await_text("Log in", "h1")
    browser.element("#token").send_keys(secret, Keys.ENTER)
    browser.await_text("wall in default", ".viewer")
    farm.run("token", "revoke", "wall")
    browser.await_text("the token 'wall' was revoked")


def test_the_overview_shows_why_slurm_starts_no_worker(farm, browser):
    namespace, now = unique(), time.time_ns() // 1000
    columns = "id, namespace, target, partition_name, settings, most, memory, tended_at, failures, retry_at, message"
    values = f"'{namespace}', '{namespace}', 'cuda', 'gpu', '', 4, 0, {now + 10**9}, 2, {now}, 'invalid partition'"
    farm.sql(f"INSERT INTO slurm_pools ({columns}) VALUES ({values})")
    browser.log_in(farm.add_key("read", "--namespace", namespace))
    browser.await_text("cudagpu004invalid partition2 failures", "tr")
    assert "No worker is connected" not in browser.texts("main")[0]


def test_a_login_keeps_the_page_and_its_line(farm, browser, tmp_path):
    job = farm.build_one(write(tmp_path, {"accelfarm.json": script("seq 500; touch $PREFIX/a")}))
    secret = Token(farm, "read").secret
    for page in (f"/jobs/{job['id']}#L120", "/jobs?state=failed&key=a+b"):
        browser.get(farm.url + page)
        browser.element("#token").send_keys("wrong", Keys.ENTER)
        browser.await_text("does not know the token")
        command = shlex.split(browser.texts("pre")[0])
        browser.element("#token").send_keys(secret, Keys.ENTER)
        browser.element(".viewer")
        assert browser.current_url == farm.url + page
        browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
        link = farm.run(*command[1:]).stdout
        for _ in range(2):
            browser.get("about:blank")
            browser.get(link)
            browser.element(".viewer")
            assert browser.current_url == farm.url + page
        if "#" in page:
            wait_until(lambda: browser.has_in_view(".line.marked[data-line='120']"), 30)
        browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
        browser.get("about:blank")
    browser.emulate(320, 700)
    browser.get(f"{farm.url}/jobs?key={unique()}")
    assert not browser.overflowing()
    browser.get(farm.url + "/jobs?key=';id;$(id)")
    assert len(shlex.split(browser.texts("pre")[0])) <= 3 and "$" not in browser.texts("pre")[0]


def test_logging_out_of_a_session_that_has_ended_leads_back_in(farm, browser):
    browser.log_in(farm)
    browser.get(f"{farm.url}/jobs/0")
    browser.await_text("No such job")
    farm.sql("DELETE FROM sessions")
    browser.click("Log out")
    browser.element("#token").send_keys(Token(farm, "read").secret, Keys.ENTER)
    browser.await_text("Overview", "h1")


def test_a_daemon_that_hangs_shows(farm, browser):
    browser.log_in(farm)
    browser.element(".tile")
    with frozen(farm):
        browser.await_text("does not answer", ".stale #trouble")
    wait_until(lambda: not browser.texts(".stale"), 30)


def test_a_finger_reads_charts_times_and_the_timeline(farm, browser, tmp_path):
    job = farm.build_one(library(tmp_path, a="int a;"))
    browser.emulate(390, 720)
    browser.log_in(farm, job["id"])
    browser.await_text("a.c", ".named")
    browser.tap(".band svg:has(.named)", 0.02)
    browser.await_text("a.c: ", ".caption")
    browser.tap("time")
    browser.await_text(time.strftime("%Y"), "time")
    browser.get(farm.url)
    browser.tap(".plot", 0.1)
    time.sleep(0.3)
    assert browser.texts("figcaption span")[0].startswith("from ") and set(browser.texts(".chart:first-child dd")) == {
        "–"
    }


def test_a_search_finds_scopes_and_keys_in_any_case(farm, browser):
    place = f"--namespace={unique()}"
    tokens = {scope: Token(farm, "cache", place, f"--scope={scope}") for scope in ("main", "PR-1", "pr-2")}
    for scope, token in tokens.items():
        token.call("PUT", f"/cache/gradle/Deps_{len(scope)}{scope[0]}", b"x")
    browser.log_in(farm.add_key("admin", place))
    searches = {
        "match=+pr-1+": ["PR-1"],
        "match=+EPS_4": ["Deps_4P", "Deps_4m", "Deps_4p"],
        "scope=main&tool=gradle&match=deps+": ["Deps_4m"],
    }
    for search, found in searches.items():
        browser.get(f"{farm.url}/cache?{search}")
        wait_until(lambda found=found: browser.texts("td.lead") == found, 30)

    def scopes(query):
        return [entry["scope"] for entry in tokens["pr-2"].call("GET", f"/v1/cache/search?{query}").json["entries"]]

    assert [scopes("text=deps"), scopes("text=deps&scope=PR-1"), scopes("text=%25")] == [["main", "pr-2"], [], []]


def test_figures_are_never_rounded_into_a_lie(farm, browser):
    browser.log_in(farm)
    shown = browser.execute_async_script(
        """import("/assets/format.js").then(({percent, size}) => arguments[0](
            [...[0, 0.001, 0.5, 0.996, 0.99999, 1].map(percent),
             ...[0, 1023, 1024, 1048575, 2 ** 30 - 1].map(size)]))"""
    )
    assert shown == ["0%", "0.1%", "50%", "99.6%", "99.9%", "100%", "0 B", "1023 B", "1 KiB", "1 MiB", "1 GiB"]


def test_a_source_that_is_compiled_twice_has_two_rows(farm, browser, tmp_path):
    steps = ["$CC -c a.c -o $BUILD/static.o", "$CC -O1 -fPIC -c a.c -o $BUILD/shared.o", "cp $BUILD/*.o $PREFIX"]
    job = farm.build_one(write(tmp_path, {"accelfarm.json": script(*steps), "a.c": f"int {unique()};"}))
    browser.log_in(farm, job["id"])
    wait_until(lambda: len(browser.texts(".named")) == 2, 30)
    assert sorted(text for text in browser.texts("td.lead") if "a.c" in text) == ["a.cfor shared.o", "a.cfor static.o"]
    slowest = farm.json("why", job["id"])["slowest"]
    assert sorted((row["output"], row["runs"]) for row in slowest) == [("shared.o", 1), ("static.o", 1)]
