// What a script has in Kettle's JavaScript step, and how values get in and out.

const options = given.kettle;
const NATIVE = {
  string: 'String', integer: 'Integer', number: 'Number', decimal: 'BigNumber', boolean: 'Boolean',
  date: 'Date', timestamp: 'Date', binary: 'Binary', null: 'String',
};

function describe({ name, type }) {
  const [, kind, scale] = /(\w+)(?:.*, (\d+))?/.exec(type);
  const [length, precision] = options.sizes[name] ?? [-1, -1];
  return { name, type: NATIVE[kind], scale: Number(scale), length, precision };
}

const [inputs, outputs] = [given.inputs.map(describe), given.outputs.map(describe)];
const READERS = {
  BigNumber: exactly,
  Date: JavaDate.of,
  Binary: (hex) => (hex === null ? null : fromHex(hex)),
};

function toWhole(value) {
  if (typeof value === 'number') return Math.trunc(value) || 0;
  if (value instanceof Number || value instanceof BigDecimal) {
    return String(new BigDecimal(value).longValue());
  }
  return String(parseWhole(String(value).trim()));
}

function toStamp(value) {
  if (value instanceof Date) return originalOf(value) ?? stampOf(value);
  const millis = Number(value);
  return stampOf(Number.isNaN(millis) ? parseDate(value, DATE_FORMAT) : new Date(Math.round(millis)));
}

const WRITERS = {
  String,
  Number: (it) => (typeof it === 'number' ? it : parseDouble(it)),
  Integer: toWhole,
  BigNumber(value, { scale }) {
    if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) return value;
    const decimal = new BigDecimal(String(value).trim());
    return String(decimal.scale() > scale ? decimal.setScale(scale, ROUNDINGS.HALF_EVEN) : decimal);
  },
  Boolean: (it) => (typeof it === 'boolean' ? it : Value.of(it).getBoolean()),
  Date: toStamp,
  Binary: (it) => toHex(Array.isArray(it) || it instanceof Uint8Array ? it : String(it).getBytes()),
};

/** For each output field, what makes a plain value of a script's. */
const writers = outputs.map((field) => {
  const write = WRITERS[field.type];
  return (value) => {
    if (typeof value === 'object' && value instanceof Value) value = value.as(field.type);
    try {
      return value === null || value === undefined ? null : write(value, field);
    } catch (error) {
      // A text has no line, which here would be none of the script's.
      throw `the field \`${field.name}\`: ${error.message}`;
    }
  };
});

const read = (at, cell) => (READERS[inputs[at].type] ? READERS[inputs[at].type](cell) : cell);

function asValue(at, cell) {
  const { name, type, length, precision } = inputs[at];
  return new Value(name, type, read(at, cell), length, precision);
}

/** The fields of the current row, as far as the script has them as objects or in `row`. */
let cells = [];
const counts = { r: 0, w: 0 };
const STATUS = options.hop ? 'pipeline_Status' : 'trans_Status';
const STATUSES = { CONTINUE: 0, SKIP: 1, ABORT: -1, ERROR: -2 };
let hasStatus;

const dialect = {
  before() {
    counts.r++;
    if (!options.takes_row) return;
    cells = inputs.map((_, at) => (options.compatible ? asValue : read)(at, given.get(at)));
    globalThis.row = options.compatible ? valueRow(cells) : cells;
  },
  reader(at) {
    if (!options.compatible) return READERS[inputs[at].type];
    return options.takes_row ? () => cells[at] : (cell) => (cells[at] = asValue(at, cell));
  },
  writer(at, result) {
    const write = writers[at];
    if (given.results[result][1] === null) return () => write(cells[at]);
    // Kettle writes the word, where another type gets null.
    if (outputs[at].type !== 'String') return write;
    return (value) => (typeof value === 'string' ? value : value === undefined ? 'undefined' : write(value));
  },
  keeps() {
    // Kettle looks for the variable only once, after the first row.
    const status = (hasStatus ??= STATUS in globalThis) ? whole(globalThis[STATUS]) : 0;
    if (status === STATUSES.CONTINUE) return ++counts.w > 0;
    if (status === STATUSES.ABORT) given.halt(null);
    if (status === STATUSES.ERROR) given.halt(`the script has set ${STATUS} to an error`);
    return false;
  },
};

