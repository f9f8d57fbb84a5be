// Java's strings, numbers and dates, as Rhino shows them to a script.

const { Symbol: { toPrimitive }, WeakRef } = globalThis;
const compare = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const signed = (byte) => (byte << 24) >> 24;
const { Uint8Array } = globalThis;
const toHex = (bytes) => Uint8Array.from(bytes).toHex();
const fromHex = (hex) => Array.from(Uint8Array.fromHex(hex), signed);

define(Object.prototype, {
  /** Stands for `length()`, which in Java is a method. */
  __length() {
    return typeof this.length === 'function' ? this.length() : this.length;
  },
});

// Those of Java's methods that JavaScript has no other meaning for, on every string.
define(String.prototype, {
  equals(other) {
    return !isMissing(other) && String(this) === String(other);
  },
  equalsIgnoreCase(other) {
    return !isMissing(other) && String(this).toLowerCase() === String(other).toLowerCase();
  },
  contains(part) {
    return this.includes(part);
  },
  isEmpty() {
    return this.length === 0;
  },
  compareTo(other) {
    const [a, b] = [String(this), String(other)];
    let at = 0;
    while (at < a.length && a[at] === b[at]) at++;
    return a.charCodeAt(at) - b.charCodeAt(at) || a.length - b.length;
  },
  compareToIgnoreCase(other) {
    return this.toLowerCase().compareTo(String(other).toLowerCase());
  },
  matches(pattern) {
    return host('match', String(this), String(pattern)) !== null;
  },
  replaceFirst(pattern, by) {
    return host('replace', String(this), String(pattern), String(by), 1);
  },
  getBytes(charset = 'UTF-8') {
    return fromHex(host('encode', String(this), String(charset)));
  },
  toCharArray() {
    return String(this).split('');
  },
  hashCode() {
    return this.toCharArray().reduce((hash, it) => (Math.imul(hash, 31) + it.charCodeAt(0)) | 0, 0);
  },
});

/** A string from Java, whose `split`, `replace` and others differ from JavaScript's. */
class JavaString extends String {
  split(pattern, limit = 0) {
    return host('split', String(this), String(pattern), limit).map(javaString);
  }
  replace(old, by) {
    if (typeof old?.exec === 'function') return String(this).replace(old, by);
    return javaString(String(this).replaceAll(String(old), () => by));
  }
  replaceAll(pattern, by) {
    return javaString(host('replace', String(this), String(pattern), String(by), 0));
  }
  substring(start, end = this.length) {
    if (start < 0 || start > end || end > this.length) {
      fail(`${start} to ${end} is not within a string of ${this.length} characters`);
    }
    return javaString(super.substring(start, end));
  }
}
for (const name of ['concat', 'replaceFirst', 'toLowerCase', 'toUpperCase', 'trim']) {
  define(JavaString.prototype, {
    [name](...values) {
      return javaString(String(this)[name](...values));
    },
  });
}

// Rhino's `==` compares two such objects by their text, so there is only one for each text.
const javaStrings = new Map();
let sweepAt = 1024;

function javaString(text) {
  if (isMissing(text)) return null;
  text = String(text);
  let object = javaStrings.get(text)?.deref();
  if (object) return object;
  if (javaStrings.size >= sweepAt) {
    javaStrings.forEach((it, key) => it.deref() || javaStrings.delete(key));
    sweepAt = 1024 + 2 * javaStrings.size;
  }
  javaStrings.set(text, new WeakRef((object = new JavaString(text))));
  return object;
}

/** As `Double.toString`. */
function doubleText(number) {
  const size = Math.abs(number);
  if (!Number.isFinite(number)) return String(number);
  if (size === 0 || (size >= 1e-3 && size < 1e7)) return String(number).replace(/^-?\d+$/, '$&.0');
  return number.toExponential().replace(/^(-?\d)e/, '$1.0e').replace(/e\+?/, 'E');
}

const whole = (number) => (typeof number === 'bigint' ? number : Math.trunc(number) || 0);

for (const { prototype } of [Number, BigInt]) {
  define(prototype, {
    intValue() {
      return Number(BigInt.asIntN(32, BigInt(this.longValue())));
    },
    longValue() {
      return whole(this.valueOf());
    },
    doubleValue() {
      return Number(this);
    },
    floatValue() {
      return Math.fround(Number(this));
    },
    equals(other) {
      return !isMissing(other) && this.valueOf() == other;
    },
    compareTo(other) {
      return compare(this.valueOf(), other);
    },
  });
}
define(Boolean.prototype, {
  booleanValue: Boolean.prototype.valueOf,
  equals(other) {
    return this.valueOf() === other;
  },
});

// Timestamps have no zone, so they are taken to show the machine's clocks.
const offsetOf = (date) => date.getTimezoneOffset() * 60000;
const stampOf = (date) => date.getTime() - offsetOf(date);

