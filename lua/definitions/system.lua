---@meta _

---@class relics.SystemSpec
---@field query? relics.Query
---@field each? fun(entity: relics.Entity, ...: any) Takes the entity, a view for each term of the query, and `dt`.
---@field run? fun(world: relics.World, dt: number, query: relics.Query) Called once a run, after `each`.
---@field phase? "preUpdate"|"fixedUpdate"|"update"|"postUpdate"|"render"|string `"update"` by default.
---@field after? string[]|string The systems that run before it; `"*"` is all others.
---@field before? string[]|string The systems that run after it; `"*"` is all others.
---@field every? integer It runs on every n-th tick.
---@field interval? number It runs once in so many seconds.
---@field when? fun(world: relics.World): any It runs while this holds.
---@field group? string For `world:pause`; `"default"` by default.
---@field enabled? boolean
---@field compile? "auto"|"never"|"require"

---@class relics.SystemStats
---@field mode "compiled"|"interpreted" How the last run went.
---@field rows integer The entities of the last run.
---@field exits integer How many of those a kernel handed to the interpreter.
---@field seconds number The time of the last run.
---@field runs integer
---@field totalSeconds number The time of all runs.
---@field reason? string The first thing that did not compile.
---@field line? integer Where that is.

---@class relics.System
local System = {}

---@return string
function System:name() end

---@return string
function System:phase() end

---@return string
function System:group() end

function System:enable() end

function System:disable() end

---@return boolean
function System:enabled() end

function System:remove() end

---@return relics.SystemStats
function System:stats() end

---@class relics.Handlers
---@field onAdd? fun(entity: relics.Entity, added: any) A component or edge was added, or a query began to match.
---@field onRemove? fun(entity: relics.Entity, removed: any, despawning: boolean) The reverse of `onAdd`.
---@field onChange? fun(entity: relics.Entity, field: string, old: any, new: any) For a monitored component.
---@field onSpawn? fun(entity: relics.Entity) For a prefab or the world.
---@field onDespawn? fun(entity: relics.Entity) For a prefab or the world.
---@field onRestore? fun() For the world, after a load.

---@class relics.Observer
local Observer = {}

function Observer:remove() end
