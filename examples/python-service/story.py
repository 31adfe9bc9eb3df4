"""Starts two workers, and has a conversation with them during which one is killed."""

import asyncio
import os
import sys
import tempfile
import uuid
from asyncio.subprocess import PIPE
from pathlib import Path

import aiohttp

import agenttx

CONVERSATION = f"complaint-{uuid.uuid4()}"


class Worker:
    def __init__(self, name: str, shop: Path) -> None:
        self.name, self.shop = name, shop
        self.process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        program, env = Path(__file__).with_name("worker.py"), os.environ | {"SHOP": str(self.shop)}
        self.process = await asyncio.create_subprocess_exec(sys.executable, program, env=env, stdout=PIPE)
        assert self.process.stdout
        self.url = (await self.process.stdout.readline()).decode().strip()

    async def kill(self) -> None:
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    async def post(self, **body: object) -> None:
        print(f"to {self.name}: {body}")
        try:
            async with aiohttp.request("POST", f"{self.url}/conversations/{CONVERSATION}", json=body) as response:
                print(f"  {response.status} {await response.text()}")
        except aiohttp.ClientConnectionError:
            print(f"  {self.name} was killed")
        print(f"  the shop has done: {(self.shop / 'ledger').read_text().splitlines()}")


async def mail_is_staged() -> bool:
    story = await agenttx.AsyncClient().request("InspectTransaction", {"transactionId": CONVERSATION})
    return any(change["name"] == "mail" for change in story.get("pendingChanges", []))


async def tell(shop: Path) -> None:
    (shop / "ledger").touch()
    one, two = Worker("worker 1", shop), Worker("worker 2", shop)
    try:
        await asyncio.gather(one.start(), two.start())
        await one.post(say="The lamp of order A-1042 came broken.")

        # Worker 2 dies while it waits for the label: after three writes, and before the graph has saved any of them.
        turn = asyncio.create_task(two.post(say="Yes, please."))
        while not (turn.done() or await mail_is_staged()):  # noqa: ASYNC110 - the node has no event for it
            await asyncio.sleep(0.05)
        await two.kill()
        await turn
        (shop / "label").touch()

        await one.post()
        await two.start()
        await two.post(approve=True)
        await one.post(approve=True)
    finally:
        await asyncio.gather(one.kill(), two.kill())


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(tell(Path(folder)))
