--- The land of the colony and its path search, which the game and its twin share. Runs on Lua 5.4 and LuaJIT.
local lcg = require "lcg"
local abs, floor = math.abs, math.floor

local map = { DISTRICT = 40, ACROSS = 8, WIDTH = 320, HEIGHT = 200 }
local DISTRICT, WIDTH, HEIGHT = map.DISTRICT, map.WIDTH, map.HEIGHT
local ROAD, GRASS, SCRUB, WATER = 1, 2, 3, 4

--- By tile, the factor on a walker's speed.
map.PACE = { [ROAD] = 1.5, [GRASS] = 1, [SCRUB] = 0.6, [WATER] = 0.3 }
local COST = { [ROAD] = 2, [GRASS] = 3, [SCRUB] = 5 }

--- The tile that the map starts with. Ponds never touch, so all dry land is connected.
function map.terrain(x, y)
  if x % DISTRICT == DISTRICT / 2 or y % DISTRICT == DISTRICT / 2 then return ROAD end
  local patch = (floor(x / 5) * 7919 + floor(y / 5) * 6151) % 97
  if patch < 20 and x % 5 > 1 and y % 5 > 1 then return WATER end
  return patch > 70 and SCRUB or GRASS
end

--- The middle of the crossroads of village `number`.
function map.centre(number)
  local column, row = (number - 1) % map.ACROSS, floor((number - 1) / map.ACROSS)
  return (column + 0.5) * DISTRICT + 0.5, (row + 0.5) * DISTRICT + 0.5
end

--- The middle of a random dry tile within `reach` of x, y.
function map.plot(dice, x, y, reach)
  while true do
    local px, py = x + lcg.int(dice, -reach, reach), y + lcg.int(dice, -reach, reach)
    if map.terrain(floor(px), floor(py)) ~= WATER then return px, py end
  end
end

local function push(heap, item)
  local i = #heap + 1
  while i > 1 do
    local parent = floor(i / 2)
    if heap[parent] <= item then break end
    heap[i], i = heap[parent], parent
  end
  heap[i] = item
end

local function pop(heap)
  local top, count, i = heap[1], #heap - 1, 1
  local item = table.remove(heap)
  while i * 2 <= count do
    local child = i * 2
    if child < count and heap[child + 1] < heap[child] then child = child + 1 end
    if item <= heap[child] then break end
    heap[i], i = heap[child], child
  end
  if count > 0 then heap[i] = item end
  return top
end

local CELLS, DX, DY = WIDTH * HEIGHT, { 1, -1, 0, 0 }, { 0, 0, 1, -1 }

--- A* between two cells. An item of the heap holds a cell's estimate and its number.
local function search(tileAt, start, goal)
  local gx, gy = goal % WIDTH, floor(goal / WIDTH)
  local open, spent, from = { start }, { [start] = 0 }, {}
  while true do
    local cell = pop(open) % CELLS
    if cell == goal then break end
    for side = 1, 4 do
      local x, y = cell % WIDTH + DX[side], floor(cell / WIDTH) + DY[side]
      local cost = x >= 0 and x < WIDTH and y >= 0 and y < HEIGHT and COST[tileAt(x, y)]
      local neighbour = y * WIDTH + x
      if cost and spent[cell] + cost < (spent[neighbour] or math.huge) then
        spent[neighbour], from[neighbour] = spent[cell] + cost, cell
        push(open, (spent[neighbour] + COST[GRASS] * (abs(gx - x) + abs(gy - y))) * CELLS + neighbour)
      end
    end
  end
  local points, cell = {}, goal
  repeat
    table.insert(points, 1, { x = cell % WIDTH + 0.5, y = floor(cell / WIDTH) + 0.5 })
    cell = from[cell]
  until not cell
  return points
end

--- A function from two positions to the waypoints between them. It remembers its routes, and walkers share them.
function map.router(tileAt)
  local known = {}
  return function(x, y, toX, toY)
    local start, goal = floor(y) * WIDTH + floor(x), floor(toY) * WIDTH + floor(toX)
    local key = start * CELLS + goal
    known[key] = known[key] or search(tileAt, start, goal)
    return known[key]
  end
end

return map
