--- What the specs of the world addons share.
local assert = require "luassert"
local collector = require "tests.support.collector"
local json = require "relics.json"
local shell = require "tests.support.shell"

local helper = {}

--- Decodes what Python Relics 0.1.1 gave for made-up inputs.
function helper.fixture(path) return assert(json.decode(shell.read("tests/spec/addons/" .. path))) end

helper.ids = require("tests.spec.helper").ids

--- Asserts that two arrays of numbers are alike.
function helper.near(expected, actual, tolerance)
  assert.equal(#expected, #actual)
  for i = 1, #expected do
    assert.near(expected[i], actual[i], tolerance or 1e-9)
  end
end

--- Runs `world:use` on a script, and returns a function that reloads it. `shared` reaches the script as a local.
function helper.use(world, body, shared)
  local path, edition = os.tmpname(), 0
  local function write()
    edition = edition + 1
    package.loaded["shared"] = shared
    shell.write(
      path,
      ("local shared = package.loaded.shared -- %d\nreturn function(world) %s end"):format(edition, body)
    )
  end
  write()
  world:use(path)
  os.remove(path)
  return function()
    write()
    local count, problem = world:reload(path)
    os.remove(path)
    assert.equal(1, count, problem)
  end
end

--- Runs `work` again and again, with a finalizer that calls `meddle` at a later allocation each time. `prepare`
--- returns those two functions. The only errors allowed are the library's coded ones.
function helper.withFinalizers(prepare)
  local meddled = 0
  for delay = 1, 40 do
    local work, meddle = prepare()
    local function arm(left)
      setmetatable({}, {
        __gc = function()
          if left > 1 then return arm(left - 1) end
          if work then
            meddled = meddled + 1
            pcall(meddle)
          end
        end,
      })
    end
    collector.eager()
    arm(delay)
    local ok, problem = pcall(work)
    work = nil
    collector.normal()
    if not ok then assert.matches("relics%[", problem) end
  end
  assert.is_true(meddled > 0)
end

return helper
