--- Translates the sections of the time and of the timers to and from their members of a document.
local Source = require "relics.saves.source"

local pack = string.pack
local MAX_ID = 1 << 53
local TIMERS = Source.keys "last waiting"
local TIMER = Source.keys "id due owner type fields"

---@type relics.saves.Extension
local time = {
  tag = "TIME",
  key = "time",
  indent = 0,
  export = function(image) return image:take "<d" end,
  import = function(job, member) return pack("<d", job.source:seconds(member)) end,
}

---@param image relics.saves.Image
---@return table
local function exportTimer(image)
  local id, due, owner = image:take "<i8", image:take "<d", image:take "<i8"
  local savedType, fields = image.types[image:take "<I4"], {}
  for name, column in pairs(image:block(savedType, 1)) do
    fields[name] = column[1]
  end
  return { id = id, due = due, owner = owner ~= 0 and owner or nil, type = savedType.name, fields = fields }
end

---@param job relics.saves.Import
---@param member any
---@return string
local function importTimers(job, member)
  local source, builder, items, seen = job.source, job.builder, {}, {}
  local last = source:integer(source:record(member, TIMERS).last, "last", 0, MAX_ID)
  for i, timer in ipairs(source:array(member.waiting, "waiting")) do
    source:at("timers", "waiting", i)
    local id = source:integer(source:record(timer, TIMER).id, "id", 1, last)
    if seen[id] then source:fail("bad_file", ("the timer %d comes twice"):format(id), "id") end
    seen[id] = true
    local owner = timer.owner ~= nil and source:id(timer.owner, "owner") or 0
    if owner ~= 0 and not job:isListed(owner) then source:expected("an entity of the save", owner, "owner") end
    local due = source:seconds(timer.due, "due")
    local binding = builder:bind(source:name(timer.type, "type"), "event")
    if binding then
      source:at("timers", "waiting", i, "fields")
      items[#items + 1] = pack("<i8di8I4", id, due, owner, binding.number) .. builder:packValue(binding, timer.fields)
    end
  end
  return pack("<i8", last) .. builder.packList(items)
end

---@type relics.saves.Extension
local timers = {
  tag = "TIMR",
  key = "timers",
  indent = 2,
  export = function(image)
    local last = image:take "<i8"
    return { last = last, waiting = image:list(function() return exportTimer(image) end) }
  end,
  import = importTimers,
}

return { time = time, timers = timers }
