// Numbers and times, for people to read.

const NOTHING = "–";
const brief = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const padded = (number, digits = 2) => String(number).padStart(digits, "0");

export const count = (number) => number?.toLocaleString("en") ?? NOTHING;
export const short = (number) => (number == null ? NOTHING : compact.format(number));
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function percent(part) {
  if (!Number.isFinite(part)) {
    return NOTHING;
  }
  return part > 0 && part < 0.001 ? "<0.1%" : `${Math.round(part * 1000) / 10}%`;
}

export function bytes(size) {
  if (size == null) {
    return NOTHING;
  }
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${brief.format(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(millis) {
  if (millis == null) {
    return NOTHING;
  }
  const units = [
    [3600e3, "h"],
    [60e3, "min"],
    [1e3, "s"],
  ];
  const [size, unit] = units.find(([size]) => millis >= size) ?? [1, "ms"];
  return `${brief.format(millis / size)} ${unit}`;
}

/** In this machine's zone, like the rest. */
export function clock(timestamp) {
  const at = new Date(timestamp);
  return [at.getHours(), at.getMinutes(), at.getSeconds()].map((part) => padded(part)).join(":");
}

export function time(timestamp) {
  if (timestamp == null) {
    return NOTHING;
  }
  const at = new Date(timestamp);
  return `${at.getFullYear()}-${padded(at.getMonth() + 1)}-${padded(at.getDate())} ${clock(at)}`;
}

export const exactTime = (timestamp) => `${time(timestamp)}.${padded(new Date(timestamp).getMilliseconds(), 3)}`;
