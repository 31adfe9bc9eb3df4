import type { Replies } from "./api.js";
import { quote } from "./errors.js";
import { type ClientOptions, Node } from "./node.js";
import { Saga } from "./saga.js";
import type { BeginOptions } from "./session.js";
import { Transaction, type TransactionOptions } from "./transaction.js";

/** A client of one node. It connects at the first request, and needs no closing. */
export class Client {
  readonly #node: Node;

  constructor(options: ClientOptions = {}) {
    this.#node = new Node(options);
  }

  /**
   * Runs body in a transaction, commits, and returns body's result. If an error escapes, or the node refuses the
   * commit, it undoes everything and throws that error, or a ResidueError if something cannot be undone.
   *
   * @throws {UndeliveredError} if it is committed, and some staged effects have not left. The error has the result.
   */
  transaction<Result>(options: TransactionOptions, body: (tx: Transaction) => Result): Promise<Awaited<Result>> {
    return Transaction.run(this.#node, body, options);
  }

  /**
   * Runs body as the saga with this id, commits, and returns body's result: undefined if an earlier run has committed.
   *
   * Run it again after a crash, and the steps that finished return their stored results and errors. So body must
   * take the same steps in the same order. While another process runs the saga, this waits.
   *
   * @throws {RolledBack} if an error escaped, now or earlier, and the steps were undone.
   * @throws {Suspended} if the saga is to be run again.
   * @throws {UndeliveredError} if it is committed, and some staged effects have not left. The error has the result.
   */
  run<Result>(
    id: string,
    body: (tx: Saga) => Result,
    options: BeginOptions = {},
  ): Promise<Awaited<Result> | undefined> {
    return Saga.run(this.#node, id, body, options);
  }

  /** Calls any method of the API, such as InspectTransaction, with camelCase names. Only reads are sent again. */
  async request(
    method: string,
    request: object = {},
    { signal }: { signal?: AbortSignal } = {},
  ): Promise<Record<string, unknown>> {
    if (!/^\w+$/.test(method)) throw new TypeError(`${quote(method)} is not the name of a method`);
    return {
      ...(await this.#node.send(method as keyof Replies, request, {
        signal,
        repeatable: /^(Get|List|Inspect)/.test(method),
      })),
    };
  }
}
