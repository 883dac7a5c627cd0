// Numbers and names as text.

const figure = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));
const percent = (share) => `${100 * share}%`;
const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 1 ? `${Math.round(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`);
const words = (name) => name.replaceAll("_", " ");
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

// A score that errors leave open is a range.
function figures(range, digits = 2, format = figure) {
  if (range == null) return figure(null);
  const [low, high] = range;
  if (low === high) return format(low, digits);
  return `${format(low, digits)} to ${format(high, digits)}`;
}

function money(amount) {
  const digits = amount < 1 ? 4 : 2;
  return amount.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}
