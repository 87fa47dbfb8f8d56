// A log of any size, by line. It is kept in blocks of whole lines, so that a million lines are not a million strings.

import { plain } from "./ansi.js";
import { ErrorFinder } from "./log_errors.js";

const BLOCK = 1 << 16;
const BUSY_MILLISECONDS = 30;

export const patternFor = (text) => new RegExp(text.replace(/[^\w\s]/g, "\\$&"), "i");

function countLines(text, end = text.length) {
  let lines = 0;
  for (let at = text.indexOf("\n"); at >= 0 && at < end; at = text.indexOf("\n", at + 1)) lines++;
  return lines;
}

export class LogText {
  #blocks = [];
  #ended = 0;
  #rest = "";
  errors = new ErrorFinder();

  get length() {
    return this.#ended + (this.#rest ? 1 : 0);
  }

  add(text) {
    let from = 0;
    for (const last = text.lastIndexOf("\n"); from <= last; ) {
      const to = text.indexOf("\n", Math.min(from + BLOCK, last)) + 1;
      this.#addBlock(this.#rest + text.slice(from, to));
      [this.#rest, from] = ["", to];
    }
    this.#rest += text.slice(from);
  }

  finish() {
    if (this.#rest) this.add("\n");
  }

  #addBlock(text) {
    this.errors.read(text, (start) => this.#ended + countLines(text, start));
    const count = countLines(text);
    this.#blocks.push({ text, first: this.#ended, count });
    this.#ended += count;
  }

  // The lines from one index up to another.
  slice(from, to) {
    const lines = this.#blocks
      .filter(({ first, count }) => first < to && first + count > from)
      .flatMap(({ text, first, count }) =>
        text.split("\n", Math.min(count, to - first)).slice(Math.max(0, from - first)),
      );
    return to > this.#ended && from <= this.#ended && this.#rest ? [...lines, this.#rest] : lines;
  }

  // The index of the first line at `from` or after it that holds the text, or null.
  async find(wanted, from) {
    const pattern = patternFor(wanted);
    let rested = performance.now();
    for (const { text, first, count } of this.#blocks) {
      if (performance.now() - rested > BUSY_MILLISECONDS) {
        await new Promise((go) => setTimeout(go));
        rested = performance.now();
      }
      const searched = first + count > from ? plain(text) : "";
      if (!pattern.test(searched)) continue;
      const found = searched.split("\n", count).findIndex((line, index) => first + index >= from && pattern.test(line));
      if (found >= 0) return first + found;
    }
    return null;
  }
}
