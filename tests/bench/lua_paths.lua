--- A* in plain Lua, as a careful author would write it: flat arrays with a border of walls, a binary heap, no table for
--- each node, and stamps in place of clearing. Its rules are those of `grid:path`, for factors of at most 1.
local SQRT2 = math.sqrt(2)

--- Returns a function like `grid:path` for a square map, whose `cells` are its collision factors, row by row.
return function(cells, side)
  local width = side + 2
  local factors, costs, parents, stamps, keys, nodes, stamp = {}, {}, {}, {}, {}, {}, 0
  for node = 1, width * width do
    local x, y = (node - 1) % width - 1, (node - 1) // width - 1
    factors[node] = x >= 0 and x < side and y >= 0 and y < side and cells[y * side + x + 1] or 0.0
    costs[node], parents[node], stamps[node] = 0.0, 0, 0
  end
  local stepX, stepY = { 1, 0, -1, 0, 1, -1, -1, 1 }, { 0, 1, 0, -1, 1, 1, -1, -1 }
  local offsets = { 1, width, -1, -width, width + 1, width - 1, -width - 1, -width + 1 }

  local function trace(node)
    local length, at, path = 0, node, {}
    while at ~= 0 do
      length, at = length + 1, parents[at]
    end
    for i = length, 1, -1 do
      path[i], node = { x = (node - 1) % width - 0.5, y = (node - 1) // width - 0.5 }, parents[node]
    end
    return path
  end

  return function(x0, y0, x1, y1, diagonal)
    stamp = stamp + 2
    local seen, closed, count = stamp, stamp + 1, 1
    local start, goal = (y0 + 1) * width + x0 + 2, (y1 + 1) * width + x1 + 2
    local steps, lesser = diagonal and 8 or 4, diagonal and SQRT2 - 1 or 1
    costs[start], parents[start], stamps[start], keys[1], nodes[1] = 0.0, 0, seen, 0.0, start
    while count > 0 do
      local node, lastKey, lastNode, hole, child = nodes[1], keys[count], nodes[count], 1, 2
      count = count - 1
      while child <= count do
        local key = keys[child]
        if child < count and keys[child + 1] < key then
          child = child + 1
          key = keys[child]
        end
        if lastKey <= key then break end
        keys[hole], nodes[hole], hole, child = key, nodes[child], child, child * 2
      end
      keys[hole], nodes[hole] = lastKey, lastNode
      if node == goal then return trace(goal), costs[goal] end
      if stamps[node] ~= closed then
        stamps[node] = closed
        local here, x, y = costs[node], (node - 1) % width - 1 - x1, (node - 1) // width - 1 - y1
        for step = 1, steps do
          local other = node + offsets[step]
          local factor, mark = factors[other], stamps[other]
          if
            factor > 0
            and mark ~= closed
            and (step < 5 or factors[node + stepX[step]] > 0 and factors[other - stepX[step]] > 0)
          then
            local cost = here + (step < 5 and 1 or SQRT2) / factor
            if mark ~= seen or cost < costs[other] then
              costs[other], parents[other], stamps[other] = cost, node, seen
              local dx, dy = x + stepX[step], y + stepY[step]
              if dx < 0 then dx = -dx end
              if dy < 0 then dy = -dy end
              -- The slight excess breaks ties towards the goal.
              local key = cost + (dx > dy and dx + lesser * dy or dy + lesser * dx) * (1 + 1e-12)
              count = count + 1
              hole = count
              while hole > 1 and key < keys[hole >> 1] do
                local parent = hole >> 1
                keys[hole], nodes[hole], hole = keys[parent], nodes[parent], parent
              end
              keys[hole], nodes[hole] = key, other
            end
          end
        end
      end
    end
  end
end
