// Numbers as people read them.

const whole = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

const orDash = (write) => (value) => (value == null ? "–" : write(value));

export const count = orDash(whole.format);
export const compact = orDash(brief.format);
export const percent = orDash((share) => `${Math.round(100 * share)}%`);
export const date = (text) => day.format(new Date(text));
export const timeOfDay = (millis) => clock.format(millis);

export const duration = orDash((seconds) => {
  const two = (large, size, unit, small) =>
    `${Math.floor(seconds / large)}${unit} ${String(Math.floor((seconds % large) / size)).padStart(2, "0")}${small}`;
  if (seconds < 0.001) return `${brief.format(seconds * 1e6)} µs`;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return two(60, 1, "m", "s");
  return seconds < 172800 ? two(3600, 60, "h", "m") : two(86400, 3600, "d", "h");
});

export const bytes = orDash((size) => {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 4);
  return `${(size / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});
