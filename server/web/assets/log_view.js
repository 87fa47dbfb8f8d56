// A job's log. The browser holds all of it, and shows a window of lines.

import { colour, plain } from "./ansi.js";
import { repeat, request } from "./api.js";
import { h, render, save } from "./dom.js";
import { count, number, size, withoutRoot } from "./format.js";
import { LogText, patternFor } from "./log_text.js";

const WINDOW = 400;
const LONG_LINE = 1000;
const LONGEST_LINE = 200000;
// Of a match in a long line, so that it is in the first rows even on a phone.
const BEFORE_MATCH = 120;
const WAIT_SECONDS = 20;
// After a reply of this size, more is waiting.
const FULL_REPLY = 1 << 20;
const GATHER_MILLISECONDS = 100;

// As on a terminal, what follows a carriage return replaces what came before it.
function lastStroke(line) {
  let end = line.length;
  while (line[end - 1] === "\r") end--;
  return line.slice(line.lastIndexOf("\r", end - 1) + 1, end);
}

export class LogView {
  element = h("section.card.log");
  #head = h("header");
  #pane = h("div.pane", { tabindex: 0, role: "region", "aria-label": "Log" });
  #text = new LogText();
  #pieces = [];
  #size = 0;
  #state = "";
  #complete = false;
  #first = 0;
  #following = true;
  #marked = null;
  #wanted = null;
  #unfolded = new Set();
  #searchNote = "";
  #match = null;
  #steering = true;
  #id;