function valueMeta({ name, type, length, precision }) {
  const value = new Value(name, type, null, length, precision);
  const asked = ['getName', 'getType', 'getTypeDesc', 'getLength', 'getPrecision', 'isNumeric'];
  const methods = [...asked, ...TYPES.map((it) => `is${it}`)];
  return {
    ...Object.fromEntries(methods.map((method) => [method, () => value[method]()])),
    getString: (data) => new Value(name, type, data ?? null).getString(),
    isNull: isBlank,
    toString: () => `${name} ${type}`,
  };
}

function rowMetaOf(fields) {
  const metas = javaList(fields.map(valueMeta));
  const indexOfValue = (name) => fields.findIndex((it) => it.name.equalsIgnoreCase(name));
  const getter = (method) => (row, field, otherwise = null) => {
    const at = typeof field === 'number' ? field : indexOfValue(field);
    return isMissing(row[at]) ? otherwise : new Value('', fields[at].type, row[at])[method]();
  };
  return {
    ...Object.fromEntries(GETTERS.map((method) => [method, getter(method)])),
    indexOfValue,
    size: metas.size,
    getValueMeta: metas.get,
    getValueMetaList: () => metas,
    searchValueMeta: (name) => metas[indexOfValue(name)] ?? null,
    getFieldNames: () => fields.map((it) => javaString(it.name)),
    isNull: (row, at) => isBlank(row[at]),
    toString: () => metas.map((it) => `[${it}]`).join(', '),
  };
}

const [inputMeta, outputMeta] = [rowMetaOf(inputs), rowMetaOf(outputs)];

function putRow(row) {
  given.put(...given.results.map(([at]) => writers[at](row[at])));
  counts.w++;
}

/** `scope` says how far up a variable is set. Only the step itself has "". */
const variableSpace = (scope) => ({
  getVariable(name, otherwise = null) {
    return javaString(host('getVariable', String(name), scope) ?? otherwise);
  },
  setVariable: (name, value) => void host('setVariable', String(name), optional(value), scope),
  environmentSubstitute: substitute,
  resolve: substitute,
});

const job = (scope, parent) => ({
  ...variableSpace(scope),
  getParentJob: parent,
  getParentWorkflow: parent,
});
const transformation = {
  ...job('t', () => job('p', () => job('g', () => job('r', () => null)))),
  getName: () => javaString(options.transformation),
  getParameterValue: (name) => javaString(getVariable(name)),
  getTransMeta: () => transformation,
  getPipelineMeta: () => transformation,
  getLogChannel: () => logging,
};
const step = {
  ...variableSpace(''),
  ...logging,
  getLogChannel: () => logging,
  getStepname: () => javaString(options.step),
  getTransformName: () => javaString(options.step),
  getCopy: () => options.copy,
  // The first row is loaded once more, for the start script.
  getLinesRead: () => Math.max(counts.r - 1, 1),
  getLinesWritten: () => counts.w,
  getInputRowMeta: () => inputMeta,
  getOutputRowMeta: () => outputMeta,
  getTrans: () => transformation,
  getTransMeta: () => transformation,
  getPipeline: () => transformation,
  getPipelineMeta: () => transformation,
  putRow: (_, row) => putRow(row),
  stopAll: () => given.halt(null),
  setErrors: (count) => void (count > 0 && given.halt('the script has reported an error')),
};

for (const [name, status] of Object.entries(STATUSES)) {
  define(globalThis, { [`${name}_TRANSFORMATION`]: status, [`${name}_PIPELINE`]: status });
}
define(globalThis, options.tabs);
define(globalThis, {
  _step_: step,
  _transform_: step,
  _TransformationName_: options.transformation,
  _PipelineName_: options.transformation,
  getTransformationName: () => options.transformation,
  getPipelineName: () => options.transformation,
  getProcessCount: (kind) => unitOf({ r: step.getLinesRead(), w: counts.w }, kind) ?? 0,
  rowMeta: inputMeta,
  getInputRowMeta: () => inputMeta,
  getOutputRowMeta: () => outputMeta,
  putRow,
  createRowCopy(size) {
    const row = options.compatible ? cells.map((it) => it.data) : globalThis.row;
    return Array.from({ length: Math.max(size, inputs.length) }, (_, at) => row[at] ?? null);
  },
  LoadScriptFromTab: (...names) => names.forEach((name) => include(options.tabs[name] ?? '')),
});
