// Charts in SVG, drawn at the size at which they are shown.

import { svg } from "./dom.js";
import { compact, timeOfDay } from "./format.js";

const BOTTOM = 22;
const RIGHT = 10;
const TOP = 8;

const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
const frame = (width, height, title, ...parts) =>
  svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, parts);

function roundStep(span, most) {
  const power = 10 ** Math.floor(Math.log10(span / most));
  return power * [1, 2, 5, 10].find((factor) => span / (power * factor) <= most);
}

function multiples([low, high], step) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, place) => (first + place) * step);
}

export const numberAxis = (range, write, most = 8) =>
  ({ range, write, ticks: multiples(range, roundStep(range[1] - range[0] || 1, most)) });

export function axisFromZero(largest) {
  const step = roundStep(largest, 4);
  return numberAxis([0, Math.ceil(largest / step) * step], compact, 5);
}

export function timeAxis(samples) {
  const range = [Math.min(samples[0].at, samples.at(-1).at - 30_000), samples.at(-1).at];
  const step = [10, 20, 30, 60, 120, 180].find((seconds) => range[1] - range[0] <= seconds * 5000) ?? 3600;
  return { range, write: timeOfDay, ticks: multiples(range, step * 1000) };
}

const labelsAlong = (axis, x, width, height) =>
  axis.ticks.map((tick) => label(x(tick), height - 5, x(tick) > width - 30 ? "end" : "middle", axis.write(tick)));

// Each series has a class for its colour, and points as [x, y]. A curve breaks off below the axis.
export function lines({ title, width, height, across, up, series, isFilled }) {
  const [x, y] = [scale(across.range, 46, width - RIGHT), scale(up.range, height - BOTTOM, TOP)];
  const grid = up.ticks.map((tick) => [
    svg("line", { class: "grid", x1: 46, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
    label(40, y(tick) + 4, "end", up.write(tick)),
  ]);
  const curves = series.filter(({ points }) => points.length).map(({ tone, points }) => {
    const isShown = (place) => points[place]?.[1] >= up.range[0];
    const step = ([a, b], place) => (isShown(place) ? `${isShown(place - 1) ? "L" : "M"}${x(a).toFixed(1)} ${y(b).toFixed(1)}` : "");
    const path = points.map(step).join("");
    const area = `${path}V${height - BOTTOM}H${x(points[0][0])}Z`;
    return svg("g", { class: tone }, isFilled && svg("path", { class: "area", d: area }), svg("path", { class: "curve", d: path }));
  });
  return frame(width, height, title, svg("g", null, grid), svg("g", null, labelsAlong(across, x, width, height)), curves);
}

// A lane for each worker, filled as high as the worker was busy.
export function lanes(samples, width, leastHeight) {
  const names = [...new Set(samples.flatMap((sample) => Object.keys(sample.busy)))].sort();
  const pitch = Math.min(Math.max((leastHeight - BOTTOM) / names.length, 16), 48);
  const [axis, height] = [timeAxis(samples), Math.max(leastHeight, names.length * pitch + BOTTOM)];
  const x = scale(axis.range, 96, width - RIGHT);
  const rows = names.map((name, row) => {
    const [floor, full] = [(row + 1) * pitch - 2, pitch - 4];
    const outline = (heightOf) => samples.slice(1).map((sample, place) => {
      const rise = Object.hasOwn(sample.busy, name) ? heightOf(sample.busy[name]) : 0;
      return `${place ? "" : `M${x(samples[0].at)} ${floor}`}V${(floor - rise).toFixed(1)}H${x(sample.at).toFixed(1)}`;
    });
    const shape = (kind, heightOf) => samples.length > 1 && svg("path", { class: kind, d: `${outline(heightOf).join("")}V${floor}Z` });
    return svg("g", null, svg("title", null, name),
      label(88, floor - full / 2 + 4, "end", name.length > 13 ? `…${name.slice(-12)}` : name),
      shape("track", () => full), shape("load", (busy) => full * Math.min(busy, 1)));
  });
  return frame(width, height, "How busy each worker was", svg("g", null, labelsAlong(axis, x, width, height)), rows);
}
