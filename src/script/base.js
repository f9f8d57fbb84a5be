// The start of every library.

// A field may be named `Date` or `Number`, and then hides the global.
const { Array, BigInt, Boolean, Date, Error, JSON, Map, Math, Number, Object, String } = globalThis;

/** Adds properties that `for … in` does not list, and that a script may replace. */
function define(owner, properties) {
  for (const [name, value] of Object.entries(properties)) {
    Object.defineProperty(owner, name, { value, writable: true, configurable: true });
  }
  return owner;
}

function fail(message) {
  throw new Error(message);
}

const isMissing = (value) => value === null || value === undefined;

/** A fraction with more digits than a number has. It keeps them unless it is calculated with. */
class Decimal extends Number {
  #digits;
  constructor(digits) {
    super(digits);
    this.#digits = digits;
  }
  toString() {
    return this.#digits;
  }
  toJSON() {
    return this.#digits;
  }
  valueOf() {
    const nearest = super.valueOf();
    if (Math.abs(nearest) < 1e13) return nearest;
    fail(`${this.#digits} has too many digits to calculate with; String() gives them all`);
  }
}

/** A number if that loses nothing, and otherwise a BigInt or a Decimal. */
function exactly(digits) {
  if (typeof digits !== 'string') return digits;
  const nearest = Number(digits);
  if (!digits.includes('.')) return Number.isSafeInteger(nearest) ? nearest : BigInt(digits);
  return String(nearest) === digits ? nearest : new Decimal(digits);
}

// A Date has no microseconds, so a timestamp that has some comes as text, and is remembered.
const ORIGINAL = Symbol('original');
const millisOf = (stamp) => (typeof stamp === 'string' ? Date.parse(`${stamp}Z`) : stamp);

function remembering(date, stamp) {
  return Object.defineProperty(date, ORIGINAL, { value: { stamp, time: date.getTime() } });
}

/** What a date was made of, unless it has been changed. */
function originalOf(date) {
  return date[ORIGINAL]?.time === date.getTime() ? date[ORIGINAL].stamp : undefined;
}

const logger = (level) => (...values) => {
  const text = (it) => (it?.constructor === Object ? JSON.stringify(it) : String(it));
  host('say', level, values.map(text).join(' '));
};
define(globalThis, {
  console: { log: logger('info'), warn: logger('warn'), error: logger('error') },
});
