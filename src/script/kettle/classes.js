// The Java classes that a script can name. One that is not here is refused before the run.

/** A class that can be called with or without `new`. */
function maker(make, members = {}) {
  return define(function (...values) {
    const made = make(...values);
    return made === Object(made) || !new.target ? made : Object(made);
  }, members);
}

function parseWhole(text, radix = 10) {
  if (typeof text === 'number' || typeof text === 'bigint') return whole(text);
  const [, sign, digits] = /^([-+]?)(.*)$/s.exec(text);
  const places = digits.toCharArray().map((it) => Number.parseInt(it, radix));
  if (!digits || places.some(Number.isNaN)) fail(`"${text}" is not an integer`);
  const size = places.reduce((sum, it) => sum * BigInt(radix) + BigInt(it), 0n);
  return exactly(String(sign === '-' ? -size : size));
}

function parseDouble(text) {
  const number = String(text).trim() === '' || isMissing(text) ? NaN : Number(text);
  return Number.isNaN(number) && String(text) !== 'NaN' ? fail(`"${text}" is not a number`) : number;
}

function wholeClass(bits, parse) {
  const unsigned = (radix) => (it) => BigInt.asUintN(bits, BigInt(whole(it))).toString(radix);
  const most = 2n ** BigInt(bits - 1);
  const valueOf = (text, radix) => {
    const value = parseWhole(text, radix);
    return value >= -most && value < most ? value : fail(`${text} does not fit ${bits} bits`);
  };
  return maker(valueOf, {
    [parse]: valueOf,
    valueOf,
    toString: (value, radix) => whole(value).toString(radix),
    toHexString: unsigned(16),
    toOctalString: unsigned(8),
    toBinaryString: unsigned(2),
    MAX_VALUE: exactly(String(most - 1n)),
    MIN_VALUE: exactly(String(-most)),
  });
}

function calendar(...parts) {
  let date = parts.length > 2 ? new JavaDate(...parts) : new JavaDate();
  const setters = { [UNITS.YEAR]: 'setFullYear', [UNITS.MONTH]: 'setMonth' };
  const add = (unit, count) => void (date = dateAfter(date, unit, whole(count)));
  const MOST = { [UNITS.MONTH]: 11, [UNITS.HOUR_OF_DAY]: 23, [UNITS.MINUTE]: 59, [UNITS.SECOND]: 59 };
  return {
    add,
    get: (unit) => datePart(date, unit),
    set(unit, value, day, ...time) {
      if (day !== undefined) date.setFullYear(unit, value, day);
      else if (unit in setters) date[setters[unit]](value);
      else add(unit, value - datePart(date, unit));
      if (time.length > 0) date.setHours(...time);
    },
    getTime: () => date.clone(),
    setTime: (other) => void (date = asDate(other).clone()),
    getTimeInMillis: () => date.getTime(),
    setTimeInMillis: (millis) => void date.setTime(millis),
    getActualMinimum: (unit) => (unit in MOST ? 0 : 1),
    getActualMaximum(unit) {
      return unit === UNITS.DATE ? daysInMonth(date) : (MOST[unit] ?? fail('that is not supported'));
    },
    before: (other) => date < other.getTime(),
    after: (other) => date > other.getTime(),
    clear: () => void (date = new JavaDate(1970, 0, 1)),
  };
}
const Calendar = maker(calendar, {
  ...UNITS,
  ...numbered('SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY', 1),
  ...numbered('JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER', 0),
  getInstance: () => calendar(),
});

function dateFormat(format, locale = null) {
  let [zone, isLenient] = [null, true];
  return {
    format: (date) => javaString(formatDate(typeof date === 'number' ? new Date(date) : date, format, locale, zone)),
    parse: (text) => parseDate(text, format, locale, zone, isLenient),
    applyPattern: (other) => void (format = other),
    setLenient: (is) => void (isLenient = is),
    setTimeZone: (other) => void (zone = other),
  };
}

function builder(start = '') {
  let text = typeof start === 'number' ? '' : String(start);
  const self = { toString: () => text, length: () => text.length };
  const change = (how) => (...values) => ((text = how(...values)), self);
  return define(self, {
    append: change((more) => text + more),
    insert: change((at, more) => text.slice(0, at) + more + text.slice(at)),
    delete: change((start, end) => text.slice(0, start) + text.slice(end)),
    deleteCharAt: change((at) => text.slice(0, at) + text.slice(at + 1)),
    setLength: change((length) => text.slice(0, length)),
    reverse: change(() => [...text].reverse().join('')),
    indexOf: (part) => text.indexOf(part),
    substring: (start, end) => text.substring(start, end),
  });
}

