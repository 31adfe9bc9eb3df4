"""An agent's loop on stock gRPC and agenttx.proto alone."""

import json
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import grpc

# grpcio-tools compiles the .proto when it is loaded, so there is nothing to generate.
sys.path.append(str(Path(__file__).resolve().parents[2] / "proto" / "agenttx" / "v1"))
pb, services = grpc.protos_and_services("agenttx.proto")

RUN = uuid.uuid4().hex  # Keeps these rows apart from those of earlier runs.
Model = Iterator[tuple[str, dict[str, object]]]


def model(*guesses: str) -> Model:
    """Stand in for a model. In each attempt it adds a customer, and then bills the next of its guesses."""
    for guess in guesses:
        yield "record.insert", {"table": "customers", "id": f"ada-{RUN}"}
        invoice = {"table": "invoices", "id": RUN, "references": {"customer_id": "customers"}}
        yield "record.insert", invoice | {"fields": {"customer_id": f"{guess}-{RUN}"}}


def run(channel: grpc.Channel, calls: Model) -> None:
    node = services.AgentTxServiceStub(channel)
    # With no backtracking, the first failure is a reset and the second an abort.
    policy = pb.RollbackPolicy(max_local_depth=0, max_global_resets=1)
    begun = node.BeginTransaction(pb.BeginTransactionRequest(agent_id="billing", policy=policy))
    transaction, step = begun.transaction_id, begun.next_step_id
    context: list[str] = []  # What a real model would be shown.

    for tool, arguments in calls:
        reply = node.ExecuteStep(
            pb.ExecuteStepRequest(
                transaction_id=transaction, step_id=step, tool_name=tool, arguments_json=json.dumps(arguments)
            )
        )
        if reply.status == pb.STEP_STATUS_FAILED:
            print(f"step {step} failed for good: {reply.abort_reason}")
            return
        if reply.status == pb.STEP_STATUS_SUCCESS:
            print(f"step {step} succeeded")
            context.append(reply.output_json)
        elif reply.context_reset:
            context = list(reply.constraints)
            print(f"step {step} failed, starting again with only {json.dumps(context)}")
        else:
            print(f"step {step} failed, back to step {reply.next_step_id}")
            context.append(reply.message)
        step = reply.next_step_id

    committed = node.CommitTransaction(pb.CommitTransactionRequest(transaction_id=transaction))
    print(f"committed {committed.steps_committed} steps")


with grpc.insecure_channel(os.environ.get("AGENTTX_LISTEN_ADDR", "127.0.0.1:50051")) as channel:
    run(channel, model("bob", "eve"))
    run(channel, model("bob", "ada"))
