"""A client of binary batches that follows docs/websocket-protocol.md alone, and so pins the format.
It prints its copy of the world as JSON at the first event. Usage: batches.py URL"""

import asyncio
import io
import json
import struct
import sys

import websockets

NUMBERS = dict(f64="d", f32="f", i8="b", i16="h", i32="i", i64="q", u8="B", u16="H", u32="I", bool="?")
PATCH, RESHAPED, NEW, GONE = range(4)


class Reader(io.BytesIO):
    def more(self):
        return self.tell() < len(self.getbuffer())

    def fixed(self, code):
        return struct.unpack("<" + code, self.read(struct.calcsize(code)))[0]

    def varint(self):
        byte = self.fixed("B")
        return byte & 127 | (self.varint() << 7 if byte > 127 else 0)

    def id(self):
        return self.varint() | self.varint() << 32

    def value(self, tables):
        tag = self.read(1).decode()
        if tag != "{":
            return {
                "i": lambda: self.fixed("q"),
                "f": lambda: self.fixed("d"),
                "s": lambda: self.read(self.fixed("I")).decode(),
                "e": lambda: f"entity {self.fixed('q')}",
                "r": lambda: tables[self.fixed("I") - 1],
            }.get(tag, lambda: {"n": None, "z": None, "0": False, "1": True}[tag])()
        table = {}
        tables.append(table)
        while self.read(1) != b"}":
            self.seek(-1, io.SEEK_CUR)
            key = self.value(tables)
            table[key] = self.value(tables)
        return table

    def field(self, kind, count):
        if kind == "string":
            return self.read(self.varint()).decode()
        if kind == "entity":
            return f"entity {self.id()}"
        return [self.fixed(NUMBERS[kind]) for _ in range(count)] if count else self.fixed(NUMBERS[kind])


def decode(entry, tag, data):
    reader, layout = Reader(data), entry["layout"]
    if tag % 2:
        return list(iter(lambda: reader.more() and reader.id(), False))
    fields = [(layout[i], layout[i + 1], layout[i + 2]) for i in range(1, len(layout), 3)]
    if any(kind == "any" for _, kind, _ in fields):
        return reader.value([])
    return {name: reader.field(kind, count) for name, kind, count in fields}


def apply(reader, schema, world):
    low, high = reader.varint(), reader.varint()
    id, kind = high >> 2 << 32 | low, high & 3
    if kind == GONE:
        return world.pop(id, None)
    old = {"prefab": reader.read(reader.varint()).decode()} if kind == NEW else world.get(id, {"prefab": ""})
    new = dict(old) if kind == PATCH else {"prefab": old["prefab"]}
    while tag := reader.varint():
        entry = schema[tag // 2]
        key = entry["name"]
        if entry["role"] == "relationship":
            key += " sources" if tag % 2 else f" {reader.id()}"
        if length := reader.varint():
            new[key] = decode(entry, tag, reader.read(length - 1))
        elif kind == PATCH:
            new.pop(key, None)
        else:
            new[key] = old.get(key)
    if kind == NEW or id in world:
        world[id] = new


async def follow(url):
    world, schema, pieces = {}, None, b""
    async with websockets.connect(url) as socket:
        await socket.send('{"type":"hello","payload":{"client_id":"python"},"extensions":["batches-1-le"]}')
        assert json.loads(await socket.recv())["extensions"] == ["batches-1-le"]
        await socket.send('{"type":"sync_request","payload":{}}')
        async for message in socket:
            if isinstance(message, str):
                continue
            if message[:1] == b"e":
                return print(json.dumps({"event": Reader(message[1:]).value([]), "world": world}))
            pieces += message[1:]
            if message[:1] == b"l":
                batch, pieces = Reader(pieces), b""
                place, _, size = batch.fixed("B"), batch.fixed("q"), batch.fixed("I")
                schema = batch.value([]) if size else schema
                while batch.more():
                    apply(batch, schema, world)
                if place:
                    await socket.send(b"r" + struct.pack("<I", 100))
                if place == 2:
                    print("ready", flush=True)


asyncio.run(asyncio.wait_for(follow(sys.argv[1]), 60))
