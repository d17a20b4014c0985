---@meta relics.addons.procedural.random
--- MT19937, seeded and consumed as Python's `random.Random(seed).choice` does, so that both make the same picks.
--- No state is ever changed in place, so keeping one is enough to go back to it.
local random = {}

local WORDS, MIDDLE, MASK = 624, 397, 0xffffffff

---@class relics.procedural.Dice
---@field words integer[]
---@field used integer How many of the words have been drawn.

---@param seed integer
---@return relics.procedural.Dice
function random.seeded(seed)
  local size = math.abs(seed)
  local key = { size & MASK, size >> 32 ~= 0 and size >> 32 or nil }
  local words = { 19650218 }
  for i = 1, WORDS - 1 do
    words[i + 1] = (1812433253 * (words[i] ~ words[i] >> 30) + i) & MASK
  end

  local at = 2
  local function stir(factor, addend)
    words[at] = ((words[at] ~ (words[at - 1] ~ words[at - 1] >> 30) * factor) + addend) & MASK
    at = at + 1
    if at > WORDS then
      words[1], at = words[WORDS], 2
    end
  end
  for step = 0, WORDS - 1 do
    stir(1664525, key[step % #key + 1] + step % #key)
  end
  for _ = 1, WORDS - 1 do
    stir(1566083941, 1 - at)
  end
  words[1] = 0x80000000
  return { words = words, used = WORDS }
end

---@param old integer[]
---@return integer[]
local function twisted(old)
  local words = table.move(old, 1, WORDS, 1, {})
  for i = 1, WORDS do
    local joined = words[i] & 0x80000000 | words[i % WORDS + 1] & 0x7fffffff
    words[i] = words[(i + MIDDLE - 1) % WORDS + 1] ~ joined >> 1 ~ (joined & 1) * 0x9908b0df
  end
  return words
end

--- Picks a number from 1 to `count`.
---@param dice relics.procedural.Dice
---@param count integer
---@return integer pick, relics.procedural.Dice after
function random.pick(dice, count)
  local words, used, shift = dice.words, dice.used, 32
  while count >> 32 - shift ~= 0 do
    shift = shift - 1
  end
  -- Half of all draws fit, so only a state that was made up can run out of tries.
  for _ = 1, WORDS do
    if used == WORDS then
      words, used = twisted(words), 0
    end
    used = used + 1
    local bits = words[used]
    bits = bits ~ bits >> 11
    bits = bits ~ bits << 7 & 0x9d2c5680
    bits = bits ~ bits << 15 & 0xefc60000
    bits = (bits ~ bits >> 18) >> shift
    if bits < count then return bits + 1, { words = words, used = used } end
  end
  return count, { words = words, used = used }
end

--- Whether a value from a save is a generator's state.
---@param dice any
---@return boolean
function random.isDice(dice)
  if type(dice) ~= "table" or type(dice.words) ~= "table" or math.type(dice.used) ~= "integer" then return false end
  for i = 1, WORDS do
    if math.type(dice.words[i]) ~= "integer" or dice.words[i] >> 32 ~= 0 then return false end
  end
  return dice.used >= 0 and dice.used <= WORDS
end

return random
