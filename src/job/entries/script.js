// What the script of a job's entry sees, as in Kettle and Hop.

const sayer = (level) => (text) => void host('say', level, String(text));
const entryLog = {
  logError: sayer('error'),
  logMinimal: sayer('info'),
  logBasic: sayer('info'),
  logDetailed: sayer('debug'),
  logDebug: sayer('debug'),
  logRowlevel: sayer('trace'),
};

/** The variables of this job, or with Kettle's letter for a `scope`, of those above it too. */
const variableSpace = (scope) => ({
  getVariable(name, otherwise = null) {
    const value = host('getVariable', String(name));
    return value === null ? otherwise : javaString(value);
  },
  setVariable: (name, value) => void host('setVariable', String(name), String(value ?? ''), scope),
  environmentSubstitute: (text) => javaString(substitute(String(text))),
  resolve: (text) => javaString(substitute(String(text))),
});

const jobAt = (scope) => {
  const space = variableSpace(scope);
  const above = () => jobAt(scope === 'p' ? 'g' : 'r');
  const name = () => javaString(given.job);
  return {
    ...space,
    getParameterValue: (name) => space.getVariable(name),
    getParentJob: above,
    getParentWorkflow: above,
    getJobname: name,
    getWorkflowName: name,
    getName: name,
    getLogChannel: () => entryLog,
  };
};

const resultRows = given.rows.map((row) => {
  const values = row.map(([name, type, data, text]) => {
    const value = new Value(name, type, type === 'Date' ? JavaDate.of(data) : data);
    return Object.assign(value, { getString: () => (text === null ? null : javaString(text)) });
  });
  return valueRow(values);
});

const resultFiles = given.files.map(([path, kind, origin]) => {
  const uri = () => javaString(path.startsWith('/') ? `file://${path}` : path);
  const name = {
    getBaseName: () => javaString(path.slice(path.lastIndexOf('/') + 1)),
    getPath: () => javaString(path),
    getURI: uri,
    toString: uri,
  };
  const file = { getName: () => name, exists: () => fileInfo(path) !== null, toString: uri };
  return {
    getFile: () => file,
    getOrigin: () => javaString(origin),
    getTypeCode: () => javaString(kind.replace('_', '').toUpperCase()),
    toString: uri,
  };
});

const thisJob = jobAt('p');
const thisEntry = {
  ...entryLog,
  ...variableSpace('p'),
  getName: () => javaString(given.name),
  getLogChannel: () => entryLog,
  getParentJob: () => thisJob,
  getParentWorkflow: () => thisJob,
};

define(globalThis, {
  errors: given.errors,
  lines_input: given.counters.input,
  lines_output: given.counters.output,
  lines_read: given.counters.read,
  lines_written: given.counters.written,
  lines_updated: given.counters.updated,
  lines_rejected: given.counters.rejected,
  files_retrieved: 0,
  exit_status: given.exit_status,
  is_windows: given.is_windows,
  rows: resultRows,
  log: entryLog,
  _entry_: thisEntry,
  _action_: thisEntry,
  action: thisEntry,
  parent_job: thisJob,
  parent_workflow: thisJob,
  previous_result: {
    getResult: () => given.succeeded,
    isResult: () => given.succeeded,
    getNrErrors: () => given.errors,
    getNrLinesInput: () => given.counters.input,
    getNrLinesOutput: () => given.counters.output,
    getNrLinesRead: () => given.counters.read,
    getNrLinesWritten: () => given.counters.written,
    getNrLinesUpdated: () => given.counters.updated,
    getNrLinesRejected: () => given.counters.rejected,
    getExitStatus: () => given.exit_status,
    getLogText: () => javaString(given.log),
    getRows: () => javaList(resultRows),
    getResultFilesList: () => javaList(resultFiles),
    getResultFiles: () => ({
      size: () => resultFiles.length,
      isEmpty: () => resultFiles.length === 0,
      keySet: () => javaList(resultFiles.map(String)),
      values: () => javaList(resultFiles),
    }),
  },
});
