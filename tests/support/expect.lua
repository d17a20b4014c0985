--- Assertions that luassert lacks.
local expect = {}

--- Calls `fn`, which must raise an error with each of the plain texts in it, and returns the message. This is for
--- errors that are not the library's refusal of a call: a script's own, or one that a system or observer passes on.
function expect.fails(fn, ...)
  local ok, message = pcall(fn)
  if ok then error("expected an error, but nothing was raised", 2) end
  for _, text in ipairs { ... } do
    if not tostring(message):find(text, 1, true) then error(("expected %q in: %s"):format(text, message), 2) end
  end
  return message
end

--- As `fails`, but the message must begin with one of `fn`'s own lines and that code. A tail call has no line, so `fn`
--- must not `return` the call.
function expect.raises(code, fn, ...)
  local message = tostring(expect.fails(fn, ...))
  local source, line, raised = message:match "^(.-):(%d+): relics%[([%w_]+)%]: "
  if raised ~= code then error(("expected the code %s in: %s"):format(code, message), 2) end
  local own = debug.getinfo(fn, "S")
  if source ~= own.short_src or tonumber(line) < own.linedefined or tonumber(line) > own.lastlinedefined then
    error(("expected the caller's line, from %s:%d, in: %s"):format(own.short_src, own.linedefined, message), 2)
  end
  return message
end

--- Checks that two sets have the same names, and shows only those that differ.
function expect.sameNames(expected, actual)
  local differences = {}
  for name in pairs(expected) do
    differences[#differences + 1] = not actual[name] and name .. " is missing" or nil
  end
  for name in pairs(actual) do
    differences[#differences + 1] = not expected[name] and name .. " should not be there" or nil
  end
  table.sort(differences)
  if #differences > 0 then error(table.concat(differences, "; "), 2) end
  if not next(expected) then error("there are no names to compare", 2) end
end

return expect
