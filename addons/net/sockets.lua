---@meta relics.addons.net.sockets

--- A listening port and its peers, or the means to make one connection. Peers are integers that are never reused, and
--- a call about one that has gone does nothing.
---@class relics.net.Hub
---@field port fun(self): integer
---@field allow fun(self, origin: string) Lets pages from this origin open WebSockets; `"*"` stands for all.
---@field dial fun(self, address: string, port: integer, host: string, path: string): integer? Nil if it is full.
---@field service fun(self, seconds: number) Reads and writes until nothing is left to do or the time is up.
---@field next fun(self): ("open"|"text"|"binary"|"request"|"close")?, integer, string, integer Kind, peer, bytes, code.
---@field send fun(self, peer: integer, bytes: string, binary?: boolean): integer Returns the bytes now queued.
---@field silence fun(self, peer: integer): number The seconds since the peer last sent anything.
---@field ping fun(self, peer: integer)
---@field finish fun(self, peer: integer, code?: integer, reason?: string) Closes once the queue is written.
---@field kill fun(self, peer: integer, reason: string) Closes without writing more.
---@field close fun(self)

---@class relics.net.HubOptions
---@field address? string The IPv4 address to listen on. Without one the hub only dials.
---@field port? integer
---@field http? boolean It takes HTTP requests instead of WebSockets.
---@field secure? boolean
---@field certificate? string
---@field key? string
---@field authority? string
---@field maxMessage integer
---@field maxPeers integer

---@class relics.net.Sockets
---@field open fun(options: relics.net.HubOptions): relics.net.Hub?, string?
---@field resolve fun(host: string): string?, string? The IPv4 address of a name. It can block.
---@field now fun(): number Seconds on a clock that never goes back.
---@field token fun(): string 128 random bits, in hexadecimal.
local sockets = {}

return sockets
