// Starts with each Node process of a check. It writes a record for each test of Node's runner,
// Jest, Vitest or Mocha (see records.py). It adds no reporter, which would replace the project's.
'use strict';

const { constants, openSync, readFileSync, writeSync } = require('fs');
const Module = require('module');
const { Readable } = require('stream');

const { env } = process;
const pipe = env.LOOPENG_TESTS;
const OPTION = `--require ${JSON.stringify(__filename)}`;
const WRAPPER = __dirname.replace(/node_modules$/, 'bin/node');
const counts = new Map();
// For code that runs during a test, which may be counting the calls of RegExp's methods.
const matches = Function.prototype.call.bind(RegExp.prototype.exec);
let descriptor;

/** Returns `action` as a function whose errors never reach the runner. */
const safely = (action) => (...values) => {
  try {
    return action(...values);
  } catch (_) {
    return undefined;
  }
};

/** Calls `observe` with the object and the arguments, before each call of a method. */
function before(object, method, observe) {
  const original = object[method];
  const value = function (...values) {
    safely(observe)(this, ...values);
    return original.apply(this, values);
  };
  Object.defineProperty(object, method, { value, writable: true, configurable: true });
}

/** Marks this process as the runner. What its tests start is then not reported. */
function claim() {
  delete env.LOOPENG_TESTS;
  env.PATH = (env.PATH || '').replace(`${WRAPPER}:`, '');
  env.NODE_OPTIONS = (env.NODE_OPTIONS || '').replace(OPTION, '').trim();
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
}

const joined = (parts) => parts.filter(Boolean).join('::').replace(/\s+/g, ' ').slice(0, 700);

/** Returns a test's name, with a number if another test already has it. */
function newName(parts) {
  const name = joined(parts);
  counts.set(name, (counts.get(name) || 0) + 1);
  return counts.get(name) > 1 ? `${name} (${counts.get(name)})` : name;
}

function write(status, name, error) {
  const said = error ? String(error.stack || error.message || error) : '';
  const whole = error && error.message && !said.includes(error.message) ? [error.message] : [];
  const lines = [...whole, ...said.slice(0, 5000).split('\n')];
  const own = lines.filter((line) => line.trim() && !/^\s+at .*(node:|node_modules)/.test(line));
  const record = Buffer.from(['test', process.pid, status, name, own.join('\v')].join('\t'));
  descriptor = descriptor || openSync(pipe, constants.O_WRONLY);
  writeSync(descriptor, `${record.subarray(0, 4000).toString().replace(/\n/g, '\v')}\n`);
}

