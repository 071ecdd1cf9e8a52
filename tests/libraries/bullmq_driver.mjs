// Usage: bullmq_driver.mjs VERSION PORT QUEUE ACTION [ARGUMENT...]
const [version, port, name, action, ...rest] = process.argv.slice(2);
const { FlowProducer, Queue, Worker } = await import(`bullmq${version}`);
const connection = { host: "127.0.0.1", port: Number(port) };
const queue = new Queue(name, { connection });
const HOUR = 3_600_000;

const add = (count, opts = {}) =>
  queue.addBulk(Array.from({ length: Number(count) }, () => ({ name: "job", data: {}, opts })));

// Runs until it is killed.
function work(processor, options) {
  const worker = new Worker(name, processor, { connection, ...options });
  worker.on("error", console.error);
  return new Promise(() => {});
}

const actions = {
  add,
  // 4 in `wait`, one of them a child; 10 prioritized; 3 due; 5 in the future; 1 parent.
  async mix() {
    await add(3, { timestamp: Date.now() - 300_000 });
    await add(10, { priority: 5 });
    await add(3, { delay: HOUR, timestamp: Date.now() - HOUR - 100_000 });
    await add(5, { delay: HOUR });
    const flows = new FlowProducer({ connection });
    await flows.add({ name: "parent", queueName: name, children: [{ name: "child", queueName: name }] });
    await flows.close();
  },
  future: (count) => add(count, { delay: HOUR }),
  due: (count = 1) => add(count, { delay: HOUR, timestamp: Date.now() - HOUR - 100_000 }),
  pause: () => queue.pause(),
  resume: () => queue.resume(),
  concurrency: (jobs) => queue.setGlobalConcurrency(Number(jobs)),
  rate: (jobs, millis) => queue.setGlobalRateLimit(Number(jobs), Number(millis)),
  throttle: (millis) => queue.rateLimit(Number(millis)),
  hold: (concurrency, workerName) =>
    work(() => new Promise(() => {}), {
      concurrency: Number(concurrency),
      name: workerName,
      lockDuration: 3000,
      skipStalledCheck: true,
    }),
  // Each job is added twice, and BullMQ rejects the second.
  async timed(count, ...times) {
    const jobs = Array.from({ length: count * times.length }, (_, n) => ({
      name: "job",
      data: { seconds: Number(times[n % times.length]) },
      opts: { jobId: `job-${n}`, removeOnComplete: true },
    }));
    await queue.addBulk(jobs);
    await queue.addBulk(jobs);
  },
  sleep: (concurrency, resultBytes) =>
    work((job) => new Promise((done) => setTimeout(done, job.data.seconds * 1000, "x".repeat(resultBytes))), {
      concurrency: Number(concurrency),
    }),
  // Each of these jobs fails three times, half of them with a pause before each retry.
  async doomed(count) {
    await add(count / 2, { attempts: 3 });
    await add(count / 2, { attempts: 3, backoff: 200 });
  },
  fail: () => work(() => Promise.reject(new Error("failed")), { metrics: { maxDataPoints: 10 } }),
  finish: () => work(async () => {}, { stalledInterval: 200, metrics: { maxDataPoints: 10 } }),
};

await queue.waitUntilReady();
await actions[action](...rest);
await queue.close();
