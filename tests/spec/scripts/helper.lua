--- Scripts in a scratch folder. Types outlive a test, so each project gives them names of its own: `$` in a script's
--- text becomes a suffix.
local assert = require "luassert"
local native = require "relics.native"
local relics = require "relics"
local shell = require "tests.support.shell"

local Project = {}
Project.__index = Project

local projects = 0

function Project.new()
  projects = projects + 1
  local self = setmetatable({ folder = shell.folder(), world = relics.newWorld(), suffix = "_" .. projects }, Project)
  self.world:resources().log = {}
  return self
end

function Project:close()
  pcall(self.world.close, self.world)
  shell.remove(self.folder)
end

function Project:path(name) return ("%s/%s.lua"):format(self.folder, (name:gsub("%$", self.suffix))) end

function Project:write(name, text) return shell.write(self:path(name), (text:gsub("%$", self.suffix))) end

--- Writes a script whose `top` is on line 1 and whose `body` starts on line 2. `say(text)` adds to the log, and
--- `speaker(text)` gives a function that does.
function Project:script(name, body, top)
  local head = 'local relics = require "relics" local field = relics.field ' .. (top or ""):gsub("\n", " ")
  local tools = "local function say(text) table.insert(world:resources().log, text) end "
    .. "local function speaker(text) return function() say(text) end end "
  return self:write(name, ("%s\nreturn function(world) %s%s\nend"):format(head, tools, body))
end

function Project:use(body, top) self.world:use(self:script("game", body, top)) end

function Project:reload(body, top)
  self:script("game", body, top)
  assert.same({ 1 }, { self.world:reload() })
  native.validate(self.world)
end

--- Expects a reload to fail with each of the plain `texts` in its message.
function Project:refuse(texts, body, top)
  self:script("game", body, top)
  local count, problem = self.world:reload()
  assert.is_nil(count)
  for _, text in ipairs(texts) do
    assert.matches((text:gsub("%$", self.suffix)), problem, 1, true)
  end
  native.validate(self.world)
end

function Project:type(name) return relics.lookup(name .. self.suffix) end

--- What has been said since the last call.
function Project:said()
  local text = table.concat(self.world:resources().log, " ")
  self.world:resources().log = {}
  return text
end

function Project:tick()
  self.world:tick(1)
  return self:said()
end

return Project
