// The objects that hold fields in compatibility mode. A method changes its value and returns it.

/** Kettle's types, by their numbers. */
const TYPES = '- Number String Date Boolean Integer BigNumber Serializable Binary Timestamp'.split(' ');
const DATE_FORMAT = 'yyyy/MM/dd HH:mm:ss.SSS';

function typeOf(value) {
  if (value instanceof Date) return 'Date';
  if (value instanceof Decimal || value instanceof BigDecimal) return 'BigNumber';
  if (Array.isArray(value)) return 'Binary';
  return { boolean: 'Boolean', number: 'Number', bigint: 'Integer' }[typeof value] ?? 'String';
}

function attempt(work, otherwise) {
  try {
    return work();
  } catch {
    return otherwise;
  }
}

class Value {
  constructor(name, type, data, length = -1, precision = -1) {
    Object.assign(this, { name, type, data, size: length, precision });
  }
  static of(value) {
    return value instanceof Value ? value : new Value('', typeOf(value), primitive(value ?? null));
  }
  getString() {
    const { type, data } = this;
    if (data === null) return null;
    if (type === 'Number') return javaString(doubleText(data));
    if (type === 'Boolean') return javaString(data ? 'Y' : 'N');
    if (type === 'Binary') return makeString(data);
    return javaString(data instanceof Date ? formatDate(data, DATE_FORMAT) : data);
  }
  getNumber() {
    return this.type === 'String' ? Number(this.data) || 0 : Number(this.data);
  }
  getInteger() {
    if (this.type === 'String') return attempt(() => parseWhole(this.data.trimStart()), 0);
    if (this.type === 'Integer') return this.data ?? 0;
    return this.type === 'Number' ? Math.round(this.data) : (this.getBigNumber()?.longValue() ?? 0);
  }
  getBigNumber() {
    if (this.data === null) return null;
    const isNumeric = this.type === 'String' || this.isNumeric();
    return new BigDecimal(isNumeric ? this.data : Number(this.data));
  }
  getBoolean() {
    return this.type === 'String' ? /^(y|yes|true|1)$/i.test(this.data) : this.getNumber() !== 0;
  }
  getDate() {
    if (this.data === null || this.data instanceof Date) return this.data;
    if (this.type !== 'String') return new JavaDate(this.getNumber());
    return attempt(() => parseDate(this.data, DATE_FORMAT), null);
  }
  getBytes() {
    return this.type === 'Binary' ? this.data : (this.getString()?.getBytes() ?? null);
  }
  /** What a field of a type gets for it. */
  as(type) {
    const getter = { Binary: 'Bytes', Timestamp: 'Date' }[type] ?? type;
    return this.data === null || type === this.type ? this.data : primitive(this[`get${getter}`]());
  }
  setValue(value) {
    const { type, data } = Value.of(value);
    Object.assign(this, { type: data === null ? this.type : type, data });
  }
  setType(number) {
    Object.assign(this, { data: this.as(TYPES[number]), type: TYPES[number] });
  }
  setNull(isNull = true) {
    if (isNull) this.data = null;
  }
  setName(name) {
    this.name = String(name);
  }
  setLength(length, precision = this.precision) {
    Object.assign(this, { size: length, precision });
  }
  setPrecision(precision) {
    this.precision = precision;
  }
  isNumeric() {
    return this.isInteger() || this.isNumber() || this.isBigNumber();
  }
  compare(other, ignoresCase = true) {
    const [a, b] = [this, Value.of(other)].map((it) => {
      const data = it.as(this.type);
      if (isBlank(data) || this.type !== 'String') return isBlank(data) ? null : data;
      return (ignoresCase ? data.toLowerCase() : data).trimEnd();
    });
    return a === null || b === null ? compare(a !== null, b !== null) : compare(a, b);
  }
  Clone() {
    return Object.assign(new Value(), this);
  }
  nvl(other) {
    if (this.data === null) this.setValue(other);
    return this;
  }
  toString() {
    return String(this.getString() ?? '');
  }
}

/** Adds methods that take the value as their first argument. */
function defineOnValues(methods, adapt = (work, ...values) => work(...values)) {
  for (const [name, work] of Object.entries(methods)) {
    define(Value.prototype, {
      [name](...values) {
        return adapt(work, this, ...values);
      },
    });
  }
}

/** Adds methods that replace the value, unless it is null, by what they make of it as `type`. */
function defineChanges(type, methods) {
  defineOnValues(methods, (work, value, ...rest) => {
    const plain = rest.map((it) => primitive(it instanceof Value ? it.data : it));
    if (value.data !== null) value.setValue(work(value.as(type), ...plain));
    return value;
  });
}

defineOnValues({
  ...Object.fromEntries(TYPES.map((type) => [`is${type}`, (it) => it.type === type])),
  isNull: (it) => it.data === null,
  isEmpty: (it) => it.type === '-',
  getName: (it) => javaString(it.name),
  getType: (it) => TYPES.indexOf(it.type),
  getTypeDesc: (it) => javaString(it.type),
  getLength: (it) => it.size,
  getPrecision: (it) => it.precision,
  getStringLength: (it) => it.toString().length,
  equals: (it, other) => it.compare(other) === 0,
  isEqualTo: (it, other) => it.compare(other) === 0,
  clone: (it) => it.Clone(),
});

