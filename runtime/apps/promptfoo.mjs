// Run by Node, at the repository's root: list the tests of a promptfoo config, or run each that is asked for.
// promptfoo's own library loads, calls and grades. Requests are JSON Lines, and replies go to descriptor 3.
import { createHash } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import readline from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";

const [home, file, mode, dotenv] = process.argv.slice(2);
const root = process.cwd();
const require = createRequire(path.join(home, "package.json"));
const send = (reply) => fs.writeFileSync(3, `${JSON.stringify(reply)}\n`);
const listed = (value) => [value ?? []].flat();
const textOf = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
const read = (name) => fs.readFileSync(name.replace("file://", ""), "utf8");
const parsed = (value) => (typeof value === "string" ? require("js-yaml").load(read(value)) : value);
// promptfoo reports these as assertions that do not hold.
const THREW =
  /^(Custom function threw|(Python|Ruby) code execution failed|Error running (Python|Ruby) script)/;
const BROKE =
  /^((Webhook|Scoring function|Assertion aggregation|API( call)?) error:|Invalid regex|Could not perform)/;
const CALLS_A_MODEL = /rubric|model-graded|factuality|g-eval|relevance|context-|similar|select-best/;

function refuse(what) {
  throw new Error(`promptfoo's ${what} is not supported. Remove it from the config that you use here.`);
}

// An extension hook: the library's one way to give what it has loaded, before it calls a provider.
export function beforeAll({ suite }) {
  globalThis.loaded = suite;
  throw new Error("only loading");
}

async function load(evaluate) {
  const written = await require("@apidevtools/json-schema-ref-parser").dereference(
    parsed(path.basename(file)),
  );
  const { outputPath, sharing, targets, commandLineOptions, scenarios, ...config } = written;
  for (const key of ["extensions", "redteam", "tracing", "basePath"]) if (config[key]) refuse(`\`${key}\``);
  const option = Object.keys(commandLineOptions ?? {}).find((key) =>
    /^(filter|prompt|grader|var|env)/.test(key),
  );
  if (option) refuse(`\`commandLineOptions.${option}\``);
  config.providers ??= targets;

  async function loaded(parts) {
    const extensions = [`file://${fileURLToPath(import.meta.url)}:beforeAll`];
    globalThis.loaded = null;
    const suite = { ...config, prompts: ["-"], tests: [], ...parts, extensions };
    await evaluate(suite).catch((error) => globalThis.loaded ?? Promise.reject(error));
    return globalThis.loaded;
  }

  const isMap = typeof config.prompts === "object" && !Array.isArray(config.prompts);
  const entries = isMap
    ? Object.entries(config.prompts).map(([raw, label]) => ({ raw, label }))
    : config.prompts;
  const [prompts, forms] = [[], []];
  for (const entry of listed(entries)) {
    const { raw, id, ...rest } = typeof entry === "string" ? { raw: entry } : entry;
    const found = (await loaded({ prompts: [raw ?? id] })).prompts;
    prompts.push(...found.map((one) => ({ ...one, ...rest, ...(raw && id && { id }) })));
    forms.push(found.map((one) => one.raw === raw)); // no edit may add a prompt, or make one a file's name
  }
  if (prompts.some((one) => one.raw.includes("_conversation"))) refuse("`_conversation`");

  const suite = await loaded({ tests: config.tests });
  const { vars, assert, options } = (config.defaultTest = { ...suite.defaultTest });
  if (vars) config.defaultTest.vars = (await loaded({ tests: [{ vars }] })).tests[0].vars;
  const pairs = suite.tests.map((test) => [test]);
  for (const scenario of listed(scenarios).flatMap(parsed)) {
    const tests = scenario.tests ? (await loaded({ tests: scenario.tests })).tests : [{}];
    pairs.push(
      ...listed(scenario.config)
        .flatMap(parsed)
        .flatMap((row) => tests.map((test) => [test, row])),
    );
  }
  const tests = (pairs.length ? pairs : [[{}]]).flatMap(([test, row]) => {
    const own = { ...options, ...row?.options, ...test.options };
    if (own.storeOutputAs) refuse("`storeOutputAs`");
    const checks = [own.disableDefaultAsserts ? [] : assert, row?.assert, test.assert].flatMap(listed);
    const calls =
      prompts.length *
      suite.providers.length *
      (1 + checks.filter((one) => CALLS_A_MODEL.test(one.type)).length);
    const all = { ...config.defaultTest.vars, ...row?.vars, ...test.vars };
    return (own.disableVarExpansion || own.transformVars ? [all] : combinations(all)).map((vars) => {
      const one = [{ ...test, vars }];
      const part = row ? { tests: [], scenarios: [{ config: [row], tests: one }] } : { tests: one };
      return {
        key: digest([part, config.defaultTest, forms]),
        part,
        vars,
        calls,
        is_graded: checks.length > 0,
      };
    });
  });
  return {
    config: { ...config, prompts },
    providers: suite.providers.map((one) => one.label || one.id()),
    tests,
  };
}

// A variable that lists texts makes a test of each.
function combinations(vars) {
  const choices = (value) => (Array.isArray(value) && typeof value[0] === "string" ? value : [value]);
  const widened = (rows, [name, value]) =>
    rows.flatMap((row) => choices(value).map((one) => ({ ...row, [name]: one })));
  return Object.entries(vars).reduce(widened, [{}]);
}

