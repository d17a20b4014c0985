-- The server and the client of the multiplayer example work together.
local helper = require "tests.spec.network.helper"
local shell = require "tests.support.shell"

describe("the multiplayer example", function()
  after_each(helper.reset)

  it("lets a client in another process collect its crates", function()
    local server = helper.start(shell.interpreter, "--run", "examples/multiplayer/server.lua", "--seed", "1", "--", "0")
    local url = helper.await(function() return server:output():match "ws://%S+" end)
    local client = helper.start(shell.interpreter, "--run", "examples/multiplayer/client.lua", "--", "ann", url)
    local output, status = client:finish()
    assert.equal(0, status, output)
    assert.matches("ready\n.*ann has [5-9] of 5\n", output)
    helper.await(function() return server:output():find "ann joins\nann leaves: it said goodbye" end)
  end)
end)
