// Finds the line of a log that best says why its job failed: the first of the surest kind.

import { plain } from "./ansi.js";

// Only so much of a line is searched, which keeps the search linear.
const SEARCHED = 2000;
const SUSPECT = /(?<!W)error|fatal|FAIL|undefined|multiple definition|cannot find|unable to find|\*\*\*|not found/gi;
// Source behind a bar, a step behind "$" and the totals of automake's tests may hold any word.
const QUOTATION = /^ *\d* \| |^\$ |^# [A-Z]+: /;
// Of these words in a line, the first says what it is. The rest is its text.
const SEVERITY = /(?:^|[\s:])(?:([Ww]arning|note|remark)|\w*Error|error|ERROR|fatal)(?: #?[\w-]+|\[\w+\])? *:/;

const KINDS = [
  // A compiler, an assembler, a linker, CMake or a test names the fault.
  [
    /(:\d+:|\(\d+\):|, line \d+;) +(fatal |catastrophic |internal compiler )?([Ee]rror|fatal)( #?[\w-]+)? *:/,
    /:\d+:\d+: (ERROR|Fatal Error):|^(Fatal )?Error: .* at \(1\)/,
    /^(nvcc|ptxas|nvlink|fatbinary) +(error|fatal) *:/,
    /(^|[/-])(cc1\w*|f951|g?cc|[gc]\+\+|gfortran|clang(\+\+)?|icp?x|ld(\.\w+)?|lld|mold)(-[\d.]+)?: (fatal )?error: (?!linker command)/,
    /undefined reference to|multiple definition of|\bld(\.\w+)?: cannot find /,
    /^CMake Error|^configure: error: /,
    /^(FAIL|XPASS): \S|^ *\d+\/\d+ +Test +#\d+: .*(\*\*\*(Failed|Exception|Timeout|Not Run)|Subprocess aborted)/,
  ],
  // A build tool or the shell does.
  [/: \*\*\* (No rule to make|No targets|missing separator)|^ninja: error: |: (command )?not found$/],
  // Any program complains. Builds go on after many of these, such as git's.
  [SEVERITY],
  // Something failed.
  [/^FAILED:|: \*\*\* /],
];

function kindOf(line) {
  if (QUOTATION.test(line) || SEVERITY.exec(line)?.[1]) return -1;
  return KINDS.findIndex((patterns) => patterns.some((pattern) => pattern.test(line)));
}

export class ErrorFinder {
  #kind = KINDS.length;
  // The index of the line, or null.
  line = null;

  // No later line can take its place.
  get isSure() {
    return this.#kind === 0;
  }

  // `text` is of whole lines. `lineAt` gives the index of the one that starts at an offset.
  read(text, lineAt) {
    SUSPECT.lastIndex = 0;
    for (let match = SUSPECT.exec(text); match && !this.isSure; match = SUSPECT.exec(text)) {
      const [start, end] = [text.lastIndexOf("\n", match.index) + 1, text.indexOf("\n", match.index)];
      const kind = kindOf(plain(text.slice(start, Math.min(end, start + SEARCHED))).trimEnd());
      if (kind >= 0 && kind < this.#kind) [this.#kind, this.line] = [kind, lineAt(start)];
      SUSPECT.lastIndex = end;
    }
  }
}