class JavaDate extends Date {
  static of(stamp) {
    if (stamp === null) return null;
    const millis = millisOf(stamp);
    const date = new JavaDate(millis);
    date.setTime(millis + offsetOf(date));
    date.setTime(millis + offsetOf(date));
    return stampOf(date) === stamp ? date : remembering(date, stamp);
  }
  toString() {
    return formatDate(this, 'EEE MMM dd HH:mm:ss zzz yyyy');
  }
  [toPrimitive](hint) {
    return hint === 'number' ? this.getTime() : this.toString();
  }
}

define(Date.prototype, {
  before(other) {
    return this < asDate(other);
  },
  after(other) {
    return this > asDate(other);
  },
  equals(other) {
    return other instanceof Date && this.getTime() === other.getTime();
  },
  compareTo(other) {
    return compare(this, asDate(other));
  },
  clone() {
    return new JavaDate(this.getTime());
  },
});

function asDate(value) {
  return value instanceof Date ? value : fail(`\`${value}\` is not a date`);
}

const hasZone = (format) => /[zZX]/.test(format.replace(/'[^']*'/g, ''));

function localZone(date) {
  const minutes = date.getTimezoneOffset();
  const [hours, rest] = [Math.abs(minutes) / 60, Math.abs(minutes) % 60].map((it) => {
    return String(Math.floor(it)).padStart(2, '0');
  });
  return minutes === 0 ? 'UTC' : `${minutes > 0 ? '-' : '+'}${hours}:${rest}`;
}

/** What Java uses where a script gives no format. */
const SHORT_DATE = 'M/d/yy h:mm a';

function formatDate(date, format = SHORT_DATE, locale = null, zone = null) {
  zone ??= hasZone((format = String(format))) ? localZone(asDate(date)) : null;
  const millis = zone === null ? stampOf(asDate(date)) : asDate(date).getTime();
  return host('formatDate', millis, String(format), locale, zone);
}

function parseDate(text, format = SHORT_DATE, locale = null, zone = null, isLenient = true) {
  const millis = host('parseDate', String(text), String(format), locale, zone, isLenient);
  return zone !== null || hasZone(String(format)) ? new JavaDate(millis) : JavaDate.of(millis);
}

/** The symbols are the decimal one, the grouping one and the currency. */
function formatNumber(number, format = null, locale = null, ...symbols) {
  if (Number.isNaN(Number(number))) fail(`\`${number}\` is not a number`);
  const value = typeof number === 'bigint' ? String(number) : Number(number);
  return host('formatNumber', value, String(format ?? '#,##0.###'), locale, ...symbols);
}

function parseNumber(text, format = null, locale = null, ...symbols) {
  return host('parseNumber', String(text), String(format ?? '#,##0.###'), locale, ...symbols);
}

const DAY = 86400000;
const daysInMonth = (date) => new Date(date.getFullYear(), date.getMonth() + 1, 0).getDate();
const isWeekend = (date) => date.getDay() % 6 === 0;

/** The units have the numbers of the fields of Java's `Calendar`. */
const UNITS = {
  YEAR: 1, MONTH: 2, WEEK_OF_YEAR: 3, WEEK_OF_MONTH: 4, DATE: 5, DAY_OF_MONTH: 5, DAY_OF_YEAR: 6,
  DAY_OF_WEEK: 7, DAY_OF_WEEK_IN_MONTH: 8, AM_PM: 9, HOUR: 10, HOUR_OF_DAY: 11, MINUTE: 12,
  SECOND: 13, MILLISECOND: 14,
};

function datePart(date, unit) {
  if (unit === UNITS.MONTH) return asDate(date).getMonth();
  if (unit === UNITS.DAY_OF_WEEK) return asDate(date).getDay() + 1;
  if (unit === UNITS.AM_PM) return Math.floor(asDate(date).getHours() / 12);
  return Number(formatDate(date, ' y wWdD F KHmsS'[unit] ?? fail(`${unit} is no part of a date`)));
}

/** A new date. The 31st plus a month is the last day of the next month. */
function dateAfter(start, unit, count) {
  const date = asDate(start).clone();
  if (unit <= UNITS.MONTH) {
    date.setMonth(date.getMonth() + count * (unit === UNITS.YEAR ? 12 : 1), 1);
    date.setDate(Math.min(start.getDate(), daysInMonth(date)));
  } else if (unit < UNITS.AM_PM) {
    date.setDate(date.getDate() + count * (unit >= UNITS.DATE && unit <= UNITS.DAY_OF_WEEK ? 1 : 7));
  } else {
    date.setTime(date.getTime() + count * [DAY / 2, 36e5, 36e5, 6e4, 1e3, 1][unit - UNITS.AM_PM]);
  }
  return date;
}
