// Java's BigDecimal.

const numbered = (names, first) => {
  return Object.fromEntries(names.split(' ').map((name, at) => [name, first + at]));
};

const ROUNDINGS = numbered('UP DOWN CEILING FLOOR HALF_UP HALF_DOWN HALF_EVEN UNNECESSARY', 0);

function roundedQuotient(a, b, mode) {
  const [size, sign] = [(it) => (it < 0n ? -it : it), a < 0n === b < 0n ? 1n : -1n];
  const [quotient, half] = [a / b, compare(2n * size(a % b), size(b))];
  if (a % b === 0n) return quotient;
  const isOdd = quotient % 2n !== 0n;
  const away = [true, false, sign > 0, sign < 0, half >= 0, half > 0, half > 0 || (!half && isOdd)];
  return (away[mode] ?? fail('rounding is necessary')) ? quotient + sign : quotient;
}

class BigDecimal {
  #units;
  #scale;
  constructor(value, scale = 0) {
    const parts = /^([-+]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([-+]?\d{1,4}))?$/i.exec(String(value));
    const [, sign, before, after, exponent = 0] = parts ?? fail(`"${value}" is not a number`);
    scale += after.length - exponent;
    this.#units = BigInt(sign + before + after) * 10n ** BigInt(Math.max(-scale, 0));
    this.#scale = Math.max(scale, 0);
  }
  #at(scale) {
    return this.#units * 10n ** BigInt(scale - this.#scale);
  }
  add(other) {
    const scale = Math.max(this.#scale, other.#scale);
    return new BigDecimal(this.#at(scale) + other.#at(scale), scale);
  }
  subtract(other) {
    return this.add(other.negate());
  }
  multiply(other) {
    return new BigDecimal(this.#units * other.#units, this.#scale + other.#scale);
  }
  divide(other, ...rest) {
    if (rest.length === 0) return this.divide(other, 40, ROUNDINGS.UNNECESSARY).stripTrailingZeros();
    const [scale, mode] = rest.length === 1 ? [this.#scale, rest[0]] : rest;
    const common = Math.max(this.#scale, other.#scale);
    return new BigDecimal(roundedQuotient(this.#at(common + scale), other.#at(common), mode), scale);
  }
  setScale(scale, mode = ROUNDINGS.UNNECESSARY) {
    return this.divide(new BigDecimal(1), scale, mode);
  }
  stripTrailingZeros() {
    return new BigDecimal(String(this).replace(/(\.\d*?)0+$/, '$1'));
  }
  negate() {
    return new BigDecimal(-this.#units, this.#scale);
  }
  abs() {
    return this.#units < 0n ? this.negate() : this;
  }
  signum() {
    return compare(this.#units, 0n);
  }
  scale() {
    return this.#scale;
  }
  compareTo(other) {
    return this.subtract(other).signum();
  }
  equals(other) {
    return String(this) === String(other);
  }
  longValue() {
    return exactly(String(this.setScale(0, ROUNDINGS.DOWN)));
  }
  valueOf() {
    return Number(this.toString());
  }
  toString() {
    const digits = String(this.abs().#units).padStart(this.#scale + 1, '0');
    const point = digits.length - this.#scale;
    const after = this.#scale > 0 ? `.${digits.slice(point)}` : '';
    return (this.#units < 0n ? '-' : '') + digits.slice(0, point) + after;
  }
}
{
  const { longValue: intValue, valueOf: doubleValue, toString: toPlainString } = BigDecimal.prototype;
  define(BigDecimal.prototype, { intValue, doubleValue, toPlainString });
  const [ZERO, ONE, TEN] = [0, 1, 10].map((it) => new BigDecimal(it));
  define(BigDecimal, { ZERO, ONE, TEN, valueOf: (value, scale) => new BigDecimal(value, scale) });
  for (const [name, mode] of Object.entries(ROUNDINGS)) BigDecimal[`ROUND_${name}`] = mode;
}
