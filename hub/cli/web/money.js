// Money has no currency. It arrives as decimal text, and is added up and rounded without passing through a float.
// Null means that nothing had a price, which is not the same as free.

const PLACES = 9;
const CENTS = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const SMALL = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 2 });

function inSmallestUnits(text) {
  const [whole, fraction = ""] = text.split(".");
  return BigInt(whole + fraction.padEnd(PLACES, "0").slice(0, PLACES));
}

export function sumOfMoney(items, field) {
  const priced = items.filter((item) => item[field] !== null);
  if (!priced.length) return null;
  const digits = String(priced.reduce((total, item) => total + inSmallestUnits(item[field]), 0n)).padStart(PLACES + 1, "0");
  return `${digits.slice(0, -PLACES)}.${digits.slice(-PLACES)}`;
}

// Nothing that costs something is shown as 0.00.
export const money = (value) => (value > 0 && value < 0.01 ? SMALL : CENTS).format(value);