function calculate(value, other, method, work) {
  other = Value.of(other);
  if (value.type === 'BigNumber') return value.getBigNumber()?.[method](other.getBigNumber(), 4);
  const isWhole = value.type === 'Integer' && (method !== 'multiply' || other.type === 'Integer');
  if (!isWhole) return work(value.getNumber(), other.getNumber());
  return work(BigInt(value.getInteger()), BigInt(other.getInteger()));
}

const unlessEither = (work) => (a, b) => (a.isNull() || Value.of(b).isNull() ? null : work(a, b));

defineOnValues(
  {
    plus: (it, other) => {
      if (it.type === 'String') return `${it.getString()}${Value.of(other).getString()}`;
      return calculate(it, other, 'add', (a, b) => a + b);
    },
    minus: (it, other) => calculate(it, other, 'subtract', (a, b) => a - b),
    multiply: unlessEither((it, other) => calculate(it, other, 'multiply', (a, b) => a * b)),
    divide: unlessEither((it, other) => calculate(it, other, 'divide', (a, b) => a / b)),
    equal: (it, other) => it.compare(other) === 0,
    different: (it, other) => it.compare(other) !== 0,
    greater: (it, other) => it.compare(other) > 0,
    greater_equal: (it, other) => it.compare(other) >= 0,
    smaller: (it, other) => it.compare(other) < 0,
    smaller_equal: (it, other) => it.compare(other) <= 0,
    bool_and: (it, other) => it.getBoolean() && other.getBoolean(),
    bool_or: (it, other) => it.getBoolean() || other.getBoolean(),
    bool_xor: (it, other) => it.getBoolean() !== other.getBoolean(),
    bool_not: (it) => !it.getBoolean(),
    length: (it) => it.getStringLength(),
    sysdate: () => new JavaDate(),
    trunc: (it, level) => {
      if (it.data instanceof Date) return truncDate(it.data, level ?? 3);
      const factor = 10 ** (level ?? 0);
      return it.isNull() || it.isInteger() ? it.data : Math.floor(it.getNumber() * factor) / factor;
    },
  },
  (work, value, ...rest) => {
    value.setValue(work(value, ...rest));
    if (typeof value.data === 'bigint') value.data = exactly(String(value.data));
    return value;
  },
);

const MATHS = 'abs acos asin atan atan2 ceil cos exp floor log sign sin sqrt tan'.split(' ');
const symbolsOf = (symbols) => symbols.map((it) => it || null);

defineChanges('Number', {
  ...Object.fromEntries(MATHS.map((name) => [name, Math[name]])),
  power: Math.pow,
  mod: (a, b) => a - b * Math.floor(a / b),
  round: (it, places) => {
    return places === undefined ? Math.round(it) : +new BigDecimal(it).setScale(places, ROUNDINGS.HALF_EVEN);
  },
  num2str: (it, format, ...symbols) => formatNumber(it, format || null, null, ...symbolsOf(symbols)),
  num2dat: (it) => new JavaDate(it),
});

defineChanges('String', {
  upper: (it) => it.toUpperCase(),
  lower: (it) => it.toLowerCase(),
  initcap: initCap,
  trim: (it) => it.trim(),
  ltrim: (it) => it.trimStart(),
  rtrim: (it) => it.trimEnd(),
  lpad: (it, size, filler = ' ') => (filled(it, filler, size) + it).slice(-size),
  rpad: (it, size, filler = ' ') => it.padEnd(size, filler).slice(0, size || undefined),
  replace: (it, old, by) => javaString(it).replace(old, by),
  substr: (it, start, end = -1) => javaString(it).substring(start, end < 0 ? it.length : end),
  leftstr: (it, count) => it.slice(0, count),
  rightstr: (it, count) => it.slice(Math.max(it.length - count, 0)),
  startsWith: (it, start) => it.startsWith(start),
  like: (it, part) => it.includes(part),
  str2dat: (it, format) => parseDate(it, format),
  str2num: (it, format, ...symbols) => parseNumber(it, format || null, null, ...symbolsOf(symbols)),
});

defineChanges('Date', {
  dat2str: (it, format) => formatDate(it, format),
  dat2num: (it) => it.getTime(),
  add_days: (it, count) => dateAfter(it, UNITS.DATE, whole(count)),
  add_months: (it, count) => dateAfter(it, UNITS.MONTH, whole(count)),
  first_day: (it) => dateAfter(it, UNITS.DATE, 1 - it.getDate()),
  last_day: (it) => dateAfter(it, UNITS.DATE, daysInMonth(it) - it.getDate()),
});

const GETTERS = ['getString', 'getInteger', 'getNumber', 'getBigNumber', 'getBoolean', 'getDate'];

/** The `row` of compatibility mode. */
function valueRow(values) {
  const searchValueIndex = (name) => values.findIndex((it) => it.name.equalsIgnoreCase(name));
  const searchValue = (name) => values[searchValueIndex(name)] ?? null;
  const getter = (method) => (name, otherwise = null) => {
    const value = typeof name === 'number' ? values[name] : searchValue(name);
    return value?.isNull() === false ? value[method]() : otherwise;
  };
  return {
    ...Object.fromEntries(GETTERS.map((method) => [method, getter(method)])),
    searchValue,
    searchValueIndex,
    getValue: (at) => values[at] ?? fail(`a row of ${values.length} has no value ${at}`),
    getFieldNames: () => values.map((it) => it.name),
    size: () => values.length,
    toString: () => `[${values.map((it) => `${it.name}=${it}`).join(', ')}]`,
  };
}
