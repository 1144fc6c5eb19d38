// Values as words. Agents choose much of an event's data, so a value may be of any type.

const DIGITS = [3, 4, 5, 6, 8, 10];
const clock = new Intl.DateTimeFormat("en", {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});

export const text = (value) =>
  typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);

export const list = (value) => (Array.isArray(value) ? value : []);

export const isObject = (value) => typeof value === "object" && value !== null;

export const count = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function number(value, digits = DIGITS[0]) {
  if (!Number.isFinite(value)) return text(value);
  const size = Math.abs(value);
  const extreme = size >= 1e9 || (size > 0 && size < 1e-4);
  const rounded = size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits));
  const usual = rounded.toLocaleString("en", { maximumSignificantDigits: 21 });
  return (extreme ? value.toExponential(digits - 1) : usual).replaceAll("-", "−");
}

/** The fewest digits at which no two of these values read alike. */
export function digitsToTell(values) {
  const distinct = [...new Set(values.filter(Number.isFinite))];
  const tells = (digits) => new Set(distinct.map((each) => number(each, digits))).size === distinct.length;
  return DIGITS.find(tells) ?? DIGITS[0];
}

/** A threshold or an axis's label, which must not be rounded into another. */
export const exact = (value) => String(Number(value.toPrecision(10))).replaceAll("-", "−");

export const percent = (share) => `${number(share * 100)}%`;

export const span = (low, high, digits) =>
  `${number(low ?? "−∞", digits)} to ${number(high ?? "∞", digits)}`;

export const stageName = (purpose) => (purpose === "first" ? "sealed" : text(purpose));

export function time(stamp) {
  const date = new Date(text(stamp));
  return Number.isNaN(date.getTime()) ? text(stamp) : clock.format(date);
}
