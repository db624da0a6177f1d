// Numbers and times as people read them. A missing value is a dash.

const formatter = (options) => {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format.format(value));
};

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 3 });
export const share = formatter({
  style: "percent",
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
export const cosine = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const precise = formatter({ maximumSignificantDigits: 3 });
const exact = formatter({ maximumSignificantDigits: 10 });
const tenths = formatter({ maximumFractionDigits: 1 });

export const amount = (value) => (value < 10 ? tenths : value < 1e6 ? whole : compact)(value);

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

const UNITS = [
  ["years", 31557600],
  ["days", 86400],
  ["h", 3600],
  ["min", 60],
];
const SUM_UNITS = [
  ["hours", 3600],
  ["minutes", 60],
];

export function duration(seconds) {
  if (seconds == null) return "–";
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${amount(seconds / size)} ${unit}`;
}

/** A sum over several things that went on side by side, such as "50 triangle-hours". */
export function summed(seconds, noun) {
  const [unit, size] = SUM_UNITS.find(([, size]) => seconds >= 2 * size) ?? ["seconds", 1];
  return `${amount(seconds / size)} ${noun}-${unit}`;
}

/** Nothing is rounded away, since it may be a setting. */
export const distance = (metres) => (metres < 1000 ? `${exact(metres)} m` : `${exact(metres / 1000)} km`);

export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function instant(seconds) {
  const date = new Date(1000 * seconds);
  if (seconds == null || isNaN(date)) return "–";
  return `${date.toISOString().slice(0, 19).replace("T", "\u00a0")}\u00a0UTC`;
}

export const day = (seconds) => instant(seconds).split("\u00a0")[0];

/** The time of day alone if it is on the same day as `near`. */
export function clock(seconds, near = seconds) {
  const [date, time = date] = instant(seconds).split("\u00a0");
  return day(near) === date ? time : `${date}\u00a0${time}`;
}
