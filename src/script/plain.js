// What the `javascript` step gives a script, and how values get in and out.

function toDate(stamp) {
  if (stamp === null) return null;
  const date = new Date(millisOf(stamp));
  return typeof stamp === 'string' ? remembering(date, stamp) : date;
}

const { Uint8Array } = globalThis;
const READERS = {
  decimal: exactly,
  date: toDate,
  timestamp: toDate,
  binary: (hex) => (hex === null ? null : Uint8Array.fromHex(hex)),
};

/** A string, a number, a boolean or null. */
function plain(value) {
  if (typeof value === 'number' || typeof value === 'string') return value;
  if (isMissing(value)) return null;
  if (typeof value === 'boolean') return value;
  if (value instanceof Date) return originalOf(value) ?? value.getTime();
  if (value instanceof Uint8Array) return value.toHex();
  return String(value);
}

function toText(value) {
  if (typeof value === 'string') return value;
  if (isMissing(value)) return null;
  if (value instanceof Date) return value.toISOString();
  const isData = Array.isArray(value) || value.constructor === Object;
  return isData ? JSON.stringify(value) : String(plain(value));
}

let isSkipped = false;
const dialect = {
  reader: (at) => READERS[given.inputs[at].type.split('(')[0]],
  writer: (at) => (given.outputs[at].type === 'string' ? toText : plain),
  before: given.skips && (() => void (isSkipped = false)),
  keeps: given.skips && (() => !isSkipped),
};

const declared = given.results.map(([at, name]) => ({ name, write: dialect.writer(at) }));
const names = new Set(declared.map((it) => it.name));

define(globalThis, {
  variables: given.variables,
  skip() {
    isSkipped = true;
  },
  emit(values = {}) {
    const unknown = Object.keys(values).find((name) => !names.has(name));
    if (unknown !== undefined) fail(`\`${unknown}\` is not one of the step's \`fields\``);
    given.put(...declared.map((it) => (it.name in values ? it.write(values[it.name]) : undefined)));
  },
});