  // Calls `onState` whenever the job's state is another.
  constructor(id, onState) {
    this.#id = id;
    this.element.append(this.#head, this.#pane);
    this.#pane.addEventListener("scroll", () => this.#noteScroll());
    addEventListener("hashchange", () => this.#readHash());
    // Once the reader has moved, the page scrolls only when asked to.
    for (const name of ["wheel", "pointerdown", "keydown"])
      addEventListener(
        name,
        () => {
          this.#steering = false;
        },
        { passive: true },
      );
    this.#readHash();
    const decoder = new TextDecoder();
    repeat(async () => {
      const parameters = { offset: this.#size, state: this.#state || "unknown", wait: WAIT_SECONDS };
      const reply = await request(`/v1/jobs/${id}/log`, parameters);
      const bytes = await reply.arrayBuffer();
      const before = this.#state;
      this.#state = reply.headers.get("Accelfarm-Job-State");
      this.#complete = reply.headers.get("Accelfarm-Log-Complete") === "?1";
      this.#size += bytes.byteLength;
      this.#pieces.push(new Blob([bytes]));
      this.#take(decoder.decode(bytes, { stream: !this.#complete }), before && bytes.byteLength >= FULL_REPLY);
      if (before && before !== this.#state) onState();
      if (bytes.byteLength < FULL_REPLY) await new Promise((go) => setTimeout(go, GATHER_MILLISECONDS));
      return !this.#complete;
    }, 0);
  }

  // While a job runs, only a sure error is one; and a job that did not fail has none.
  get #firstError() {
    const { line, isSure } = this.#text.errors;
    return this.#state === "failed" || (this.#state === "running" && isSure) ? line : null;
  }

  // Scrolls the page to the marked line, or to the end of a live log. What is above the log may have grown.
  keepInView() {
    if (!this.#steering) return;
    if (this.#following ? this.#state === "running" || this.#state === "failed" : this.#marked !== null) this.#reveal();
  }

  #reveal() {
    this.element.scrollIntoView({ block: "nearest" });
  }

  #readHash() {
    const line = Number(/^#L(\d+)$/.exec(location.hash)?.[1]);
    this.#wanted = line > 0 ? line - 1 : null;
    if (this.#wanted !== null && this.#wanted < this.#text.length) {
      this.#jump(this.#wanted);
      this.#reveal();
    }
  }

  #take(text, catchingUp) {
    this.#text.add(text);
    if (this.#complete) this.#text.finish();
    // A later diagnostic may yet count before a build tool's word of failure.
    const failed = this.#state === "failed" && (this.#complete || this.#text.errors.isSure) && this.#following;
    const goal = this.#wanted ?? (failed ? this.#firstError : null);
    if (goal !== null && goal < this.#text.length) this.#jump(goal);
    else if (catchingUp) this.#drawHead();
    else if (this.#following) this.#follow();
    else this.#draw();
    this.keepInView();
  }

  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#pane;
    const atEnd = scrollHeight - scrollTop - clientHeight < 30 && this.#first + WINDOW >= this.#text.length;
    if (atEnd === this.#following) return;
    this.#following = atEnd;
    this.#drawHead();
  }

  #follow() {
    this.#following = true;
    this.#first = Math.max(0, this.#text.length - WINDOW);
    this.#draw();
    this.#pane.scrollTop = this.#pane.scrollHeight;
  }

  // Puts the line that far down the pane.
  #show(index, share) {
    this.#following = false;
    this.#first = Math.max(0, Math.min(index - WINDOW / 2, this.#text.length - WINDOW));
    this.#draw();
    this.#pane.scrollTop = (this.#line(index)?.offsetTop ?? 0) - this.#pane.clientHeight * share;
  }

  #line(index) {
    return this.#pane.querySelector(`[data-line="${index + 1}"]`);
  }

  #jump(index) {
    [this.#marked, this.#wanted] = [index, null];
    this.#show(index, 0.25);
  }

  #go(index) {
    history.replaceState(null, "", `#L${index + 1}`);
    this.#jump(index);
    this.#reveal();
  }

  async #search(event) {
    event.preventDefault();
    const wanted = event.target.elements.text.value;
    if (!wanted) return;
    this.#searchNote = "Searching…";
    this.#drawHead();
    const found = (await this.#text.find(wanted, (this.#marked ?? -1) + 1)) ?? (await this.#text.find(wanted, 0));
    this.#searchNote = found === null ? "Not found" : "";
    this.#match = { index: found, pattern: patternFor(wanted) };
    this.#unfolded.delete(found);
    if (found === null) this.#drawHead();
    else this.#go(found);
  }

  #drawHead() {
    const [firstError, length] = [this.#firstError, this.#text.length];
    const button = (label, onclick, more) => h("button", { type: "button", onclick, ...more }, label);
    const toError = () => {
      this.#go(firstError);
      this.#pane.focus();
    };
    render(
      this.#head,
      h("h2", "Log ", h("span.soft.small", length > 0 && `${count(length, "line")}, ${size(this.#size)}`)),
      h(
        "div.tools",
        { hidden: length === 0 },
        h(
          "form",
          { role: "search", onsubmit: (event) => this.#search(event) },
          h("span.soft.small", { role: "status" }, this.#searchNote),
          h("input", { name: "text", type: "search", placeholder: "Find", "aria-label": "Find in the log" }),
        ),
        button("First error", toError, { class: "danger", hidden: firstError === null }),
        button("Start", () => this.#show(0, 1)),
        button(
          this.#complete ? "End" : "Follow",
          () => {
            this.#follow();
            this.#reveal();
          },
          {
            "aria-pressed": !this.#complete && String(this.#following),
          },
        ),
        button("Download", () => save(`${this.#id}.log`, this.#pieces)),
      ),
    );
  }

  // A line that was found starts near its match, where that would be folded away, overwritten or far down.
  #nearMatch(line, index) {
    if (index !== this.#match?.index || this.#unfolded.has(index)) return null;
    const { pattern } = this.#match;
    if (pattern.test(plain(lastStroke(line).slice(0, LONG_LINE)).slice(0, 3 * BEFORE_MATCH))) return null;
    const start = Math.max(0, plain(line).search(pattern) - BEFORE_MATCH);
    return (start > 0 ? "… " : "") + plain(line).slice(start);
  }

  #drawLine(line, index, style) {
    const whole = this.#nearMatch(line, index) ?? lastStroke(line);
    const shown = whole.slice(0, this.#unfolded.has(index) ? LONGEST_LINE : LONG_LINE);
    const [nodes, after] = colour(withoutRoot(shown), style);
    const unfold = () => {
      this.#unfolded.add(index);
      this.#draw();
    };
    const more = `… ${count(whole.length - shown.length, "more character")}`;
    const kinds = [index === this.#marked && "marked", index === this.#firstError && "error"];
    const element = h(
      "div.line",
      { id: `line-${index}`, "data-line": index + 1, class: kinds.filter(Boolean).join(" ") },
      h("a", { href: `#L${index + 1}`, tabindex: -1, "data-number": index + 1, "aria-label": `Line ${index + 1}` }),
      h("span", nodes, shown !== whole && h("button", { onclick: unfold, disabled: this.#unfolded.has(index) }, more)),
    );
    return [element, shown === whole ? after : {}];
  }

  #draw() {
    const { length } = this.#text;
    const end = Math.min(this.#first + WINDOW, length);
    let style = {};
    const lines = this.#text.slice(this.#first, end).map((line, offset) => {
      const [element, after] = this.#drawLine(line, this.#first + offset, style);
      style = after;
      return element;
    });
    // Lines that are still in the window keep their nodes, and with them a selection.
    const shown = this.#pane.querySelector(".lines");
    while (shown?.firstChild && shown.firstChild.dataset.line <= this.#first) shown.firstChild.remove();
    const more = (label, amount, onclick) =>
      h("button.more", { hidden: !amount, onclick }, `${number(amount)} ${label}`);
    const silence = this.#complete
      ? "There is no log: the job printed nothing, or it made room for newer logs."
      : "Nothing yet.";
    this.#pane.style.setProperty("--digits", String(end).length);
    render(
      this.#pane,
      more("earlier lines", this.#first, () => this.#show(this.#first, 0.8)),
      h("div.lines", lines),
      more("later lines", length - end, () => this.#show(end, 0.2)),
      length === 0 && h("p.note", silence),
    );
    this.#drawHead();
  }
}
