"""Peers of protocol 1.0 on Python's websockets, which shares no code with ours. Usage: peer.py ROLE ARGUMENT..."""

import asyncio
import json
import ssl
import sys

import websockets


def message(kind, **payload):
    return json.dumps({"type": kind, "payload": payload})


async def receive(socket):
    return json.loads(await socket.recv())


async def join(url, count):
    """The library's default limit closes the connection on a message over 1 MiB."""
    async with websockets.connect(url) as socket:
        hello = message("hello", client_id="python", requested_whitelist=["Helm"])
        await socket.send(list(hello))  # A fragment for each character.
        assert (await receive(socket))["payload"]["component_whitelist"] == ["Helm"]
        await (await socket.ping())
        await socket.send(message("sync_request"))
        assert (await receive(socket))["type"] == "sync_full"
        names = set()
        while len(names) < int(count):
            news = await receive(socket)
            if news["type"] == "entity_created":
                names.add(news["payload"]["entity_id"])
        change = {"entity_id": min(names), "component_type": "Helm", "new_value": {"throttle": 9}}
        await socket.send(message("component_changed", **change))
        print(len(names), "entities")


async def origins(url, *names):
    async def attempt(origin):
        try:
            async with websockets.connect(url, origin=origin):
                return "open"
        except websockets.InvalidStatusCode as refusal:
            return refusal.status_code

    print(*[await attempt(origin) for origin in names])


async def secure(url, certificate):
    async with websockets.connect(url, ssl=ssl.create_default_context(cafile=certificate)) as socket:
        await socket.send(message("hello", client_id="python"))
        print((await receive(socket))["type"])


async def serve():
    done = asyncio.get_running_loop().create_future()

    async def talk(socket):
        assert (await receive(socket))["type"] == "hello"
        await socket.send(message("welcome", server_id="python"))
        await socket.send(message("entity_created", entity_id="ghost_1", prefab="ghost"))
        assert (await receive(socket))["type"] == "sync_request"
        barge = {"prefab": "barge", "components": {"Position": {"x": 1, "y": float("inf"), "z": 2}, "Unknown": {}}}
        await socket.send(message("sync_full", epoch=1, entities={f"barge_{i}": barge for i in range(20000)}))
        while (kind := (await receive(socket))["type"]) == "heartbeat":
            pass
        done.set_result(kind)

    async with websockets.serve(talk, "127.0.0.1", 0) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        print(await done)


ROLES = {role.__name__: role for role in (join, origins, secure, serve)}
asyncio.run(asyncio.wait_for(ROLES[sys.argv[1]](*sys.argv[2:]), 60))
