// The functions that Kettle gives every script.

/** A function that gives `forNull` if one of its first `count` arguments is null. */
const unlessNull = (forNull, count) => (work) => (...values) => {
  const checked = values.slice(0, count);
  if (checked.includes(null)) return forNull;
  return checked.includes(undefined) ? undefined : work(...values);
};
const orNull = unlessNull(null, Infinity);
const orNaN = unlessNull(NaN, Infinity);
const ofText = (work) => unlessNull(null, 1)((text, ...rest) => work(String(text), ...rest));

const unitOf = (units, name) => units[String(name).toLowerCase()];
const filled = (text, filler, size) => {
  if (text.length >= whole(size)) return '';
  return String(filler).repeat(Math.ceil((whole(size) - text.length) / String(filler).length));
};

function initCap(text) {
  return text.toLowerCase().replace(/(?<![\p{L}\p{Nd}_])./gsu, (it) => [...it.toUpperCase()][0]);
}

function truncDate(date, level) {
  if (!(level >= 0 && level <= 5)) fail('the level must be from 0 to 5');
  const setters = ['Milliseconds', 'Seconds', 'Minutes', 'Hours', 'Date', 'Month'];
  const cut = asDate(date).clone();
  setters.slice(0, level + 1).forEach((it) => cut[`set${it}`](it === 'Date' ? 1 : 0));
  return cut;
}

function workingDaysAfter(date, count) {
  for (; count > 0; count -= isWeekend(date) ? 0 : 1) date = dateAfter(date, UNITS.DATE, 1);
  return asDate(date).clone();
}

function dateDiff(start, end, unit) {
  const millis = stampOf(asDate(end)) - stampOf(asDate(start));
  const years = end.getFullYear() - start.getFullYear();
  unit = String(unit).toLowerCase();
  if (unit === 'y') return years;
  if (unit === 'm') return years * 12 + end.getMonth() - start.getMonth();
  if (unit !== 'wd') return whole(millis / ({ w: 7 * DAY, hh: 36e5, mi: 6e4, ss: 1e3 }[unit] ?? DAY));
  const days = Math.ceil(Math.abs(millis) / DAY);
  let count = Math.floor(days / 7) * 5;
  for (let day = 0; day < days % 7; day++) {
    count += isWeekend(dateAfter(end, UNITS.DATE, -Math.sign(millis) * day)) ? 0 : 1;
  }
  return count;
}

function dateAdd(date, unit, count) {
  if (String(unit).toLowerCase() === 'wd') return workingDaysAfter(date, whole(count));
  const { YEAR: y, MONTH: m, DATE: d, WEEK_OF_YEAR: w } = UNITS;
  const { HOUR: hh, MINUTE: mi, SECOND: ss, MILLISECOND: ms } = UNITS;
  unit = unitOf({ y, m, d, w, hh, mi, ss, ms }, unit);
  return unit ? dateAfter(date, unit, whole(count)) : asDate(date).clone();
}

function substr(text, start, length = Infinity) {
  start = Math.round(start);
  if (start < 0 || start > text.length) fail(`substr cannot start at ${start} in "${text}"`);
  return text.substr(start, Math.round(length));
}

const isBlank = (value) => isMissing(value) || String(value) === '';
const primitive = (value) => (value instanceof String ? String(value) : value);
const optional = (value) => (isMissing(value) ? null : String(value));

function setVariable(name, value, scope) {
  if (!/^[srpg]$/.test(scope)) fail('the scope of a variable must be "s", "r", "p" or "g"');
  host('setVariable', String(name), String(value), String(scope));
}

const getVariable = (name, otherwise = null) => host('getVariable', String(name)) ?? otherwise;

/** Replaces each `${name}` and `%%name%%` that has a value. */
const substitute = ofText((text) => {
  return text.replace(/\$\{(.*?)\}|%%(.*?)%%/g, (all, a, b) => getVariable(a ?? b, all));
});

const LEVELS = { e: 'error', m: 'info', b: 'info', l: 'debug', d: 'debug', r: 'trace' };

