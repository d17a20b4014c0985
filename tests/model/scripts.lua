--- Writes a generated script as Lua, and shrinks one that fails.
local scripts = {}

local function render(list, indent, lines)
  for _, item in ipairs(list) do
    if type(item) == "string" then
      lines[#lines + 1] = ("%stry(function() %s end)"):format(indent, item)
    else
      lines[#lines + 1] = ("%stry(function() %s"):format(indent, item.head)
      render(item, indent .. "  ", lines)
      lines[#lines + 1] = indent .. "end) end)"
    end
  end
  return lines
end

function scripts.source(script) return table.concat(render(script, "", {}), "\n") end

--- Takes steps out of a script, in place, for as long as `fails(script)` holds.
function scripts.shrink(script, fails)
  local function prune(list)
    local pruned = false
    for i = #list, 1, -1 do
      local taken = table.remove(list, i)
      if fails(script) then
        pruned = true
      else
        table.insert(list, i, taken)
        pruned = type(taken) == "table" and prune(taken) or pruned
      end
    end
    return pruned
  end
  repeat
  until not prune(script)
end

return scripts
