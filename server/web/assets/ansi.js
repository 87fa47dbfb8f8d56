// Turns a line of a terminal's text into spans. Colours are kept, and every other escape is dropped.

import { h } from "./dom.js";
import { visible } from "./format.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])/g;
const MAX_SPANS = 60;

export const plain = (text) => text.replace(ESCAPE, "");

// Of 256 colours, and of 24 bits, the nearest among the sixteen that the style sheet keeps legible.
function extendedColour(codes) {
  const [mode, first] = codes.splice(0, 2);
  if (mode === 5 && first < 16) return first;
  if (mode === 5 && first >= 232) return undefined;
  const levels =
    mode === 5 ? [36, 6, 1].map((unit) => Math.floor((first - 16) / unit) % 6) : [first, ...codes.splice(0, 2)];
  return levels.reduce((bits, level, index) => bits | ((level > Math.max(...levels) * 0.6) << index), 0);
}

function restyle(before, parameters) {
  let style = { ...before };
  for (const codes = parameters.split(/[;:]/).map(Number); codes.length; ) {
    const code = codes.shift();
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style.bold = code === 1;
    else if (code === 4 || code === 24) style.underline = code === 4;
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style.colour = code % 10;
    else if (code === 38) style.colour = extendedColour(codes);
    else if (code === 39) style.colour = undefined;
    else if (code === 48) extendedColour(codes);
  }
  return style;
}

function span(text, { bold, underline, colour }) {
  const classes = [bold && "bold", underline && "underline", colour >= 0 && `colour-${colour % 8}`].filter(Boolean);
  return text && classes.length ? h("span", { class: classes.join(" ") }, visible(text)) : visible(text);
}

// Gives the nodes, and the style that the next line starts in.
export function colour(line, start) {
  const nodes = [];
  let [style, at] = [start, 0];
  for (const match of line.matchAll(ESCAPE)) {
    if (nodes.length >= MAX_SPANS) return [[...nodes, visible(plain(line.slice(at)))], {}];
    if (match.index > at) nodes.push(span(line.slice(at, match.index), style));
    if (match[2] === "m") style = restyle(style, match[1]);
    at = match.index + match[0].length;
  }
  return [[...nodes, span(line.slice(at), style)], style];
}