function digest(value) {
  const text = JSON.stringify(value, (_, one) => (one?.callApi ? one.id() : one));
  return createHash("sha256").update(text.replaceAll(root, "")).digest("hex").slice(0, 20);
}

function listing({ config, providers, tests }) {
  const shown = (value) => (/^file:\/\/[^*]+\.(txt|md)$/.test(textOf(value)) ? read(value) : textOf(value));
  const texts = (vars) =>
    Object.fromEntries(Object.entries(vars).map(([name, value]) => [name, shown(value)]));
  const prompts = config.prompts.map((one) => one.raw);
  return {
    prompts,
    providers,
    tests: tests.map(({ part, vars, ...test }) => ({ ...test, vars: texts(vars) })),
  };
}

// Why a result is no score. A script may trip over a reply that the test's own `is-json` has turned down.
function faultIn(result, checks) {
  if (result.failureReason === 2 || !result.gradingResult) return result.error || "there is no result";
  if (!Number.isFinite(result.score)) return `the score is ${result.score}`;
  const isMalformed = checks.some((one) => !one.pass && one.assertion?.type === "is-json");
  const isBroken = ({ pass, reason, metadata, assertion }) =>
    metadata?.graderError ||
    (!pass && (BROKE.test(reason) || (THREW.test(reason) && !isMalformed))) ||
    (!pass && /similar/.test(assertion?.type) && !/threshold/.test(reason));
  const broken = checks.find(isBroken) ?? (BROKE.test(result.gradingResult.reason) && result.gradingResult);
  if (isMalformed && checks.some((one) => THREW.test(one.reason))) result.score = 0;
  return broken && `the assertion \`${broken.assertion?.type ?? "assertScoringFunction"}\`: ${broken.reason}`;
}

async function run(evaluate, config, test, reply) {
  if (!test)
    throw new Error("this test or its prompts are not as when the run began. Commit every file of them.");
  const options = {
    ...config.evaluateOptions,
    repeat: 1,
    cache: false,
    showProgressBar: false,
    generateSuggestions: false,
  };
  const { results } = await (await evaluate({ ...config, ...test.part }, options)).toEvaluateSummary();
  const counts = (usage) =>
    usage?.total ? { input_tokens: usage.prompt, output_tokens: usage.completion } : null;
  for (const { provider, response, gradingResult } of results.filter(
    (one) => one.response && !one.response.error,
  )) {
    const [graded, model] = [
      gradingResult?.tokensUsed,
      provider.id.replace(/:(chat|messages|responses):/, ":"),
    ];
    const graders = Array.from({ length: graded?.numRequests ?? 0 }, (_, n) => [
      "",
      counts(n ? { ...graded, prompt: 0, completion: 0 } : graded), // the first has the tokens of all
    ]);
    reply.models.push([model, counts(response.tokenUsage)], ...graders);
  }
  if (!results.length) throw new Error("no prompt and provider are allowed to run this test");
  reply.reply = results.map((result) => {
    const [checks, name] = [
      result.gradingResult?.componentResults ?? [],
      result.provider.label || result.provider.id,
    ];
    const fault = faultIn(result, checks);
    if (fault) throw new Error(`with ${name}, ${fault}`);
    const output = textOf(result.response.output);
    reply.steps.push({ kind: "model", name, sent: [["user", result.prompt.raw]], got: output });
    const told = ({ assertion, pass, reason }) => ({
      type: assertion?.type,
      value: textOf(assertion?.value),
      held: !!pass,
      reason: textOf(reason),
    });
    return { provider: name, output, passed: result.success, score: result.score, checks: checks.map(told) };
  });
}

function described(error, name) {
  const text = String(error?.message ?? error)
    .replace(/\n\s+at .*/g, "")
    .slice(0, 2000);
  const status =
    Number(/API error: ([45]\d\d)\b/.exec(text)?.[1]) ||
    (/RateLimitError|Rate limit/.test(text) ? 429 : null);
  const classes = /API call error.*(fetch failed|timed out)/s.test(text) ? ["Connection"] : [];
  return { text: status || classes.length ? `${name}: ${text}` : text, status, classes };
}

async function main() {
  process.chdir(path.dirname(file));
  if (fs.existsSync(dotenv)) process.loadEnvFile(dotenv);
  // With telemetry turned off, promptfoo still reports that it is.
  const [reach, theirs] = [globalThis.fetch, /^https?:\/\/([^/]+\.)?promptfoo\.(app|dev)\b/];
  globalThis.fetch = (url, ...rest) =>
    theirs.test(url.url ?? url)
      ? Promise.reject(new Error("promptfoo's own services are off"))
      : reach(url, ...rest);
  const entry = parsed(path.join(home, "package.json")).exports["."].import;
  const { evaluate } = await import(pathToFileURL(path.join(home, entry)));
  const suite = await load(evaluate);
  if (mode === "list") return send(listing(suite));
  const tests = new Map(suite.tests.map((test) => [test.key, test]));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { id, input } = JSON.parse(line);
    const [key, name] = input;
    const reply = { id, models: [], steps: [] };
    run(evaluate, suite.config, tests.get(key), reply)
      .catch((error) => (reply.error = described(error, name)))
      .then(() => send(reply));
  }
}

if (!globalThis.isStarted) {
  // promptfoo may import this file again, for the hook
  globalThis.isStarted = true;
  main()
    .catch((error) => send({ id: "", error: described(error, file) }))
    .then(() => process.exit());
}
