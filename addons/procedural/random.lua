---@meta relics.addons.procedural.random
--- The Mersenne Twister (MT19937), seeded and consumed as Python's `random.Random(seed).choice` does, so that both make
--- the same picks. States are immutable, so going back to an earlier one needs no copy.
local random = {}

local WORDS, MIDDLE, MASK = 624, 397, 0xffffffff

--- A state of the generator. Saves hold it as it is, so its keys are part of the file format.
---@class relics.procedural.GeneratorState
---@field words integer[] The 624 words of 32 bits.
---@field used integer How many of the words have been drawn.

--- Returns the initial state for a seed, as the reference implementation's `init_by_array` computes it.
---@param seed integer
---@return relics.procedural.GeneratorState
function random.seeded(seed)
  local size = math.abs(seed)
  local key = { size & MASK, size >> 32 ~= 0 and size >> 32 or nil }
  local words = { 19650218 }
  for i = 1, WORDS - 1 do
    words[i + 1] = (1812433253 * (words[i] ~ words[i] >> 30) + i) & MASK
  end

  local at = 2
  local function mix(factor, addend)
    words[at] = ((words[at] ~ (words[at - 1] ~ words[at - 1] >> 30) * factor) + addend) & MASK
    at = at + 1
    if at > WORDS then
      words[1], at = words[WORDS], 2
    end
  end
  for step = 0, WORDS - 1 do
    mix(1664525, key[step % #key + 1] + step % #key)
  end
  for _ = 1, WORDS - 1 do
    mix(1566083941, 1 - at)
  end
  words[1] = 0x80000000
  return { words = words, used = WORDS }
end

--- Returns the next 624 words.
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

--- Picks a number from 1 to `count` by rejection sampling, and returns it with the next state.
---@param state relics.procedural.GeneratorState
---@param count integer
---@return integer pick, relics.procedural.GeneratorState after
function random.pick(state, count)
  local words, used, shift = state.words, state.used, 32
  while count >> 32 - shift ~= 0 do
    shift = shift - 1
  end
  -- At least half of all draws are accepted, so only a forged state can run out of tries.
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

--- Returns whether a value from a save is a valid generator state.
---@param state any
---@return boolean
function random.isState(state)
  if type(state) ~= "table" or type(state.words) ~= "table" or math.type(state.used) ~= "integer" then return false end
  for i = 1, WORDS do
    if math.type(state.words[i]) ~= "integer" or state.words[i] >> 32 ~= 0 then return false end
  end
  return state.used >= 0 and state.used <= WORDS
end

return random
