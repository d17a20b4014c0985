--- The read-eval-print loop, which behaves as that of `lua5.4`.
local pack, unpack = table.pack, table.unpack
local stderr, stdout = io.stderr, io.stdout

---@param host relics.cli.Host
---@param name string The global that can replace the prompt.
---@param default string
---@return string?
local function prompt(host, name, default)
  local custom = host.readGlobal(name)
  if custom == nil then return host.readLine(default) end
  local ok, text = host.call(tostring, custom)
  return host.readLine(ok and text or default)
end

--- Reads an expression, or lines until they make a whole statement. Returns nothing at the end of the input.
---@param host relics.cli.Host
---@return function? chunk
---@return string? problem
local function readChunk(host)
  local text = prompt(host, "_PROMPT", "> ")
  if not text then return end
  text = text:gsub("^=", "return ")
  while true do
    local chunk, problem = load("return " .. text .. ";", "=stdin")
    if not chunk then
      chunk, problem = load(text, "=stdin")
    end
    local more = problem and problem:find "<eof>$" and prompt(host, "_PROMPT2", ">> ")
    if not more then
      host.saveLine(text)
      return chunk, problem
    end
    text = text .. "\n" .. more
  end
end

--- Runs a chunk and prints its results.
---@param host relics.cli.Host
---@param chunk function
---@return string? problem
local function evaluate(host, chunk)
  local results = pack(host.call(chunk))
  if not results[1] then return results[2] end
  if results.n == 1 then return nil end
  local ok, problem = host.call(host.readGlobal "print", unpack(results, 2, results.n))
  return not ok and ("error calling 'print' (%s)"):format(problem) or nil
end

--- Runs the loop until the input ends.
---@param host relics.cli.Host
return function(host)
  while true do
    local chunk, problem = readChunk(host)
    if chunk then
      problem = evaluate(host, chunk)
    elseif not problem then
      break
    end
    stdout:flush()
    if problem then stderr:write(problem, "\n") end
  end
  stdout:write "\n"
end
