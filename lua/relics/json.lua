--- The public relics.json: the part of relics.json.exact that scripts and addons may rely on, with its arguments
--- checked. lua/definitions/json.lua describes it.
local core = require "relics.json.native"
local exact = require "relics.json.exact"
local describe = require("relics.scripts.core").describe
local native = require "relics.native"

local json = { null = exact.null, isArray = exact.isArray }

---@param value any
---@param kind string
---@param what string
local function check(value, kind, what)
  if type(value) ~= kind then
    native.raise("bad_argument", ("%s must be a %s, got %s"):format(what, kind, describe(value)))
  end
end

function json.decode(text, options)
  check(text, "string", "the text")
  core.checkDecodeOptions(options)
  return exact.decode(text, options)
end

function json.encode(value, options)
  core.checkEncodeOptions(options)
  return exact.encode(value, options)
end

function json.array(list)
  check(list, "table", "the list")
  return exact.array(list)
end

function json.ordered(object, keys)
  check(object, "table", "the object")
  check(keys, "table", "the list of keys")
  for i = 1, rawlen(keys) do
    check(keys[i], "string", "each key")
  end
  return exact.ordered(object, keys)
end

function json.keys(object)
  check(object, "table", "the object")
  for key in pairs(object) do
    check(key, "string", "each key")
  end
  return exact.keys(object)
end

function json.line(text, path)
  check(text, "string", "the text")
  check(path, "table", "the path")
  return exact.line(text, path)
end

return json
