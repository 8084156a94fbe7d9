// Numbers, money and times as text.

const NONE = "–";
const number = (value, options) => (value == null ? NONE : value.toLocaleString("en-US", options));

export const count = (value) => number(value);
export const short = (value) => number(value, { notation: "compact", maximumSignificantDigits: 3 });
export const percent = (share) => number(share, { style: "percent", maximumFractionDigits: 0 });
export const plural = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const tone = (amount) => (amount > 0 ? "good" : amount < 0 ? "bad" : "");

export function dollars(amount) {
  const digits = amount && Math.abs(amount) < 0.1 ? 4 : 2;
  return number(amount, { style: "currency", currency: "USD", minimumFractionDigits: digits, maximumFractionDigits: digits });
}

const date = (seconds, options) => new Date(seconds * 1000).toLocaleString([], { hourCycle: "h23", ...options });
const DAY = { month: "short", day: "numeric" };
const MINUTE = { hour: "2-digit", minute: "2-digit" };

export const moment = (seconds) => date(seconds, { ...DAY, ...MINUTE, second: "2-digit" });
export const minute = (seconds) => date(seconds, { ...DAY, ...MINUTE });
export const clock = (seconds) => date(seconds, { ...MINUTE, second: "2-digit" });
export const tick = (seconds, step) => date(seconds, step > 3600 ? { ...DAY, ...MINUTE } : MINUTE);