/** An array with the methods of a `List`. */
function javaList(items = []) {
  const list = [];
  define(list, {
    add: (item) => list.push(item) > 0,
    addAll: (more) => [...more].forEach(list.add),
    get: (at) => (at in list ? list[at] : fail(`a list of ${list.length} has no item ${at}`)),
    set: (at, item) => void (list[at] = item),
    contains: (item) => list.some((it) => it == item),
    size: () => list.length,
    isEmpty: () => list.length === 0,
    clear: () => void (list.length = 0),
    toArray: () => [...list],
    toString: () => `[${list.join(', ')}]`,
    iterator() {
      let at = 0;
      return { hasNext: () => at < list.length, next: () => list.get(at++) };
    },
  });
  if (typeof items !== 'number') list.addAll(items);
  return list;
}

function javaMap() {
  const map = new Map();
  const key = (it) => (it instanceof String ? String(it) : it);
  const get = (it) => map.get(key(it)) ?? null;
  return {
    get,
    put: (it, value) => [get(it), map.set(key(it), value)][0],
    remove: (it) => [get(it), map.delete(key(it))][0],
    containsKey: (it) => map.has(key(it)),
    keySet: () => javaList(map.keys()),
    values: () => javaList(map.values()),
    size: () => map.size,
    isEmpty: () => map.size === 0,
    clear: () => map.clear(),
  };
}

function javaSet(items = []) {
  const map = javaMap();
  const set = {
    ...map,
    add: (it) => map.put(it, true) === null,
    contains: map.containsKey,
    remove: (it) => map.remove(it) !== null,
    toArray: map.keySet,
    iterator: () => map.keySet().iterator(),
  };
  if (typeof items !== 'number') for (const item of items) set.add(item);
  return set;
}

const makeString = (value = '', charset = 'UTF-8') => {
  return javaString(Array.isArray(value) ? host('decode', toHex(value), String(charset)) : value);
};
const parseBoolean = (text) => String(text).toLowerCase() === 'true';
const Double = maker(parseDouble, {
  parseDouble, parseFloat: parseDouble, valueOf: parseDouble, toString: doubleText,
  isNaN: Number.isNaN, NaN, MAX_VALUE: Number.MAX_VALUE, MIN_VALUE: Number.MIN_VALUE,
});
const printer = { print: logger('info'), println: logger('info') };
const toBase64 = (bytes) => Uint8Array.from(bytes).toBase64();
const fromBase64 = (it) => {
  return Array.from(Uint8Array.fromBase64(String(Array.isArray(it) ? makeString(it) : it)), signed);
};
const { decodeURIComponent, encodeURIComponent } = globalThis;
const StringUtil = {
  generateRandomString(length, before, after, isUpper) {
    const letters = Array.from({ length }, () => String.fromCharCode(97 + Math.random() * 26));
    const text = (before ?? '') + letters.join('') + (after ?? '');
    return isUpper ? text.toUpperCase() : text;
  },
};

