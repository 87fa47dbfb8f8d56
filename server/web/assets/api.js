// Calls the farm, and keeps calling while the page is in view.

const POLL_MILLISECONDS = 2000;
const REFUSED_MILLISECONDS = 60000;
// A daemon that hangs refuses nothing. After the first the page says so, and after the second it asks anew.
const SILENT_MILLISECONDS = 5000;
const GIVE_UP_MILLISECONDS = 60000;

export const query = Object.fromEntries(new URLSearchParams(location.search));

export function address(path, parameters = {}) {
  const text = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return text ? `${path}?${text}` : path;
}

// Keeps the page's address true to what it shows, so that it can be shared.
export function setQuery(changes) {
  history.replaceState(null, "", address(location.pathname, Object.assign(query, changes)));
}

// A browser has six connections to a host. Tabs in the background must not hold them all with long polls.
let inView = new AbortController();
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) return;
  inView.abort();
  inView = new AbortController();
});

export async function request(path, parameters) {
  const signal = parameters?.wait ? inView.signal : AbortSignal.timeout(GIVE_UP_MILLISECONDS);
  const silence = new Error("no answer yet");
  const timer = setTimeout(() => showTrouble(silence, silence), SILENT_MILLISECONDS + 1000 * (parameters?.wait ?? 0));
  const reply = await fetch(address(path, parameters), { signal }).finally(() => {
    clearTimeout(timer);
    showTrouble(silence, null);
  });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `HTTP status ${reply.status}`), { status: reply.status, ...problem });
}

export async function get(path, parameters) {
  return (await request(path, parameters)).json();
}

const troubles = new Map();

function showTrouble(owner, error) {
  if (error) troubles.set(owner, error);
  else troubles.delete(owner);
  const [first] = troubles.values();
  const banner = document.getElementById("trouble");
  const said = first?.request_id && `The farm says: ${first.message} (request ${first.request_id})`;
  const text = first ? said || "The farm does not answer, so this page may be out of date. Trying again…" : "";
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !first;
  document.body.classList.toggle("stale", Boolean(first && !said));
}

function whenInView() {
  return document.hidden && new Promise((go) => document.addEventListener("visibilitychange", go, { once: true }));
}

// Runs `step` again and again, until it gives false. The result is a function that makes it run now.
export function repeat(step, pause = POLL_MILLISECONDS) {
  let wake = () => {};
  (async () => {
    for (let going = true; going; await whenInView()) {
      const woken = new Promise((go) => {
        wake = go;
      });
      let wait = pause;
      try {
        going = (await step()) !== false;
        showTrouble(step, null);
      } catch (error) {
        if (error.status === 401) return location.reload();
        if (error.name !== "AbortError") showTrouble(step, error);
        if (!error.status && error.name !== "AbortError") console.warn(error);
        // Each refusal is a line in the farm's log.
        wait = error.status < 500 ? REFUSED_MILLISECONDS : POLL_MILLISECONDS;
      }
      await Promise.race([woken, new Promise((go) => setTimeout(go, wait))]);
    }
  })();
  return () => wake();
}
