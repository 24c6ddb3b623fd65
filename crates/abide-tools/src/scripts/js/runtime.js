// The globals that QuickJS lacks, and the line to the harness. `native` comes from sandbox.rs.

// Requests beyond these wait here, where they count against the script's memory and not the harness's.
const MAX_IN_FLIGHT = 8;
const MAX_LOG_LINES = 200;
const MAX_LOG_CHARACTERS = 4000;

/** Marks a result from which secrets are not removed. */
const holdsState = Symbol();

/** JSON that Rust can read: text that was cut inside an emoji has no UTF-8 form until it is mended. */
function encode(value, clean) {
  if (!clean) {
    // This is several times quicker, and writes half an emoji as an escape.
    const json = JSON.stringify(value);
    if (!json?.includes("\\ud")) return json;
  }
  const mend = (text) => (clean ? clean(text.toWellFormed()) : text.toWellFormed());
  return JSON.stringify(value, (_, item) => (typeof item === "string" ? mend(item) : item));
}

function show(value) {
  if (value instanceof Error) return `${value}\n${value.stack}`.trimEnd();
  try {
    return typeof value === "object" ? JSON.stringify(value) : String(value);
  } catch {
    return String(value);
  }
}

export default function runtime(native) {
  const requests = new Map();
  const unsent = [];
  const unhandled = new Map();
  let timers = [];
  let [lastId, logged] = [0, 0];
  let phase = "loading";

  function request(op, fields) {
    // Made now, so that its stack shows the script's line.
    const error = new Error();
    if (phase === "loading") throw new Error(`${op} cannot be used while the file loads; move it into a function`);
    const [id, json] = [++lastId, encode({ [op]: fields })];
    const { promise, resolve, reject } = Promise.withResolvers();
    requests.set(id, { op, promise, resolve, reject, error });
    if (requests.size <= MAX_IN_FLIGHT) native.request(id, json);
    else unsent.push([id, json]);
    return promise;
  }

  function settle(id, succeeded, reply) {
    const { op, resolve, reject, error } = requests.get(id);
    requests.delete(id);
    if (unsent.length > 0) native.request(...unsent.shift());
    if (succeeded) return resolve(JSON.parse(reply) ?? undefined);
    if (phase === "returned") log(`${op} failed, and was not awaited: ${reply}`);
    reject(Object.assign(error, { message: reply }));
  }

  /** A write that lacks its `await` is still made. Only fetches, nested calls and timers are dropped. */
  async function finishWrites() {
    phase = "returned";
    timers = [];
    for (;;) {
      const writes = [...requests.values()].filter(({ op }) => op !== "fetch" && op !== "invoke");
      if (writes.length === 0) return;
      await Promise.allSettled(writes.map(({ promise }) => promise));
    }
  }

  function log(...values) {
    // The top level runs again for every call, and is heard only when the file is loaded.
    if ((phase === "loading" && !native.isFirstLoad) || ++logged > MAX_LOG_LINES + 1) return;
    const text = logged > MAX_LOG_LINES ? "(further lines are left out)" : values.map(show).join(" ");
    native.log(native.hide(text.toWellFormed()).slice(0, MAX_LOG_CHARACTERS).toWellFormed());
  }

  function setTimer(timer) {
    timer.due = performance.now() + timer.ms;
    timers.splice(timers.findLastIndex(({ due }) => due <= timer.due) + 1, 0, timer);
    return timer.id;
  }

  const timerSetter = (repeats) => (callback, ms, ...args) =>
    setTimer({ id: ++lastId, ms: Math.max(Number(ms) || 0, repeats ? 1 : 0), repeats, run: () => callback(...args) });

  function clearTimer(id) {
    timers = timers.filter((timer) => timer.id !== id);
  }

  function fire() {
    const timer = timers.shift();
    if (timer.repeats) setTimer(timer);
    timer.run();
  }

  /** Milliseconds until the next timer, or nothing if there is neither a timer nor a request to wait for. */
  function patience() {
    // Every call would wait again, and so would every start.
    if (phase === "loading" && timers.length > 0) {
      throw Object.assign(new Error("the top level cannot wait for a timer; move it into a function"), { near: "await" });
    }
    if (timers.length > 0) return Math.max(timers[0].due - performance.now(), 0);
    return requests.size > 0 ? Infinity : undefined;
  }

  function toBase64(data) {
    if (typeof data === "string") return native.textToBase64(data.toWellFormed());
    if (data instanceof ArrayBuffer) return new Uint8Array(data).toBase64();
    if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength).toBase64();
    throw new TypeError("expected a string or bytes; for an object, use JSON.stringify");
  }

  async function fetch(url, { method = "GET", headers = {}, query = {}, body, redirect = "follow", timeout } = {}) {
    const pairs = (object) =>
      (Array.isArray(object) ? object : Object.entries(object))
        .filter(([, value]) => value !== undefined)
        .map(([name, value]) => [name, String(value)]);
    const reply = await request("fetch", {
      url: String(url),
      method,
      headers: pairs(headers),
      query: pairs(query),
      body: body === undefined || body === null ? undefined : toBase64(body),
      redirect,
      timeout,
    });
    const values = (name) => reply.headers.filter(([key]) => key === name.toLowerCase()).map(([, value]) => value);
    return {
      url: reply.url,
      status: reply.status,
      statusText: reply.status_text,
      ok: reply.status >= 200 && reply.status < 300,
      headers: {
        get: (name) => (values(name).length > 0 ? values(name).join(", ") : null),
        has: (name) => values(name).length > 0,
      },
      text: async () => native.base64ToText(reply.body),
      json: async () => JSON.parse(native.base64ToText(reply.body)),
      bytes: async () => Uint8Array.fromBase64(reply.body),
      arrayBuffer: async () => Uint8Array.fromBase64(reply.body).buffer,
    };
  }

  Object.assign(globalThis, {
    console: { log, debug: log, info: log, warn: log, error: log },
    fetch,
    setTimeout: timerSetter(false),
    setInterval: timerSetter(true),
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
    __trackRejection: (promise, reason, isHandled) =>
      isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason),
  });

  /** Loads the script, and gives what `perform` makes of it, as JSON. */
  async function run(perform, evaluation, script, job) {
    await evaluation;
    phase = "running";
    const result = await perform(script.default, JSON.parse(job), { request, toBase64, native, holdsState });
    await finishWrites();
    for (const reason of unhandled.values()) log("a promise failed, and was not awaited:", reason);
    // A task's state is the script's own, and must come back as it was.
    return encode(result ?? null, result?.[holdsState] ? undefined : native.hide);
  }

  return { run, settle, fire, patience };
}
