// A mixture's equilibrium at one temperature, and a plot of it over a range.

import { post } from "./api.js";
import { lines, numberAxis } from "./charts.js";
import { card, choice, empty, faint, field, form, h, show, table } from "./dom.js";

const STEPS = 160;
const CURVES = 8;
const LEAST_POWER = -6;

const byFraction = (fractions) => Object.entries(fractions).sort((a, b) => b[1] - a[1]);

function plot(sweep, range, width) {
  const peaks = {};
  for (const { mole_fractions } of sweep) {
    for (const [name, fraction] of Object.entries(mole_fractions)) peaks[name] = Math.max(peaks[name] ?? 0, fraction);
  }
  const series = byFraction(peaks).filter(([, peak]) => peak > 10 ** LEAST_POWER).slice(0, CURVES).map(([name], place) => ({
    name,
    tone: `series-${place}`,
    points: sweep.map((it) => [it.given, Math.log10(it.mole_fractions[name] ?? 0)]),
  }));
  const up = numberAxis([LEAST_POWER, 0], (power) => (power ? `1e${power}` : "1"));
  const across = numberAxis(range, (kelvins) => `${kelvins} K`, 6);
  return card("Mole fractions", series.map(({ name, tone }) => h("span", { class: `key ${tone}` }, name)),
    lines({ title: "Mole fractions over temperature", width, height: 450, across, up, series }));
}

const composition = (point) =>
  card(`At ${point.temperature.toFixed(1)} K and ${point.pressure} kPa`, null,
    table(byFraction(point.mole_fractions).filter(([, fraction]) => fraction > 1e-10).slice(0, 12), ([name]) => name,
      ["Species", ([name]) => name],
      ["Mole fraction", ([, fraction]) => (fraction >= 1e-3 ? fraction.toFixed(6) : fraction.toExponential(3)), "number"]));

export function equilibriumPage(main) {
  const results = h("div", { class: "pair" }, empty("Solve to see the composition, and how it changes with temperature."));
  const solve = async ({ temperature, pressure, from, to, ...mixture }) => {
    const cell = (kelvins) => ({ ...mixture, temperature: Number(kelvins), pressure: Number(pressure) });
    const range = [Math.min(from, to), Math.max(from, to)];
    const given = Array.from({ length: STEPS + 1 }, (_, step) => range[0] + ((range[1] - range[0]) * step) / STEPS);
    show(results);
    const point = await post("chem/equilibrium", cell(temperature));
    const sweep = (await post("chem/equilibrium/batch", { cells: given.map(cell) })).results.map((it, place) => ({ ...it, given: given[place] }));
    const failed = sweep.filter((it) => it.error);
    const width = (results.clientWidth >= 856 ? (results.clientWidth - 16) / 2 : results.clientWidth) - 34;
    show(results, plot(sweep.filter((it) => !it.error), range, width), composition(point),
      failed.length > 0 && faint(`The plot leaves out ${failed.length} temperatures: ${failed[0].error}`));
  };
  const number = (label, name, value) => field(label, { name, value, type: "number", step: "any", min: 0, required: true });
  main.append(
    card("Chemical equilibrium", faint("tp holds the temperature; hp holds the reactants' enthalpy"), form("Solve", solve,
      field("Reactants (moles:name)", { name: "reactants", value: "1:CH4,2:O2,7.52:N2", required: true }, "long"),
      field("Products", { name: "products", placeholder: "all that the elements allow" }, "long"),
      number("Temperature (K)", "temperature", 3000), number("Pressure (kPa)", "pressure", 101.325),
      choice("Mode", "mode", ["tp", "hp"]), number("Plot from (K)", "from", 1000), number("Plot to (K)", "to", 5000))),
    results);
  return () => {};
}
