// Markup and numbers. Whatever goes into an `html` template becomes a text node, never markup.

import { h, htm } from "./vendor/preact.js";

export const html = htm.bind(h);

const formats = []; // by their significant digits, since making one is slow

export function number(value, digits = 5) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  const shown = size >= 10 ** (digits - 1) ? 0 : digits;
  formats[shown] ??= new Intl.NumberFormat("en", shown ? { maximumSignificantDigits: shown } : { maximumFractionDigits: 0 });
  return formats[shown].format(value + 0);
}

/** How many significant digits show how these scores differ, from the lowest to the highest. */
export function digitsFor(scores, least = 5) {
  const known = scores.filter((score) => score != null), gap = Math.max(...known) - Math.min(...known);
  const size = Math.max(...known.map(Math.abs));
  return gap > 0 && gap < size ? Math.min(17, Math.max(least, Math.ceil(Math.log10(size / gap)) + (least > 3 ? 2 : 1))) : least;
}

export const steps = (run, count) => `${number(count)} ${count !== 1 ? run.unit : run.poet ? "iteration" : "child"}`;

/** A run that only a cap ends has no budget. */
export const ofBudget = (run) => (run.budget == null ? "" : ` of ${number(run.budget)}`);

export const dollars = (value) => (value == null ? "no known price" : `$${value.toFixed(value > 0 && value < 1 ? 4 : 2)}`);

export function duration(seconds) {
  if (seconds < 120) return `${number(seconds, 2)} s`;
  const [count, large, small] = seconds < 3600 ? [Math.round(seconds), "min", "s"] : [Math.round(seconds / 60), "h", "min"];
  return `${Math.floor(count / 60)} ${large}${count % 60 ? ` ${count % 60} ${small}` : ""}`;
}

/** A measure's value, by its label if it has one. */
export const measured = (value, axis) => axis?.labels[Math.round(value)] ?? number(value, 4);

export function binName({ low, high, bins, labels }, bin) {
  const edge = (at) => number(low + ((high - low) * at) / bins, 3);
  return labels[bin] ?? `${edge(bin)} to ${edge(bin + 1)}`;
}
