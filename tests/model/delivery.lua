--- How the model calls observers. It follows the real world's order of calls, as far as the API allows that order.
local store = require "tests.model.store"

local delivery = {}

--- Whether the API promises that one call of a handler comes before another that was queued later.
local function precedes(first, second)
  local a, b = first.notice, second.notice
  local queued = { onChange = true, onEvent = true }
  if a == b or (a.kind == "onEvent" and b.kind == "onEvent") then return true end
  if a[1] ~= b[1] or a.observer or b.observer then return false end
  -- Only the changes of one field keep their order. Fields of different types may have the same name.
  if queued[a.kind] or queued[b.kind] then return a.kind == b.kind and a.subject == b.subject and a[2] == b[2] end
  return a.kind == "onSpawn" or b.kind == "onDespawn"
end

local function hears(world, observer, notice)
  if not observer.handlers[notice.kind] then return false end
  local record = notice.doubtful
  if record and store.find(record.owner.records, record.type, store.committed) ~= record then return false end
  if notice.observer then return notice.observer == observer end
  local ofEntities = notice.kind == "onSpawn" or notice.kind == "onDespawn"
  return observer.subject == notice.subject or (ofEntities and observer.subject == world)
end

local function append(lists, key, item)
  lists[key] = lists[key] or {}
  table.insert(lists[key], item)
  return lists[key]
end

local function isDue(call) return not call.made and call.observer.handlers[call.notice.kind] end

--- The first of a list's calls that is still to be made.
local function firstDue(calls)
  for at = calls.from or 1, #calls do
    calls.from = at
    if isDue(calls[at]) then return calls[at] end
  end
end

--- The call itself, unless another must come before it. Only its `peers` can: those for the same entity, or the events.
local function earliest(call)
  for at = call.position - 1, 1, -1 do
    local peer = call.peers[at]
    if isDue(peer) and precedes(peer, call) then call = peer end
  end
  return call
end

--- The values of a change read as the field would now, except that a death gives the handle of the entity that died.
local function argumentsOf(notice)
  if notice.kind ~= "onChange" then return table.unpack(notice) end
  local entity, name, old, new = table.unpack(notice)
  return entity, name, notice.died and old or store.asRead(old), store.asRead(new)
end

--- Calls the handlers of one round's notices. Returns whether there were any.
function delivery.run(world, notices)
  local calls, byKey, byEntity = {}, {}, {}
  for _, notice in ipairs(notices) do
    for _, observer in ipairs(world.observers) do
      if hears(world, observer, notice) then
        local call = { observer = observer, notice = notice }
        table.insert(calls, call)
        append(byKey, world.oracle.keyOf(observer, notice), call)
        call.peers = append(byEntity, notice.kind == "onEvent" or notice[1], call)
        call.position = #call.peers
      end
    end
  end
  while firstDue(calls) do
    local call = earliest(firstDue(byKey[world.oracle.nextKey()] or {}) or firstDue(calls))
    call.made = true
    call.observer.handlers[call.notice.kind](argumentsOf(call.notice))
  end
  return #calls > 0
end

return delivery
