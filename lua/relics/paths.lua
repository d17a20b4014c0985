--- Takes paths apart, by the rules of the system. On Windows either slash separates, and a path may start with a drive
--- or with a server's share.
local separators = require("relics.platform").separators

local IS_WINDOWS = #separators > 1
local SEPARATOR, PART = ("[%s]"):format(separators), ("[^%s]+"):format(separators)

local paths = {}

--- The start of a path that no ".." can leave, such as "/", "C:\" or "\\server\share\". It may be empty.
---@param path string
---@return string
local function rootOf(path)
  local root = IS_WINDOWS and (path:match "^%a:[/\\]?" or path:match "^[/\\][/\\][^/\\]+[/\\][^/\\]+[/\\]?")
  return root or path:match("^" .. SEPARATOR) or ""
end

--- All of a path before its last part, so that another name can be appended. It is empty for a bare name.
---@param path string
---@return string
function paths.folder(path) return path:match("^.*" .. SEPARATOR) or rootOf(path) end

--- The last part of a path.
---@param path string
---@return string
function paths.name(path) return path:sub(#paths.folder(path) + 1) end

--- Iterates over the paths of the folders that lead to `path`, below its root, and then over `path`.
---@param path string
---@return fun(): string?
function paths.steps(path)
  local nextEnd = path:gmatch(PART .. "()", #rootOf(path) + 1)
  return function()
    local after = nextEnd()
    return after and path:sub(1, after - 1)
  end
end

--- Normalises a path, so that paths that differ only in `.`, `..` and their separators become equal.
---@param path string
---@return string
function paths.normalise(path)
  local root, parts = rootOf(path), {}
  for part in path:gmatch(PART, #root + 1) do
    if part == ".." and #parts > 0 and parts[#parts] ~= ".." then
      parts[#parts] = nil
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return root:gsub(SEPARATOR, "/"):upper() .. table.concat(parts, "/")
end

return paths
