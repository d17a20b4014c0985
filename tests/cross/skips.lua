-- A helper for busted: the tests and blocks that a target's file passes to `skip` become pending, with their reasons.
local busted = require "busted"

local skips = {}

busted.subscribe({ "file", "start" }, function(file)
  for line in io.lines(os.getenv "RELICS_SKIPS") do
    local spec, text, reason = line:match "^(.-)\t(.-)\t(.*)$"
    if spec == file.name:gsub("\\", "/") then skips[#skips + 1] = { text = text, reason = reason } end
  end
  return nil, true
end)

local function divert(name, body, ...)
  for _, skip in ipairs(skips) do
    if name:find(skip.text, 1, true) then
      skip.isUsed = true
      busted.publish({ "register", "pending" }, ("%s (%s)"):format(name, skip.reason), body, ...)
      return nil, false
    end
  end
  return nil, true
end

busted.subscribe({ "register", "describe" }, divert, { priority = 1 })
busted.subscribe({ "register", "it" }, divert, { priority = 1 })

busted.subscribe({ "file", "end" }, function()
  for _, skip in ipairs(skips) do
    if not skip.isUsed then
      print(("The target skips '%s', but no test has that in its name."):format(skip.text))
      os.exit(false)
    end
  end
  return nil, true
end)