/** Reports a file that did not load, unless it is only a helper among the tests. */
function writeUnloaded(file, error) {
  const hasTests = /node:test|\b(it|test|specify)[(.]/.test(readFileSync(file, 'utf8'));
  if (hasTests) write('uncollected', joined([file]), error);
}

// Node's runner. Each file has its own process, and sends its events through a TestsStream.
function watchNode() {
  const isShared = process.execArgv.some((word, at, all) =>
    /test-isolation[= ]none/.test(`${word} ${all[at + 1]}`));
  const isTests = safely((stream) => stream.constructor.name === 'TestsStream');
  const script = process.argv[1];
  const titles = [];
  let isRunner = Boolean(env.NODE_TEST_CONTEXT);
  let hasFailed = false;
  let unfinished = 0;
  let crash;

  function onEvent(_, type, test) {
    if (type === 'test:enqueue') unfinished += 1;
    if (type === 'test:plan' && !test.nesting) unfinished = -Infinity;
    if (type === 'test:start') titles.splice(test.nesting, Infinity, test.name);
    if (type !== 'test:pass' && type !== 'test:fail') return;
    const { error, type: kind } = test.details || {};
    const file = isShared ? test.file : script;
    const isFile = isShared && !test.nesting && file.endsWith(test.name);
    const parts = isFile ? [file] : [file, ...titles.slice(0, test.nesting), test.name];
    const cause = error && (error.cause || error);
    if (['skip', 'todo', 'expectFailure'].some((key) => ![undefined, false].includes(test[key]))) {
      write('skipped', newName(parts));
    } else if (kind !== 'suite' && !isFile) {
      write(error ? 'failed' : 'passed', newName(parts), cause);
    } else if (error && error.failureType !== 'subtestsFailed') {
      write('uncollected', joined(parts), cause);
    }
    unfinished -= 1;
    hasFailed = hasFailed || Boolean(error);
  }

  function onStream(stream) {
    // The process that starts the files gets their events again.
    if (matches(/test_runner\/runner/, new Error().stack)) return;
    isRunner = true;
    claim();
    before(stream, 'emit', onEvent);
  }

  if (isShared && process.execArgv.includes('--test')) {
    // All files run in this process, and its stream is made before this script is loaded.
    claim();
    before(Readable.prototype, 'emit', (...call) => isTests(call[0]) && onEvent(...call));
    return;
  }
  // The class is private. Its constructor assigns this property, as that of each stream does.
  Object.defineProperty(Readable.prototype, '_readableState', {
    configurable: true,
    set(value) {
      const plain = { value, writable: true, enumerable: true, configurable: true };
      Object.defineProperty(this, '_readableState', plain);
      if (isTests(this)) safely(onStream)(this);
    },
  });
  if (!isRunner) return;
  claim();
  process.on('uncaughtExceptionMonitor', (error) => { crash = crash || error; });
  process.on('exit', safely((status) => {
    const hasStopped = unfinished > 0 || (status && !hasFailed);
    if (hasStopped) writeUnloaded(script, crash || `it exited early, with status ${status}`);
  }));
}

// Jest's main process passes the result of each file to `addResult`.
function watchJest(library) {
  function onFile(_, all, { testFilePath, displayName, testResults, ...file }) {
    const project = displayName && (displayName.name || displayName);
    if (file.testExecError) {
      write('uncollected', joined([testFilePath, project]), file.failureMessage);
    }
    for (const test of testResults) {
      const hasRun = test.status === 'failed' || (test.status === 'passed' && !test.failing);
      const name = newName([testFilePath, project, ...test.ancestorTitles, test.title]);
      write(hasRun ? test.status : 'skipped', name, test.failureMessages[0]);
    }
  }
  claim();
  const watched = { __esModule: true, ...library };
  before(watched, 'addResult', onFile);
  return watched;
}

function watchMocha(Mocha) {
  let loading;
  let failure;
  const names = new Map();

  function report(status, test, error) {
    if (!names.has(test)) names.set(test, newName([test.file, ...test.titlePath()]));
    write(status, names.get(test), error);
  }

  function onFailure(test, error) {
    if (test.type === 'test') return report('failed', test, error);
    // A hook failed, so the rest of its suite will not run.
    return test.parent.eachTest((one) => names.has(one) || report('failed', one, error));
  }

  before(Mocha.Runner.prototype, 'run', (runner) => {
    claim();
    loading = undefined;
    runner.on('pass', safely((test) => report('passed', test)));
    runner.on('pending', safely((test) => report('skipped', test)));
    runner.on('fail', safely(onFailure));
  });
  before(Mocha.Suite.prototype, 'emit', (_, event, context, file) => {
    if (event === 'pre-require' || event === 'post-require') {
      loading = event === 'pre-require' && file;
    }
  });
  const load = Mocha.prototype.loadFilesAsync;
  if (load) {
    Mocha.prototype.loadFilesAsync = function (...values) {
      return load.apply(this, values).catch((error) => {
        failure = error;
        throw error;
      });
    };
  }
  process.on('exit', safely(() => loading && writeUnloaded(loading, failure)));
}

function watchRequire() {
  const load = Module._load;
  let jest;
  let mocha;
  const watch = safely((request, parent, library) => {
    if (request === '@jest/test-result' && /@jest[/-]core/.test(parent.filename)) {
      jest = jest || watchJest(library);
      return jest;
    }
    if (!mocha && /(^|\/)mocha(\.c?js)?$/.test(request) && typeof library === 'function') {
      mocha = library.Runner && library.Suite && library;
      if (mocha) watchMocha(mocha);
    }
    return library;
  });
  Module._load = function (request, parent) {
    const library = load.apply(this, arguments);
    return matches(/jest|mocha/, request) ? watch(request, parent, library) || library : library;
  };
}

// Vitest is an ES module, so a loader adds one line to it, which hands over its StateManager.
function watchVitest() {
  const states = new Set();

  function report(task, parents) {
    const { state, errors = [] } = task.result || {};
    if (task.tasks) {
      const parts = task.filepath ? [task.filepath, task.projectName] : [...parents, task.name];
      if (errors.length) write('uncollected', joined(parts), errors[0]);
      task.tasks.forEach((child) => report(child, parts));
    } else if (state === 'fail' || (state === 'pass' && !task.fails)) {
      write(state === 'fail' ? 'failed' : 'passed', newName([...parents, task.name]), errors[0]);
    } else {
      write('skipped', newName([...parents, task.name]));
    }
  }

  globalThis[Symbol.for('loopeng')] = safely((StateManager) => {
    claim();
    before(StateManager.prototype, 'collectFiles', (state) => states.add(state));
    before(StateManager.prototype, 'updateTasks', (state) => states.add(state));
  });
  process.on('exit', safely(() => {
    states.forEach((state) => state.getFiles().forEach((file) => report(file, [])));
  }));

  function extend(url, loaded) {
    const source = url.includes('/vitest/dist/') && loaded.source && Buffer.from(loaded.source);
    if (!source || !/^(class StateManager\b|var StateManager = class)/m.test(source)) return loaded;
    return { ...loaded, source: `${source}\n;globalThis[Symbol.for('loopeng')]?.(StateManager);` };
  }
  if (parseInt(process.versions.node, 10) >= 24) {
    Module.registerHooks({ load: (url, context, next) => extend(url, next(url, context)) });
  } else {
    const hook = `${extend}
      export const load = async (url, context, next) => extend(url, await next(url, context));`;
    Module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
  }
}

const isMainThread = safely(() => require('worker_threads').isMainThread);
if (pipe && !env.PYTEST_CURRENT_TEST && isMainThread()) {
  // wrapper.sh took itself off the PATH. A script that npm starts needs it again.
  if (env.LOOPENG_WRAPPED) env.PATH = `${WRAPPER}:${env.PATH}`;
  delete env.LOOPENG_WRAPPED;
  safely(watchNode)();
  safely(watchRequire)();
  if (/\bvitest(\.mjs|\/dist\/cli\.m?js)?$/.test(process.argv[1])) safely(watchVitest)();
}
