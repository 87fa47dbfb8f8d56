"""The CI cache: beside nginx, and with entries at full size."""

import contextlib
import os
import random
import re
import statistics
import sys
import time

from caching import MIB, Token, Wire, peak_memory, tls_options, write_noise
from harness import Farm, tool, unique, write
from web_server import running_nginx

# As many as accelfarmd has I/O threads.
THREADS = min(max(len(os.sched_getaffinity(0)), 2), 8)
ROUNDS, SECONDS, CONNECTIONS = 5, 2, 32
# So many entries take most of a round to read once.
MANY = 20_000

NGINX = """
daemon off; {user} worker_processes {threads}; pid pid; error_log stderr;
events {{}}
http {{
    access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{ listen 127.0.0.1:{port} reuseport{tls}; root root; dav_methods PUT; client_max_body_size 0; }}
}}
"""
GET = """
local requests, at = {{}}, 0
function init() for n = 1, {count} do requests[n] = wrk.format("GET", "/cache/gradle/{name}" .. n) end end
function request() at = at % {count} + 1 return requests[at] end
"""
# Each body is new, so that none is stored already.
PUT = """
local at, filler = 0, string.rep("x", 65536 - 48)
function request()
    at = at + 1
    local name = string.format("{name}%015d", at)
    return wrk.format("PUT", "/cache/gradle/" .. name, nil, name .. filler)
end
"""


def rate(folder, url, token, script):
    write(folder, {"load.lua": script})
    os.sync()
    load = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}", "-H", f"Authorization: Bearer {token.secret}"]
    output = tool(*load, "-s", folder / "load.lua", url)
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return float(re.search(r"Requests/sec: +([\d.]+)", output)[1])


def compare(work, folder, urls, token, make_script, count=ROUNDS):
    rounds = [[rate(folder, url, token, make_script()) for url in urls] for _ in range(count)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{work:34} {ours:9.0f} /s  {f'nginx, {THREADS} workers':24} {theirs:9.0f} /s  ratio {ours / theirs:5.2f}",
        flush=True,
    )


def beside_nginx(folder, loads, tls=()):
    write(folder / "nginx", {"root/cache/gradle/-": ""})
    user = "user root;" if os.geteuid() == 0 else ""
    secure = f" ssl; ssl_protocols TLSv1.3; ssl_certificate {tls[1]}; ssl_certificate_key {tls[3]}" if tls else ""
    farm = Farm(folder / "farm", "--no-local-worker", *tls)
    with contextlib.ExitStack() as stack:
        stack.callback(farm.stop)
        url = stack.enter_context(running_nginx(folder / "nginx", NGINX, user=user, threads=THREADS, tls=secure))
        urls, token = (farm.url, url.replace("http:", "https:") if tls else url), Token(farm, "cache")
        for label, size, count in loads:
            name = unique()
            for number in range(1, count + 1):
                body = random.randbytes(size)
                assert token.call("PUT", f"/cache/gradle/{name}{number}", body).status == 201
                (folder / f"nginx/root/cache/gradle/{name}{number}").write_bytes(body)
            script = GET.format(name=name, count=count)
            if count >= MANY:
                compare(f"GET {label}, each for the first time", folder, urls, token, lambda script=script: script, 1)
            compare(f"GET {label}, {count:,} entries", folder, urls, token, lambda script=script: script)
        compare("PUT 64 KiB", folder, urls, token, lambda: PUT.format(name=unique()))


def nginx(folder):
    beside_nginx(folder, (("1 MiB", MIB, 200), ("4 KiB", 4096, 1000), ("4 KiB", 4096, 30_000)))


def nginx_tls(folder):
    beside_nginx(folder, (("1 MiB", MIB, 200), ("16 KiB", 16384, 20_000)), tls_options(folder))


def insertion(folder):
    farm = Farm(folder / "farm", "--no-local-worker")
    try:
        token = Token(farm, "cache")
        write(folder / "a", {f"{n % 32}/{n}": random.randbytes(MIB // 16) for n in range(4096)})
        write_noise(folder / "a/large", 768)
        token.run("cache", "save", "one", "a", cwd=folder)
        write_noise(folder / "a/large", 768, insert_at=100)
        with Wire(farm) as wire:
            token.run("cache", "save", "two", "a", cwd=folder, env=wire.env)
    finally:
        farm.stop()
    print(
        f"1 GiB saved again after an insertion: {wire.passed / MIB:.1f} MiB on the wire, {wire.passed / 1024 / MIB:.2%}"
    )


def large(folder):
    farm = Farm(folder / "farm", "--no-local-worker")
    try:
        token = Token(farm, "cache")
        write_noise(folder / "a/large", 5120)
        for command in (["save", "k", "large", "--dir", folder / "a"], ["restore", "k", "--dir", folder / "b"]):
            with Wire(farm, limit=3072 * MIB) as wire:
                started = time.perf_counter()
                measure = ["/usr/bin/time", "-f", "%M", "-o", folder / "peak"]
                tool(*measure, token.program, "cache", *command, env=token.env | wire.env)
            assert wire.reached.is_set()
            print(
                f"5 GiB {command[0]}, cut at 3 GiB: {time.perf_counter() - started:.0f} s,"
                f" {wire.passed / MIB:.0f} MiB on the wire; client {int((folder / 'peak').read_text()) / 1024:.0f} MiB,"
                f" daemon {peak_memory(farm.daemon.process.pid) / MIB:.0f} MiB",
                flush=True,
            )
        tool("cmp", folder / "a/large", folder / "b/large")
    finally:
        farm.stop()


# The last takes minutes and 20 GB of disk, so it runs only when it is named.
BENCHMARKS = [nginx, nginx_tls, insertion] + [large] * ("large" in sys.argv)
