-- No wrong argument crashes a call of the procedural addon.
local json = require "relics.json"
local procedural = require "relics.addons.procedural"
local scene = require "tests.spec.addons.scene"
local shell = require "tests.support.shell"
local sweep = require "tests.spec.addons.sweep"

local HasAttached = procedural.HasAttached

local function written() return shell.write("knight.procprefab.json", json.encode { name = "knight" }) end

local methods = {
  load = written,
  loadDirectory = function() return written() and "." end,
  register = scene.definition,
  has = { "knight" },
  get = { "knight" },
  registerList = { "arms", { "unit" } },
  getList = { "arms" },
  setSeed = { 7 },
  spawn = { "knight", { rank = 2, other = { "x" } } },
  slot = { "$sword" },
  attach = { "$entity", "$sword", HasAttached, "x" },
  destroy = { "$knight", false },
}
for name in ("attachments children descendants"):gmatch "%a+" do
  methods[name] = { "$knight", HasAttached }
end
for name in ("holder root detach"):gmatch "%a+" do
  methods[name] = { "$sword", HasAttached }
end

sweep {
  populate = scene.procedural,
  modules = { procedural = procedural },
  calls = { ["procedural.new"] = { "$world", { seed = 1, lists = { arms = { "unit" } }, cascade = { HasAttached } } } },
  objects = { prefabs = methods },
}
