// A log of any size, by line. It is kept in blocks of whole lines, so that a million lines are not a million strings.

import { plain } from "./ansi.js";

const BLOCK = 1 << 16;
// Only so much of a line is searched for an error, which keeps the search linear.
const SEARCHED = 2000;
const BUSY_MILLISECONDS = 30;
const SUSPECT = /(?<!W)error\b|undefined reference|multiple definition|fatal|FAILED:|\*\*\* |not found/gi;
// What a compiler or a linker says counts before a build tool's word that something failed.
const DIAGNOSIS =
  /(^|[\s:])([Ee]rror|ERROR|fatal)( #?[\w-]+|\[\w+\])? *:|undefined reference to|multiple definition of|^CMake Error/;
// Source behind a bar, a step behind "$" and the text of a warning may hold any word.
const QUOTATION = /^ *\d* \| |^\$ |\bwarning: /;
const FAILURE = /^FAILED:|: \*\*\* |: (command )?not found$/;

function countLines(text, end = text.length) {
  let lines = 0;
  for (let at = text.indexOf("\n"); at >= 0 && at < end; at = text.indexOf("\n", at + 1)) lines++;
  return lines;
}

export class LogText {
  #blocks = [];
  #ended = 0;
  #rest = "";
  #diagnosis = null;
  #failure = null;

  get length() {
    return this.#ended + (this.#rest ? 1 : 0);
  }

  // The index of its line, or null.
  get firstError() {
    return this.#diagnosis ?? this.#failure;
  }

  get hasDiagnosis() {
    return this.#diagnosis !== null;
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
    this.#findError(text);
    const count = countLines(text);
    this.#blocks.push({ text, first: this.#ended, count });
    this.#ended += count;
  }

  #findError(text) {
    SUSPECT.lastIndex = 0;
    for (let match = SUSPECT.exec(text); match && this.#diagnosis === null; match = SUSPECT.exec(text)) {
      const [start, end] = [text.lastIndexOf("\n", match.index) + 1, text.indexOf("\n", match.index)];
      const line = plain(text.slice(start, Math.min(end, start + SEARCHED))).trimEnd();
      if (DIAGNOSIS.test(line) && !QUOTATION.test(line)) this.#diagnosis = this.#ended + countLines(text, start);
      else if (this.#failure === null && FAILURE.test(line)) this.#failure = this.#ended + countLines(text, start);
      SUSPECT.lastIndex = end;
    }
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
    const pattern = new RegExp(wanted.replace(/[^\w\s]/g, "\\$&"), "i");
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
