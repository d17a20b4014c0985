---@meta relics.addons.net.sockets
-- Annotations for the C module in hub.c. This file is never loaded.

--- A listening port and its peers, or the means to make one connection. Peers are integers that are never reused, and
--- a call about a peer that has gone does nothing.
---@class relics.net.Hub
---@field port fun(self): integer The port that it listens on.
---@field allow fun(self, origin: string) Lets pages from this origin open WebSockets; `"*"` stands for all.
--- Starts to connect, and returns the new peer, or nil if the hub is full. An "open" or "close" event follows.
---@field dial fun(self, address: string, port: integer, host: string, path: string): integer?
---@field service fun(self, seconds: number) Reads and writes until nothing is left to do or the time is up.
--- Takes the oldest event, if any: its kind, peer, bytes and code. The code is a close code, or the offset of a
--- request's body.
---@field next fun(self): ("open"|"text"|"binary"|"request"|"close")?, integer, string, integer
--- Queues a message, and returns how many bytes the peer's queue now holds.
---@field send fun(self, peer: integer, bytes: string, binary?: boolean): integer
---@field silence fun(self, peer: integer): number The seconds since the peer last sent anything.
---@field ping fun(self, peer: integer) Queues a WebSocket ping.
---@field finish fun(self, peer: integer, code?: integer, reason?: string) Closes once the queue is written.
---@field kill fun(self, peer: integer, reason: string) Closes without writing more.
---@field close fun(self) Drops every connection and frees the port.

---@class relics.net.HubOptions
---@field address? string The numeric address to listen on. Without one the hub only dials.
---@field ipv6? boolean The addresses that it dials are IPv6 ones.
---@field port? integer The port to listen on; 0 picks a free one.
---@field http? boolean It takes HTTP requests instead of WebSockets.
---@field secure? boolean Connections use TLS.
---@field certificate? string The path of a server's certificate, in PEM form.
---@field key? string The path of that certificate's private key.
---@field authority? string The path of the only certificates that a client trusts.
---@field maxMessage integer The most bytes in an incoming message or request body.
---@field maxPeers integer The most connections at once, from 1 to 65535.

---@class relics.net.Sockets
---@field open fun(options: relics.net.HubOptions): relics.net.Hub?, string? Returns a new hub, or nil and the reason.
---@field resolve fun(host: string): string?, string? Returns a name's address, or nil and why. It can block.
---@field now fun(): number Seconds on the clock of libwebsockets.
local sockets = {}

return sockets
