// Numbers and names as people read them.

export const sum = (list, pick = (value) => value) => list.reduce((total, item) => total + pick(item), 0);

export const number = (value) => value.toLocaleString("en");

export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

// Only all is 100%, and only none is 0%.
export function percent(share) {
  const whole = Math.round(share * 100);
  if (whole === 100 && share < 1) return `${Math.floor(share * 1000) / 10}%`;
  return whole === 0 && share > 0 ? `${Math.ceil(share * 1000) / 10}%` : `${whole}%`;
}

export function size(bytes) {
  let [value, power] = [bytes, 0];
  for (; Math.round(value) >= 1024 && power < 4; power++) value /= 1024;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const pair = (whole, large, small) =>
    `${Math.floor(whole / 60)} ${large}${whole % 60 ? ` ${whole % 60} ${small}` : ""}`;
  if (seconds <= 0) return "0 s";
  if (seconds < 0.9995) return `${Math.max(1, Math.round(seconds * 1000))} ms`;
  if (seconds < 59.5) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 3599.5) return pair(Math.round(seconds), "min", "s");
  return seconds < 360000 ? pair(Math.round(seconds / 60), "h", "min") : `${number(Math.round(seconds / 3600))} h`;
}

export function age(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : `${count(Math.floor(minutes / 1440), "day")} ago`;
}

// Shows control characters, and those that reorder text, in place of obeying them.
export function visible(text) {
  return String(text).replace(/(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (control) =>
    control < " " ? String.fromCharCode(0x2400 + control.charCodeAt(0)) : "\ufffd",
  );
}

// A job's sources lie at a fixed path, which means nothing to their author.
export const withoutRoot = (text) => text.replaceAll("/accelfarm/src/", "");

export const sourceName = (path) => visible(withoutRoot(path));

// A command that names no output has only its folder.
export const outputLabel = (path) =>
  path.endsWith("/") ? `in ${visible(path)}` : `for ${sourceName(path.replace("/accelfarm/build/", ""))}`;
