-- The interpreter's REPL, on a pipe and on a terminal.
local shell = require "tests.support.shell"
local terminal = require "tests.spec.cli.terminal"

--- What a session prints after the version.
local function session(input, ...)
  local result = shell.relics({ "-i", ... }, input)
  assert.equal(0, result.code)
  return result.out:match "^[^\n]*\n(.*)$", result.err
end

describe("the REPL", function()
  it(
    "prints the values of expressions",
    function() assert.equal("> 2\tnil\n> > 3\n> 4\n> \n", (session "1 + 1, nil\nx = 3\nx\n=x + 1\n")) end
  )

  it(
    "reads on until a statement is whole",
    function() assert.equal("> >> >> 1\n2\n> \n", (session "for i = 1, 2 do\nprint(i)\nend\n")) end
  )

  it("goes on after errors", function()
    local out, err = session "error 'first'\nx = = 1\n'alive'\n"
    assert.equal("> > > alive\n> \n", out)
    assert.matches("^stdin:1: first\nstack traceback:.*stdin:1: unexpected symbol", err)
  end)

  it(
    "reports a statement that the input cuts short",
    function() assert.matches("near <eof>", select(2, session "if x then\n")) end
  )

  it(
    "takes its prompts from _PROMPT and _PROMPT2",
    function() assert.equal("12!12\n", (session("do\nend\n", "-e", "_PROMPT, _PROMPT2 = 12, '!'"))) end
  )

  it("finds its prompts and print through __index, and survives one that raises", function()
    local code = "setmetatable(_G, { __index = { _PROMPT = '$', _PROMPT2 = '+', print = print } }) print = nil"
    assert.equal("$+$1\n$\n", (session("do\nend\n1\n", "-e", code)))
    assert.same({ "> 1\n> \n", "" }, { session("1\n", "-e", "setmetatable(_G, { __index = error })") })
  end)

  it(
    "reports a broken print",
    function() assert.matches("error calling 'print'", select(2, session "print = nil\n1\n")) end
  )

  it(
    "takes a line of any length",
    function() assert.equal("> 100000\n> \n", (session(("#'%s'\n"):format(("x"):rep(100000))))) end
  )

  describe("on a terminal", function()
    it("edits lines and recalls them", function()
      local LEFT, UP = "\27[D", "\27[A"
      local screen = terminal.converse({}, {
        { "> ", "600 + 1" .. LEFT .. "1\r" },
        { "611.*> ", UP .. "0\r" },
        { "710.*> ", "#'é' * 1111\r" },
        { "2222.*> ", "\4" },
      })
      assert.equal(0, screen.code)
    end)

    it("recalls a statement of several lines as a whole", function()
      local screen = terminal.converse({ "-i", "-e", "n = 1000" }, {
        { "> ", "do -- a comment\r" },
        { ">> ", "n = n + 111 print(n)\r" },
        { ">> ", "end\r" },
        { "1111.*> ", "\27[A\r" },
        { "1222.*> ", "\4" },
      })
      assert.equal(0, screen.code)
    end)

    for _, locale in ipairs { "C", "xx_XX.UTF-8" } do
      it("keeps characters beyond ASCII in the locale " .. locale, function()
        local steps = { { "> ", "#'é船' .. os.setlocale() .. '!'\r" }, { "%dC!.*> ", "\4" } }
        assert.matches("5C!", terminal.converse({}, steps, locale).out)
      end)
    end

    it("stops an endless loop on Ctrl-C, and goes on", function()
      local screen = terminal.converse({}, {
        { "> ", "print(6 * 7) while true do end\r" },
        { "42", "\3" },
        { "interrupted!.*> ", "os.exit(3)\r" },
      })
      assert.equal(3, screen.code)
    end)
  end)
end)
