-- Runs the Lua blocks of the manual. A page's blocks are one script, which must print what its `-->` comments say.
-- A block marked `file=NAME` is written to that file for the script, and one marked `fragment` is only compiled.
local shell = require "tests.support.shell"

--- The page with all but its running code blanked, so that errors give the page's lines; and its other blocks.
local function split(page)
  local script, asides, block = {}, {}, nil
  for line in (shell.read(page) .. "\n"):gmatch "(.-)\r?\n" do
    local mark = line:match "^%s*```lua%s*(.-)%s*$"
    script[#script + 1] = ""
    if mark then
      block = { mark = mark, line = #script }
      asides[#asides + 1] = mark ~= "" and block or nil
    elseif line:find "^%s*```" then
      block = nil
    elseif block and block.mark == "" then
      script[#script] = line
    elseif block then
      block[#block + 1] = line
    end
  end
  return table.concat(script, "\n"), asides
end

for page in shell.run("ls README.md; find docs -name '*.md' | sort").out:gmatch "[^\n]+" do
  local script, asides = split(page)
  if script:find "%S" or #asides > 0 then
    it("the code in " .. page .. " works", function()
      local folder = shell.folder()
      finally(function() shell.remove(folder) end)
      for _, block in ipairs(asides) do
        local code, file = table.concat(block, "\n") .. "\n", block.mark:match "^file=([%w_][%w_.-]*)$"
        assert(file or block.mark == "fragment", ("line %d: unknown mark '%s'"):format(block.line, block.mark))
        assert(load(("\n"):rep(block.line) .. code, "@" .. page))
        if file then shell.write(folder .. "/" .. file, code) end
      end

      local name = page:match "([^/]+)$"
      shell.write(folder .. "/" .. name, script)
      local result = shell.run(("cd %s && %s"):format(shell.quote(folder), shell.quote(shell.interpreter, name)))
      assert.equal(0, result.code, result.err)
      local expected = ""
      for text in script:gmatch "%-%-> ?([^\n]*)" do
        expected = expected .. text .. "\n"
      end
      if expected ~= "" then assert.equal(expected, (result.out:gsub("\t", " "))) end
    end)
  end
end
