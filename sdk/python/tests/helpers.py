import os

import agenttx


def status(id: str) -> str:
    client = agenttx.Client(os.environ["AGENTTX_LISTEN_ADDR"])
    return str(client.request("InspectTransaction", {"transactionId": id})["status"])
