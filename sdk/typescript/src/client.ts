import type { Replies } from "./api.ts";
import { quote } from "./errors.ts";
import { type ClientOptions, Node } from "./node.ts";
import { Saga } from "./saga.ts";
import { serve, type ServeOptions } from "./serve.ts";
import type { BeginOptions } from "./session.ts";
import type { Tool } from "./tool.ts";
import { Transaction, type TransactionOptions } from "./transaction.ts";
import { type OpenOptions, Turn } from "./turn.ts";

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
   * @throws {AwaitingApproval} if it stays open for a person to decide. Open it to wait for that.
   */
  transaction<Result>(options: TransactionOptions, body: (tx: Transaction) => Result): Promise<Awaited<Result>> {
    return Transaction.run(this.#node, body, options);
  }

  /**
   * Begins or resumes the transaction with this id, and holds it for one turn. It has no idle timeout unless the
   * policy sets one. End the turn with `await using` or detach, which neither commit nor undo.
   *
   * @throws {BusyError} if another process still holds it after waitMs.
   * @throws {NodeError} with the code "already_exists" if it has ended.
   */
  open(id: string, tools?: readonly (Tool | string)[], options: OpenOptions = {}): Promise<Turn> {
    return Turn.open(this.#node, id, { ...options, tools });
  }

  /**
   * Runs these functions' undos, deferred calls and approved calls for the transactions that nobody holds. It waits
   * out any outage of the node. When it is stopped, it lets the running calls finish.
   */
  serve(tools: readonly (Tool | string)[], options: ServeOptions = {}): Promise<void> {
    return serve(this.#node, tools, options);
  }

  /**
   * Runs body as the saga with this id, commits, and returns body's result: undefined if an earlier run has committed.
   *
   * Run it again after a crash, and the steps that finished return their stored results and errors. So body must
   * take the same steps in the same order. While another process runs the saga, this waits.
   *
   * @throws {RolledBack} if an error escaped, now or earlier, or a person rejected it, and the steps were undone.
   * @throws {AwaitingApproval} if a person must decide. Run it again after that. The error has the result.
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
        repeatable: /^(Get|List|Inspect|Diff)/.test(method),
      })),
    };
  }
}
