--- Writes Lua values as text, deeply, so that two which a script can tell apart differ. The text has no addresses, and
--- does not depend on the order of `pairs`.
local relics = require "relics"

local Entity
do
  local world <close> = relics.newWorld()
  Entity = getmetatable(world:spawn())
end

--- Of a traceback, keeps only the program's innermost line, since each tier has C frames of its own.
local function portable(text)
  local message, traceback = text:match "^(.-)\nstack traceback:(.*)"
  if message then text = message .. " at " .. (traceback:match "\tprogram:%d+" or "no line") end
  return (text:gsub("0x%x+", "an address"):gsub(": 0000%x+", ": an address"))
end

local function scalar(value)
  local kind = type(value)
  if kind == "string" then return '"' .. (#value > 20 and portable(value) or value) .. '"' end
  if value ~= value then return "nan" end
  if kind == "number" then return math.type(value) == "float" and ("%.17gf"):format(value) or ("%d"):format(value) end
  if kind == "userdata" and getmetatable(value) == Entity then
    return (value:alive() and "#" or "dead #") .. value:id()
  end
  return (kind == "boolean" or kind == "nil") and tostring(value) or nil
end

local function fieldsOf(view)
  local fields = {}
  for name, value in pairs(view) do
    fields[name] = type(value) == "userdata" and not scalar(value) and { table.unpack(value) } or value
  end
  return fields
end

local function write(value, out, seen)
  local text = scalar(value) or seen[value]
  if text then
    out[#out + 1] = text
  elseif type(value) == "table" then
    seen.count = seen.count + 1
    seen[value] = "table " .. seen.count
    out[#out + 1] = getmetatable(value) and "object {" or "{"
    local length, labels, items = 0, {}, {}
    while rawget(value, length + 1) ~= nil do
      length = length + 1
      write(rawget(value, length), out, seen)
    end
    for key, item in next, value do
      if math.type(key) ~= "integer" or key < 1 or key > length then
        local label = scalar(key) .. " ="
        labels[#labels + 1], items[label] = label, item
      end
    end
    table.sort(labels)
    for _, label in ipairs(labels) do
      out[#out + 1] = label
      write(items[label], out, seen)
    end
    out[#out + 1] = "}"
  elseif relics.typeOf(value) then
    write(select(2, pcall(fieldsOf, value)), out, seen)
  else
    out[#out + 1] = type(value)
  end
end

return function(...)
  local values, out, seen = table.pack(...), {}, { count = 0 }
  for i = 1, values.n do
    write(values[i], out, seen)
  end
  return table.concat(out, " ")
end
