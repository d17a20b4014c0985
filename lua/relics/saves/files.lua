--- All the file access of saves. If the host has file callbacks, every read and write goes to them and not to the disk.
--- A failure raises `io`, unless a function says otherwise.
local disk = require "relics.saves.disk" --[[@as table<string, function>]]
local native = require "relics.native"

local files = {}

--- Returns the time in UTC, as ISO 8601 text.
files.now = disk.now

---@param action string
---@param path string
---@param reason any
local function fail(action, path, reason) native.raise("io", ("cannot %s '%s': %s"):format(action, path, reason)) end

---@param action string
---@param path string
local function needDisk(action, path)
  if native.hostFiles then fail(action, path, "this host can only read and write files") end
end

--- Raises `bad_argument` unless the value can name a file.
---@param path any
---@param what string
function files.checkPath(path, what)
  if type(path) ~= "string" or path == "" or path:find("\0", 1, true) then
    native.raise("bad_argument", what .. " must be a string that is not empty and has no zero byte")
  end
end

--- Reads a whole file, or returns nil and the reason.
---@param path string
---@return string? bytes
---@return string? reason
function files.tryRead(path) return (native.hostFiles or disk).read(path) end

--- Reads a whole file.
---@param path string
---@return string
function files.read(path)
  local bytes, reason = files.tryRead(path)
  if not bytes then fail("read", path, reason) end
  return bytes --[[@as string]]
end

--- Creates or replaces a file. On the disk that is atomic: a failure leaves the old file whole.
---@param path string
---@param bytes? string Without them it only checks that a file on the disk could be written.
function files.write(path, bytes)
  local done, reason = (native.hostFiles or disk).write(path, bytes)
  if not done then fail("write", path, reason) end
end

--- Whether there is a file at that path. It does not raise for a missing one.
---@param path string
---@return boolean
function files.exists(path) return (native.hostFiles and files.tryRead or disk.exists)(path) ~= nil end

--- Deletes a file. A host with file callbacks cannot.
---@param path string
function files.remove(path)
  needDisk("delete", path)
  local done, reason = disk.remove(path)
  if not done then fail("delete", path, reason) end
end

--- The names in a folder; none if it does not exist. A host with file callbacks cannot list them.
---@param path string
---@return string[]
function files.list(path)
  needDisk("list", path)
  local names, reason, missing = disk.list(path)
  if not (names or missing) then fail("list", path, reason) end
  return names or {}
end

--- Makes a folder and those above it, where they are missing. It does nothing if the host has file callbacks.
---@param path string
function files.makeFolder(path)
  if native.hostFiles then return end
  for last in path:gmatch "[^/]+()" do
    local done, reason = disk.makeFolder(path:sub(1, last - 1))
    if not done then fail("create the folder", path, reason) end
  end
end

return files
