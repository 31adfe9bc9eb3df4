/** Puts off the end of the process after SIGINT or SIGTERM, until some work has stopped. */

const names = ["SIGINT", "SIGTERM"] as const;
const running = new Map<AbortController, Promise<void>>();

/** Runs work with a signal that aborts at either of them. */
export async function untilInterrupted(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const stop = new AbortController();
  const stopped = work(stop.signal);
  running.set(stop, stopped);
  unlisten();
  // First in line, so that it can count the program's one-time listeners.
  for (const name of names) process.prependListener(name, interrupt);
  try {
    await stopped;
  } finally {
    running.delete(stop);
    if (running.size === 0) unlisten();
  }
}

function interrupt(name: NodeJS.Signals): void {
  unlisten(); // So a second one does not wait.
  for (const stop of running.keys()) stop.abort();
  // A program with no listener of its own expects to end, even if it also runs a web server.
  if (process.listenerCount(name) > 0) return;
  void Promise.allSettled(running.values()).then(() => process.kill(process.pid, name));
}

function unlisten(): void {
  for (const name of names) process.off(name, interrupt);
}