/** What a step, a job and their like all have. */
const logging = {
  logError: logger('error'),
  logMinimal: logger('info'),
  logBasic: logger('info'),
  logDetailed: logger('debug'),
  logDebug: logger('debug'),
  logRowlevel: logger('trace'),
};

/** Runs more of the script, at the top level. */
const include = (text) => void (0, eval)(host('translate', String(text)));
const fileInfo = (path) => host('stat', String(path));
const onPath = (name) => (path, ...rest) => void host(name, String(path), ...rest.map(primitive));
const ofExisting = (work) => (path, ...rest) => {
  const info = fileInfo(path);
  return info && work(info, ...rest);
};
const loadFileContent = ofText((path, charset) => host('read', path, optional(charset) ?? 'UTF-8'));
const escapeSql = (text) => String(text).replaceAll("'", "''");
const protectXmlCdata = (text) => (String(text) === '' ? '' : `<![CDATA[${text}]]>`);
const XML = { '&': 'amp', '<': 'lt', '>': 'gt', '"': 'quot', "'": 'apos' };

define(globalThis, {
  abs: orNaN((it) => Math.abs(it)),
  ceil: orNaN((it) => Math.ceil(it)),
  floor: orNaN((it) => Math.floor(it)),
  trunc: orNull((it) => Math.floor(it)),
  isNum: orNull((it) => !Number.isNaN(Number(it))),
  num2str: orNull((number, format, locale) => formatNumber(number, format, optional(locale))),
  str2num: orNaN((text, format, locale) => parseNumber(text, format, optional(locale))),

  upper: ofText((it) => it.toUpperCase()),
  lower: ofText((it) => it.toLowerCase()),
  trim: ofText((it) => it.trim()),
  ltrim: ofText((it) => it.replace(/^[ \t-\r]+/, '')),
  rtrim: ofText((it) => it.replace(/(?<![ \t-\r])[ \t-\r]+$/, '')),
  lpad: orNull((text, filler, size) => filled(String(text), filler, size) + text),
  rpad: orNull((text, filler, size) => text + filled(String(text), filler, size)),
  fillString: orNull((filler, count) => {
    return String(filler).length === 1 ? String(filler).repeat(count) : fail('give one character');
  }),
  substr: ofText(substr),
  indexOf: (text, part, start = 0) => {
    return isMissing(text) || part === null ? -1 : String(text).indexOf(part, Math.round(start));
  },
  initCap: (text) => initCap(String(text)),
  getDigitsOnly: (text) => (String(text) === '' ? null : String(text).replace(/\P{Nd}/gu, '')),
  removeDigits: (text) => (String(text) === '' ? null : String(text).replace(/\p{Nd}/gu, '')),
  removeCRLF: ofText((it) => it.replace(/[\r\n]/g, '')),
  isEmpty: (it) => (it === undefined ? fail('the value is undefined') : isBlank(it)),
  isMailValid: (it) => !isBlank(it) && String(it).includes('@') && String(it).includes('.'),
  isCodepage: orNull((text, charset) => host('isCodepage', String(text), String(charset))),
  LuhnCheck(text) {
    if (!/^\d*$/.test(text)) return false;
    const digits = [...String(text)].reverse().map((it, at) => it * (1 + (at % 2)));
    return digits.reduce((sum, it) => sum + (it > 9 ? it - 9 : it), 0) % 10 === 0;
  },
  decode: unlessNull(null, 2)((value, ...cases) => {
    for (let at = 0; at + 1 < cases.length; at += 2) {
      if (primitive(cases[at]) === primitive(value)) return cases[at + 1];
    }
    return cases.length % 2 === 1 ? cases.at(-1) : value;
  }),

  replace: unlessNull(null, 2)((text, ...pairs) => {
    if (pairs.length % 2 === 1) fail('replace takes a text, then pairs of a pattern and a text');
    for (let at = 0; at < pairs.length; at += 2) {
      text = host('replace', String(text), String(pairs[at]), String(pairs[at + 1]), 0);
    }
    return text;
  }),
  isRegExp: orNull((text, ...patterns) => patterns.findIndex((it) => String(text).matches(it)) + 1 || -1),
  str2RegExp: orNull((text, pattern) => {
    const groups = host('match', String(text), String(pattern));
    return groups?.length > 0 ? groups : null;
  }),
  getOcuranceString: unlessNull(0, 2)((text, pattern) => {
    const replaced = (by) => host('replace', String(text), String(pattern), by, 0).length;
    return String(text) === '' ? 0 : replaced('.') - replaced('');
  }),

  escapeXml: (text) => String(text).replace(/[&<>"']/g, (it) => `&${XML[it]};`),
  unEscapeXml: (text) => host('unescapeXml', String(text)),
  escapeHtml: (text) => host('escapeHtml', String(text)),
  unEscapeHtml: (text) => host('unescapeHtml', String(text)),
  escapeSQL: escapeSql,
  escapeSql,
  protectXMLCDATA: protectXmlCdata,
  protectXmlCdata,

  isDate: orNull((it) => it instanceof Date),
  date2str: orNull((date, format, locale, zone) => formatDate(date, format, optional(locale), optional(zone))),
  str2date: orNull((text, format, locale, zone) => parseDate(text, format, optional(locale), optional(zone))),
  year: orNaN((it) => asDate(it).getFullYear()),
  quarter: orNaN((it) => Math.floor(asDate(it).getMonth() / 3) + 1),
  month: orNaN((it) => asDate(it).getMonth()),
  week: orNaN((it) => datePart(it, UNITS.WEEK_OF_YEAR)),
  getDayNumber: orNaN((date, unit) => {
    const { DATE: m, DAY_OF_WEEK: w, DAY_OF_WEEK_IN_MONTH: wm, DAY_OF_YEAR } = UNITS;
    return datePart(date, unitOf({ m, w, wm }, unit) ?? DAY_OF_YEAR);
  }),
  isWorkingDay: orNull((it) => !isWeekend(asDate(it))),
  getNextWorkingDay: orNull((it) => workingDaysAfter(it, 1)),
  getFiscalDate: orNull((date, start) => {
    const year = asDate(date).getFullYear();
    const days = whole((date - parseDate(`${start}${year}`, 'dd.MM.yyyy')) / DAY);
    return new JavaDate(year + 1, 0, 1 + days);
  }),
  dateAdd: orNull(dateAdd),
  dateDiff: orNaN(dateDiff),
  truncDate: orNull(truncDate),

  getVariable: (name, otherwise) => getVariable(name, String(otherwise)),
  setVariable,
  getEnvironmentVar: (name) => getVariable(name, ''),
  setEnvironmentVar: (name, value) => setVariable(name, value, 's'),
  resolveVariable: substitute,
  writeToLog: orNull((...values) => {
    const level = values.length > 1 ? unitOf(LEVELS, values[0]) : 'debug';
    if (level) logger(level)(values.at(-1));
  }),
  Alert: (message) => (logger('debug')(message), ''),
  print: (...values) => printer.print(values.join('')),
  println: (...values) => printer.print(values.join('')),

  fileExists: (path) => fileInfo(path)?.isFile ?? false,
  isFile: (path) => fileInfo(path)?.isFile ?? false,
  isFolder: (path) => fileInfo(path)?.isFolder ?? false,
  getFileSize: (path) => (fileInfo(path)?.isFile ? fileInfo(path).size : 0),
  getShortFilename: ofExisting((it) => it.name),
  getFileExtension: ofExisting((it) => it.extension),
  getParentFoldername: ofExisting((it) => it.parent),
  getLastModifiedTime: ofExisting((it, format) => formatDate(new Date(it.modified), format ?? 'yyyy-MM-dd')),
  loadFileContent,
  appendToFile: (path, text) => onPath('append')(path, String(text)),
  touch: onPath('touch'),
  deleteFile: onPath('delete'),
  createFolder: onPath('createFolder'),
  copyFile: (from, to, overwrites) => onPath('copy')(from, String(to), Boolean(overwrites)),
  moveFile: (from, to, overwrites) => onPath('move')(from, String(to), Boolean(overwrites)),
  LoadScriptFile: (...paths) => paths.forEach((path) => include(loadFileContent(path))),
});
