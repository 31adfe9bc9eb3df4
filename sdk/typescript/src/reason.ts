/** Reads the google.rpc.ErrorInfo that tells apart refusals with the same code. */

export interface Detail {
  type?: string;
  /** Protobuf, in base64. Connect also sends it as JSON, but only for people to read. */
  value?: string;
}

export interface ErrorInfo {
  reason?: string;
  metadata?: Record<string, string>;
}

export function errorInfo(details: Detail[] = []): ErrorInfo {
  for (const { type, value = "" } of details) {
    if (type !== "google.rpc.ErrorInfo") continue;
    const fields = fieldsOf(Buffer.from(value, "base64"));
    if (textOf(fields, 2) !== "agenttx") continue;
    const entries = fields.filter(({ number }) => number === 3).map(({ bytes }) => fieldsOf(bytes));
    return {
      reason: textOf(fields, 1),
      metadata: Object.fromEntries(entries.map((entry) => [textOf(entry, 1), textOf(entry, 2)])),
    };
  }
  return {};
}

interface Field {
  number: number;
  bytes: Buffer;
}

/** Splits a message whose fields are all strings or messages. */
function fieldsOf(message: Buffer): Field[] {
  let at = 0;
  const varint = (): number => {
    const byte = message[at++] ?? 0;
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  };
  const fields: Field[] = [];
  while (at < message.length) {
    const number = varint() >> 3;
    const length = varint();
    fields.push({ number, bytes: message.subarray(at, at + length) });
    at += length;
  }
  return fields;
}

function textOf(fields: Field[], wanted: number): string {
  return fields.find(({ number }) => number === wanted)?.bytes.toString() ?? "";
}