function randomUUID() {
  const bytes = host('random');
  [bytes[6], bytes[8]] = [0x40 | (bytes[6] & 0xf), 0x80 | (bytes[8] & 0x3f)];
  return javaString(toHex(bytes).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'));
}

function javaFile(...parts) {
  const path = parts.join('/');
  const info = () => host('stat', path);
  const change = (name, ...rest) => attempt(() => host(name, path, ...rest) === null, false);
  const parent = () => /^(.+)\/[^/]+\/*$/.exec(path)?.[1] ?? null;
  const makeFolder = () => info() === null && change('createFolder');
  return {
    exists: () => info() !== null,
    isFile: () => info()?.isFile ?? false,
    isDirectory: () => info()?.isFolder ?? false,
    length: () => info()?.size ?? 0,
    lastModified: () => info()?.modified ?? 0,
    getName: () => javaString(path.replace(/\/+$/, '').split('/').at(-1)),
    getPath: () => javaString(path),
    getAbsolutePath: () => javaString(host('absolute', path)),
    getParent: () => javaString(parent()),
    getParentFile: () => parent() && javaFile(parent()),
    list: () => host('list', path)?.map(javaString) ?? null,
    listFiles: () => host('list', path)?.map((name) => javaFile(path, name)) ?? null,
    createNewFile: () => info() === null && change('touch'),
    delete: () => info()?.isFile === true && change('delete'),
    mkdir: makeFolder,
    mkdirs: makeFolder,
    renameTo: (other) => info()?.isFile === true && change('move', String(other), true),
    toString: () => path,
  };
}

const java = {
  io: { File: maker(javaFile, { separator: '/' }) },

  lang: {
    Boolean: define((it) => parseBoolean(it), { parseBoolean, valueOf: parseBoolean, TRUE: true, FALSE: false }),
    Double,
    Float: Double,
    Integer: wholeClass(32, 'parseInt'),
    Long: wholeClass(64, 'parseLong'),
    Math: define(Object.create(Math), {
      signum: Math.sign,
      toRadians: (it) => (it / 180) * Math.PI,
      toDegrees: (it) => (it * 180) / Math.PI,
    }),
    String: maker(makeString, { valueOf: (it) => javaString(typeof it === 'number' ? doubleText(it) : `${it}`) }),
    StringBuffer: maker(builder),
    StringBuilder: maker(builder),
    System: {
      currentTimeMillis: Date.now,
      nanoTime: () => Date.now() * 1e6,
      getProperty: (name, otherwise = null) => host('getVariable', String(name)) ?? otherwise,
      setProperty: (name, value) => void host('setVariable', String(name), String(value), 's'),
      out: printer,
      err: printer,
    },
    Exception: Error,
    RuntimeException: Error,
  },
  math: { BigDecimal, RoundingMode: ROUNDINGS },
  net: {
    URLEncoder: {
      encode: (text) => javaString(encodeURIComponent(text).replace(/%20|[!'()~]/g, (it) => {
        return it === '%20' ? '+' : `%${it.charCodeAt(0).toString(16).toUpperCase()}`;
      })),
    },
    URLDecoder: { decode: (text) => javaString(decodeURIComponent(String(text).replaceAll('+', ' '))) },
  },
  sql: { Date: JavaDate, Timestamp: JavaDate },
  text: {
    SimpleDateFormat: maker(dateFormat),
    DecimalFormat: maker((format) => ({
      format: (number) => javaString(formatNumber(number, format)),
      parse: (text) => parseNumber(text, format),
    })),
    Normalizer: {
      normalize: (text, form) => javaString(String(text).normalize(form)),
      Form: { NFC: 'NFC', NFD: 'NFD', NFKC: 'NFKC', NFKD: 'NFKD' },
    },
  },
  util: {
    ArrayList: maker(javaList),
    Base64: {
      getEncoder: () => ({ encodeToString: (bytes) => javaString(toBase64(bytes)) }),
      getDecoder: () => ({ decode: fromBase64 }),
    },
    Calendar,
    GregorianCalendar: Calendar,
    Date: maker((...parts) => {
      return parts.length > 2 ? new JavaDate(parts[0] + 1900, ...parts.slice(1)) : new JavaDate(...parts);
    }),
    HashMap: maker(javaMap),
    LinkedHashMap: maker(javaMap),
    Hashtable: maker(javaMap),
    HashSet: maker(javaSet),
    Locale: maker((...parts) => parts.join('-'), {
      US: 'en-US', UK: 'en-GB', ENGLISH: 'en', FRENCH: 'fr', FRANCE: 'fr', GERMAN: 'de', GERMANY: 'de',
    }),
    TimeZone: { getTimeZone: String },
    UUID: { randomUUID },
  },
};

const Base64 = {
  encodeBase64: (bytes) => toBase64(bytes).getBytes(),
  encodeBase64String: (bytes) => javaString(toBase64(bytes)),
  decodeBase64: fromBase64,
};
const core = { util: { StringUtil } };
const org = {
  apache: { commons: { codec: { binary: { Base64 } } }, hop: { core } },
  pentaho: { di: { core } },
};

/** A class of JavaScript's own stays, as in Rhino. */
function importPackage(...packages) {
  const classes = packages.flatMap(Object.entries).filter(([name]) => !(name in globalThis));
  define(globalThis, Object.fromEntries(classes));
}

define(globalThis, {
  java,
  org,
  Packages: { java, org },
  importPackage,
  importClass(wanted) {
    const classes = Object.values(java).flatMap(Object.entries).filter(([, it]) => it === wanted);
    importPackage(Object.fromEntries(classes));
  },
  /** Stands for `for each`. */
  __each: (items) => items?.toArray?.() ?? Object.values(items ?? {}),
});
