import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { Client, RolledBack } from "../src/index.ts";
import { status, variable } from "./helpers.ts";

const lossy = new Client({ address: variable("TEST_LOSSY_URL") });

test("with no node, the error says how to start one", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = new Client({ address: `:${(server.address() as AddressInfo).port}` });
  await once(server.close(), "close");
  await assert.rejects(client.transaction({}, String), /^NodeError: .*agenttx serve/);
  await assert.rejects(client.run("job", String), /^Suspended: .*agenttx serve/);
});

test("clients that are made for one use share a connection", async (t) => {
  const ports = new Set<unknown>();
  const server = createServer((request, response) => {
    ports.add(request.socket.remotePort);
    response.setHeader("content-type", "application/json").end("{}");
  });
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `:${(server.address() as AddressInfo).port}`;
  for (let i = 0; i < 3; i++) await new Client({ address }).request("ListTools");
  assert.equal(ports.size, 1);
});

test("a bad address is refused", () => {
  for (const address of ["grpc://127.0.0.1:1", "127.0.0.1:port", "127.0.0.1:65536"]) {
    assert.throws(() => new Client({ address }), /neither a host and port/);
  }
});

test("token and TLS", async (t) => {
  const address = variable("TEST_TLS_URL");
  assert.ok(
    (await new Client({ address, tls: { ca: readFileSync(variable("TEST_TLS_CA")) } }).request("ListTools")).tools,
  );
  await assert.rejects(new Client({ address }).request("ListTools"), /cannot reach .* certificate/);
  await assert.rejects(new Client({ token: "wrong" }).request("ListTools"), { code: "unauthenticated" });
  process.env.AGENTTX_TLS_CA = variable("TEST_TLS_CA");
  t.after(() => delete process.env.AGENTTX_TLS_CA);
  assert.ok((await new Client({ address: new URL(address).host }).request("ListTools")).tools);
});

test("lost replies run nothing twice", async () => {
  const events: string[] = [];
  const run = lossy.run(randomUUID(), async (tx) => {
    await tx.step("a", { do: () => events.push("do"), undo: () => events.push("undo") });
    await tx.call("b", "kv.get", { key: tx.id });
  });
  await assert.rejects(run, RolledBack);
  assert.deepEqual(events, ["do", "undo"]);
});

test("a partial rollback is not sent again", async () => {
  const id = randomUUID();
  await lossy.transaction({ id }, async (tx) => {
    await tx.call("kv.put", { key: id });
    await assert.rejects(tx.rollback({ toStep: 1 }), /may have run/);
  });
  assert.equal(await status(id), "COMMITTED");
});
