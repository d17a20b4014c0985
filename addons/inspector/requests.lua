--- Checks and routes the inspector's HTTP requests. None is served unless it has the secret token, names this machine
--- as its host, and comes from no other origin.
local commands = require "relics.addons.inspector.commands" --[[@as table<string, function>]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local json = require "relics.json"
local platform = require "relics.platform"
local reports = require "relics.addons.inspector.reports" --[[@as relics.inspector.Reports]]
local slices = require "relics.addons.net.slices" --[[@as relics.net.Slices]]

---@class relics.inspector.Requests
local requests = {}

local POLICY = "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; connect-src 'self'; img-src data:; "
  .. "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

--- The page's scripts, in the order in which they are joined.
local SCRIPTS = "dom connection editors entities details graph plot query systems storage page"

local ENCODING, PIECE_ITEMS = { lossy = true }, 64

--- The members of reports whose lists grow with the game, and so are encoded an item at a time.
local LONG_LISTS = { "rows", "parts", "fields", "systems", "types", "incoming", "page" }

--- Compares in constant time, so that the timing does not reveal where a guess goes wrong.
---@param token string
---@param guess string?
---@return boolean
local function isToken(token, guess)
  if not guess or #guess ~= #token then return false end
  local difference = 0
  for i = 1, #guess do
    difference = difference | guess:byte(i) ~ token:byte(i)
  end
  return difference == 0
end

--- Whether a Host header names this machine. This prevents DNS rebinding, in which an attacker's name is pointed here,
--- so only localhost, the `host` option and numeric addresses of the server are accepted.
---@param state relics.inspector.State
---@param header string
---@return boolean
local function isOwnHost(state, header)
  local name, address = header:lower():match "^([^:]*):?%d*$", state.server.listener.options.address
  local ipv6 = header:lower():match "^%[([%x:.]+)%]:?%d*$"
  if ipv6 then return ipv6 == address or address == "::" end
  if name == "localhost" or name == "127.0.0.1" or name == address or name == state.host:lower() then return true end
  return address == "0.0.0.0" and name ~= nil and name:find "^%d+%.%d+%.%d+%.%d+$" ~= nil
end

--- Answers with the page, its style and scripts inlined under a fresh nonce.
---@return integer, string, table<string, string>
local function page()
  local function file(name) return (require("relics.addons.inspector.page." .. name)) end
  local nonce = endpoint.token()
  local html =
    file("html"):gsub("{{(%l+)}}", { nonce = nonce, style = file "style", script = SCRIPTS:gsub("(%l+) ?", file) })
  local headers = { ["Content-Type"] = "text/html; charset=utf-8", ["Referrer-Policy"] = "same-origin" }
  headers["Content-Security-Policy"] = POLICY:format(nonce, nonce)
  return 200, html, headers
end

--- Encodes a report as pieces of JSON, and pauses between them.
---@param report table
---@return string[]
local function encode(report)
  local pieces, buffer = {}, {}
  local function put(text)
    buffer[#buffer + 1] = text
    if #buffer < PIECE_ITEMS and #text < 1000 then return end
    pieces[#pieces + 1], buffer = table.concat(buffer), {}
  end
  local function write(value)
    slices.pause()
    local isList, isLong = json.isArray(value), false
    for _, key in ipairs(type(value) == "table" and LONG_LISTS or {}) do
      isLong = isLong or type(value[key]) == "table"
    end
    if not (isLong or isList and type(value[1]) == "table") then return put(json.encode(value, ENCODING)) end
    local separator = isList and "[" or "{"
    for key, member in (isList and ipairs or pairs)(value) do
      put(isList and separator or ('%s"%s":'):format(separator, key))
      write(member)
      separator = ","
    end
    put(isList and "]" or "}")
  end
  write(report)
  pieces[#pieces + 1] = table.concat(buffer)
  return pieces
end

--- Decodes a request's body. It refuses one that was meant for an earlier run of the game, or that has waited past its
--- deadline: the page has then told the user that nothing was done.
---@param state relics.inspector.State
---@param body string
---@return table
local function decode(state, body)
  local request, problem = json.decode(body ~= "" and body or "{}")
  if type(request) ~= "table" then error(problem or "the request is no JSON object", 0) end
  if request.session and request.session ~= state.session then error("the game has restarted", 0) end
  if request.deadline and platform.seconds() > request.deadline then
    error("the game did not answer in time, so nothing was done", 0)
  end
  return request
end

--- The HTTP answer for what `pcall` returned. An error has status 400.
---@param ok boolean
---@param result any
---@return integer, string[], table<string, string>
local function answer(ok, result)
  if ok and result.binary then return 200, result.binary, { ["Content-Type"] = "application/octet-stream" } end
  local body = encode(ok and result or { error = endpoint.cause(result) })
  return ok and 200 or 400, body, { ["Content-Type"] = "application/json" }
end

--- Runs a command. If only an observer raised, the change stands, so the answer is a success with a `warning`.
---@param state relics.inspector.State
---@param command function
---@param body string
---@return boolean ok
---@return any result
local function run(state, command, body)
  local result = {}
  local ok, problem = pcall(function() command(state, decode(state, body), result) end)
  state:applyPause()
  local firstLine = not ok and tostring(problem):match "[^\n]*"
  result.warning = firstLine and firstLine:find "%(in observer '.*'%)$" and firstLine or nil
  if ok or result.warning then return true, result end
  return false, problem
end

--- Checks a request's host, origin and token, and then routes it.
---@param state relics.inspector.State
---@param request relics.net.Request
---@return integer|function, any, table<string, string>?
function requests.answer(state, request)
  if not isOwnHost(state, request.host) then return 403, "The Host header does not name this machine.\n" end
  if request.origin ~= "" and request.origin:lower() ~= "http://" .. request.host:lower() then
    return 403, "Pages from elsewhere cannot use the inspector.\n"
  end
  if not isToken(state.token, request.authorization:match "^Bearer (.*)" or (request.arguments.token or {})[1]) then
    return 403, "Open the URL that the game printed, with its token. A game that restarts prints a new one.\n"
  end
  if request.path == "/" then return page() end
  local name = request.path:match "^/api/(%l+)$"
  local report, command = reports.routes[name], commands[name]
  if not (report or command) then return 404, "There is no such page.\n" end
  if request.method ~= "POST" then return 405, "Use POST.\n", { Allow = "POST" } end
  if command then return answer(run(state, command, request.body)) end
  return function()
    return answer(pcall(function() return report(state, decode(state, request.body)) end))
  end
end

return requests
