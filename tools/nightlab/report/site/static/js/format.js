// Values as words. Agents choose much of an event's data, so a value may be of any type.

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en", {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});

export const text = (value) =>
  typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);

export const list = (value) => (Array.isArray(value) ? value : []);

export const isObject = (value) => typeof value === "object" && value !== null;

export const count = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function number(value) {
  if (!Number.isFinite(value)) return text(value);
  const size = Math.abs(value);
  const extreme = size >= 1e9 || (size > 0 && size < 1e-4);
  const usual = size >= 100 ? count(Math.round(value)) : digits.format(value || 0);
  return (extreme ? value.toExponential(2) : usual).replace("-", "−");
}

/** A threshold or an axis's label, which must not be rounded into another. */
export const exact = (value) => String(Number(value.toPrecision(10))).replace("-", "−");

export const percent = (share) => `${number(share * 100)}%`;

export const span = (low, high) => `${number(low ?? "−∞")} to ${number(high ?? "∞")}`;

export function time(stamp) {
  const date = new Date(text(stamp));
  return Number.isNaN(date.getTime()) ? text(stamp) : clock.format(date);
}
