--- Fingerprints, by which a client finds out which fields of a component it has changed. A fingerprint is the bytes of
--- all the fields: first those that `Catalog:pack` gives, and then each `any` field as a packed value with its length.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local tracked = require "relics.addons.net.tracked" --[[@as table<relics.Type, true>]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

---@class relics.websocket.Fingerprints
local fingerprints = {}

--- The fields that have changed, by name. An array has the set of the indices that have, an entity field that was given
--- a target has "target", and any other has true.
---@alias relics.websocket.Changed table<any, true|"target"|table<integer, true>>

--- The bytes of an entity field that is nil.
local NO_ENTITY = ("=i8"):pack(0)

--- Whether a component can change without a tracker's noticing.
---@param C relics.Component
---@param layout relics.websocket.Layout
---@return boolean
function fingerprints.needSweep(C, layout) return not tracked[C] and layout.hasAnyFields end

--- Gives an entity's id whether it is alive or not, so that a table stays the same when an entity in it dies.
---@param value any
---@return integer|false
local function identify(value) return fields.isEntity(value) and value:id() end

--- A component's fields, after their `encode` functions.
---@param entity relics.Entity
---@param C relics.Component
---@param layout relics.websocket.Layout
---@param withCodecs boolean
---@return table<string, any>
local function encoded(entity, C, layout, withCodecs)
  local copy = fields.copy(entity:get(C), layout)
  values.convert(C, layout, copy, "encode", withCodecs)
  return copy
end

--- The part of a fingerprint that has the `any` fields.
---@param entity relics.Entity
---@param C relics.Component
---@param layout relics.websocket.Layout
---@param withCodecs boolean
---@return string
function fingerprints.ofAnyFields(entity, C, layout, withCodecs)
  local bytes, copy = "", encoded(entity, C, layout, withCodecs)
  for _, field in ipairs(layout) do
    if field.kind == "any" then
      local packed, lost = packer.pack(copy[field.name], identify, false, true)
      bytes = bytes .. ("=s4"):pack(packed .. (lost or ""))
    end
  end
  return bytes
end

--- Starts to compare a component's `any` fields with a fingerprint. The function that it returns goes on until `isLate`
--- says so, and returns whether they are the same, or nil if it has yet to finish.
---@param entity relics.Entity
---@param C relics.Component
---@param layout relics.websocket.Layout
---@param withCodecs boolean
---@param fingerprint string
---@return fun(isLate: fun(): boolean): boolean?
function fingerprints.comparison(entity, C, layout, withCodecs, fingerprint)
  local copy, pending, at = encoded(entity, C, layout, withCodecs), {}, 1
  for pass = 1, 2 do
    for _, field in ipairs(layout) do
      if (field.kind == "any") == (pass == 2) then
        local size, start = ("=I4"):unpack(fingerprint, at)
        if pass == 2 then
          table.insert(pending, { walk = packer.walk(copy[field.name], identify, false, true), skipped = start - 1 })
        end
        at = start + size
      end
    end
  end
  return function(isLate)
    while pending[1] do
      local same = pending[1].walk:compare(fingerprint, pending[1].skipped, isLate)
      if not same then return same end
      table.remove(pending, 1)
    end
    return true
  end
end

--- Adds the indices at which two packed arrays differ to `changed`, unless that has the whole field already.
---@param field relics.websocket.Field
---@param old string
---@param new string
---@param changed relics.websocket.Changed
local function compareElements(field, old, new, changed)
  local indices, size = changed[field.name] or {}, #new // field.count
  if indices == true then return end
  for index = 1, field.count do
    local first, last = (index - 1) * size + 1, index * size
    if old:sub(first, last) ~= new:sub(first, last) then indices[index] = true end
  end
  changed[field.name] = indices
end

--- Adds a field whose bytes differ to `changed`, unless it is an entity field that is nil because its target has died.
---@param world relics.World
---@param field relics.websocket.Field
---@param old string
---@param new string
---@param changed relics.websocket.Changed
local function addDifference(world, field, old, new, changed)
  if field.count > 0 then
    compareElements(field, old, new, changed)
  elseif field.kind == "entity" and new ~= NO_ENTITY then
    changed[field.name] = "target"
  elseif field.kind ~= "entity" or world:entity((("=i8"):unpack(old))) then
    changed[field.name] = true
  end
end

--- Adds the fields in which two fingerprints differ to `changed`. Without `old` that is all of them.
---@param world relics.World
---@param layout relics.websocket.Layout
---@param old string?
---@param new string
---@param changed relics.websocket.Changed
function fingerprints.compare(world, layout, old, new, changed)
  local oldAt, newAt = 1, 1
  for pass = 1, 2 do
    for _, field in ipairs(layout) do
      if not old then
        changed[field.name] = true
      elseif (field.kind == "any") == (pass == 2) then
        local before, after
        before, oldAt = ("=s4"):unpack(old, oldAt)
        after, newAt = ("=s4"):unpack(new, newAt)
        if before ~= after then addDifference(world, field, before, after, changed) end
      end
    end
  end
end

return fingerprints
