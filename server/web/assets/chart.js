// A chart of a few series over time. Pointing at it, a touch or the arrow keys, put one stretch's values in its legend.

import { h, render, svg } from "./dom.js";
import { sum } from "./format.js";

const HEIGHT = 100;
const TIME_TOPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4, 10, 20, 40, 60, 120, 240, 600, 1200, 2400, 3600];

export const roundTime = (seconds) => TIME_TOPS.find((top) => top >= seconds) ?? Math.ceil(seconds / 7200) * 7200;

function line({ kind, values }, top) {
  const point = (value, index) => `${index + 0.5} ${HEIGHT * (1 - value / top)}`;
  const known = (index) => typeof values[index] === "number";
  const path = (move) => values.map((value, index) => (known(index) ? move(point(value, index), index) : "")).join("");
  return [
    svg("path.line", { class: kind, d: path((at, index) => (known(index - 1) ? "L" : "M") + at) }),
    svg("path.dots", { class: kind, d: path((at, index) => (known(index - 1) && known(index + 1) ? "" : `M${at}h0`)) }),
  ];
}

function bars(series, top) {
  return series.map(({ kind, values }, level) => {
    const bar = (value, index) => {
      const base = HEIGHT * (1 - sum(series.slice(0, level), (below) => below.values[index]) / top);
      return value ? `M${index + 0.1} ${base}h0.8v${(-HEIGHT * value) / top}h-0.8z` : "";
    };
    return svg("path.bars", { class: kind, d: values.map(bar).join("") });
  });
}

function moment(seconds, step) {
  const clock = step < 86400 && { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = step >= 10800 && { month: "short", day: "numeric", timeZone: clock ? undefined : "UTC" };
  return new Date(seconds * 1000).toLocaleString("en", { ...day, ...clock });
}

// Gives a function that draws into `figure`. A series has a name, a class, its values (null for none) and a total.
// Its `detail`, if it has one, is given a function that picks from a list what is being shown.
export function chart(figure, { title, note, format, stacked, roundTop }) {
  let data;
  let chosen = null;

  function choose(index) {
    chosen = index === null ? null : Math.max(0, Math.min(index, data.series[0].values.length - 1));
    draw(data);
  }

  function draw(latest) {
    data = latest;
    const { series, start, step } = data;
    const length = series[0].values.length;
    const heights = stacked
      ? series[0].values.map((_, index) => sum(series, ({ values }) => values[index]))
      : series.flatMap(({ values }) => values);
    const empty = heights.every((value) => value === null || (stacked && !value));
    const top = roundTop(empty ? 1 : Math.max(...heights));
    const entry = ({ name, kind, values, total, detail }) => {
      const value = chosen === null ? total : values[chosen];
      const pick = (list) => (chosen === null ? sum(list) : list[chosen]);
      return h(
        "div",
        h("dt", h("i.swatch", { class: kind }), name),
        h("dd", value === null ? "–" : format(value)),
        h("span.detail.soft.small", value !== null && detail?.(pick)),
      );
    };
    const point = (event) => {
      const box = event.currentTarget.getBoundingClientRect();
      choose(Math.floor(((event.clientX - box.left) / box.width) * length));
    };
    const plot = {
      tabindex: 0,
      role: "group",
      "aria-label": `${title} over time; the arrow keys read each value`,
      onpointerdown: point,
      onpointermove: point,
      // A finger leaves as it is lifted, and has hidden the chart until then.
      onpointerleave: (event) => {
        if (event.pointerType !== "touch") choose(null);
      },
      onblur: () => choose(null),
      onkeydown: (event) => {
        const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (move) choose(chosen === null ? length - 1 : chosen + move);
      },
    };
    const when = (index) => moment(start + index * step, step);
    render(
      figure,
      h("figcaption", h("h3", title), h("span.soft.small", chosen === null ? note : `from ${when(chosen)}`)),
      h("dl.legend", { "aria-live": chosen === null ? "off" : "polite" }, series.map(entry)),
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", format(value))),
      ),
      h(
        "div.plot",
        plot,
        svg(
          "svg",
          { viewBox: `0 0 ${length} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
          svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${length}`).join("") }),
          svg("path.cursor", { d: chosen === null ? "" : `M${chosen} 0h1V${HEIGHT}h-1z` }),
          stacked ? bars(series, top) : series.map((one) => line(one, top)),
        ),
        empty && h("span.nothing", "Nothing in this time"),
      ),
      h("div.axis", h("span", when(0)), h("span", when(length / 2)), h("span", "now")),
    );
  }
  return draw;
}
