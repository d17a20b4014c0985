---@meta _

---@class relics.SystemSpec
---@field query? relics.Query The entities that `each` is called for.
---@field each? fun(entity: relics.Entity, ...: any) Takes the entity, a view for each term of the query, and `dt`.
---@field run? fun(world: relics.World, dt: number, query: relics.Query) Called once a run, after `each`.
---@field phase? "preUpdate"|"fixedUpdate"|"update"|"postUpdate"|"render"|string `"update"` by default.
---@field after? string[]|string The systems that run before it; `"*"` is all others.
---@field before? string[]|string The systems that run after it; `"*"` is all others.
---@field every? integer It runs on every n-th tick.
---@field interval? number It runs once in so many seconds.
---@field when? fun(world: relics.World): any It runs while this holds.
---@field group? string For `world:pause`; `"default"` by default.
---@field enabled? boolean True by default.
--- Whether `each` and the loops in `run` are compiled: where that gains (the default), never, or without vector
--- kernels. With "require", an `each` that cannot be compiled raises `not_compiled`.
---@field compile? "auto"|"never"|"scalar"|"require"

---@alias relics.Tier "vector"|"scalar"|"interpreted"

--- How the rows of a system or an observer have run. For an observer, "the last run" is all of its runs.
---@class relics.SystemStats
---@field mode "compiled"|"interpreted" How the last run went.
---@field tier relics.Tier The tier that ran most of the last run's rows.
---@field totalTier relics.Tier The same for all runs.
---@field rows integer How many entities the last run visited, in `each` and in the loops of `run`.
---@field exits integer How many of those a kernel handed to the interpreter.
---@field runs integer How many times it has run.
---@field reason? string The first thing that did not compile.
---@field line? integer The line of the code that `reason` is about.
---@field sites relics.ExitSite[] Where the last run's rows left for the interpreter, most rows first.
---@field totalSites relics.ExitSite[] The same for all runs.
---@field totalRows integer The sum of `rows` over all runs.
---@field totalExits integer The sum of `exits` over all runs.
---@field compiledRuns integer How many runs had the mode "compiled".
---@field seconds number How long the last run took. An observer has neither time.
---@field totalSeconds number How long all runs took.

--- A place where a system's rows left for the interpreter.
---@class relics.ExitSite
---@field file string The path of the script, or the name of its chunk.
---@field line integer The line in that file.
---@field reason string What the function does there.
---@field rows integer How many rows left there.

--- A name of a system or a group that matches nothing, from `world:unmatchedNames`.
---@class relics.UnmatchedName
---@field kind "after"|"before"|"pause"|"only"|"except" How the name was given.
---@field name string The name.
---@field system? string The system that has the `after` or `before` rule.
---@field message string The same as a sentence.

--- A registered system, from `world:system`.
---@class relics.System
local System = {}

--- The name that it was registered with.
---@return string
function System:name() end

--- The phase that it runs in.
---@return string
function System:phase() end

--- Its group, for `world:pause`.
---@return string
function System:group() end

--- Lets it run again after `disable`.
function System:enable() end

--- Stops it from running, and keeps it registered.
function System:disable() end

--- Whether it is enabled.
---@return boolean
function System:enabled() end

--- Unregisters it.
function System:remove() end

--- Its counts and times, and whether it compiled.
---@return relics.SystemStats
function System:stats() end

---@class relics.Handlers
---@field onAdd? fun(entity: relics.Entity, added: any) A component or edge was added, or a query began to match.
---@field onRemove? fun(entity: relics.Entity, removed: any, despawning: boolean) The reverse of `onAdd`.
---@field onChange? fun(entity: relics.Entity, field: string, old: any, new: any) For a monitored component.
---@field onSpawn? fun(entity: relics.Entity) For a prefab or the world.
---@field onDespawn? fun(entity: relics.Entity) For a prefab or the world.
---@field onRestore? fun() For the world, after a load.

--- A registered observer, from `world:observe`.
---@class relics.Observer
local Observer = {}

--- Unregisters it.
function Observer:remove() end

--- How the loops in its handlers have run, over all of its calls.
---@return relics.SystemStats
function Observer:stats() end
