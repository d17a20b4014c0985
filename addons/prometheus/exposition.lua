--- Writes metrics in Prometheus' text exposition format, version 0.0.4, and keeps histograms for it.
local json = require "relics.json"

---@class relics.prometheus.Exposition
local exposition = {}

local ESCAPES = { ["\\"] = "\\\\", ['"'] = '\\"', ["\n"] = "\\n" }
local BARE = { bare = true }

--- Returns `name="value"`, escaped. A label must be UTF-8; if it is not, its high bytes are spelled in hexadecimal, so
--- that distinct values stay distinct.
---@param name string
---@param value string
---@return string
function exposition.label(name, value)
  if not utf8.len(value) then
    value = value:gsub("[\128-\255]", function(byte) return ("\\x%02X"):format(byte:byte()) end)
  end
  return ('%s="%s"'):format(name, value:gsub('[\\"\n]', ESCAPES))
end

---@class relics.prometheus.Histogram
---@field bounds number[] The upper bounds of the buckets, ascending.
---@field counts integer[] The observations in each bucket, not cumulative. An extra bucket has those above all bounds.
---@field sum number The sum of all observations.

--- Makes an empty histogram.
---@param bounds number[]
---@return relics.prometheus.Histogram
function exposition.histogram(bounds)
  local counts = {}
  for i = 1, #bounds + 1 do
    counts[i] = 0
  end
  return { bounds = bounds, counts = counts, sum = 0.0 }
end

--- Records `count` observations that add up to `total`, each at their mean.
---@param histogram relics.prometheus.Histogram
---@param total number
---@param count integer
function exposition.observe(histogram, total, count)
  local bounds, mean, bucket = histogram.bounds, total / count, 1
  while bounds[bucket] and mean > bounds[bucket] do
    bucket = bucket + 1
  end
  histogram.counts[bucket], histogram.sum = histogram.counts[bucket] + count, histogram.sum + total
end

--- The text of one scrape, while it is being written.
---@class relics.prometheus.Page
---@field lines string[] The lines so far, each with its newline.
---@field common string The label that every sample has.
---@field wanted? table<string, true> The only sample names to write.
local Page = {}
Page.__index = Page

--- Makes an empty page.
---@param common string
---@param wanted? table<string, true>
---@return relics.prometheus.Page
function exposition.page(common, wanted) return setmetatable({ lines = {}, common = common, wanted = wanted }, Page) end

--- Writes one sample, if it is wanted. The JSON encoder formats the number, because it gives the shortest text that
--- reads back the same, with a decimal point in any locale.
---@param name string
---@param labels string Further labels, each followed by a comma.
---@param value number
function Page:sample(name, labels, value)
  if self.wanted and not self.wanted[name] then return end
  table.insert(self.lines, ("%s{%s%s} %s\n"):format(name, labels, self.common, json.encode(value, BARE)))
end

--- Writes a histogram's samples: its cumulative buckets, its count and its sum.
---@param name string
---@param labels string
---@param histogram relics.prometheus.Histogram
function Page:buckets(name, labels, histogram)
  local total = 0
  for i, count in ipairs(histogram.counts) do
    local bound = histogram.bounds[i]
    total = total + count
    self:sample(name .. "_bucket", ('le="%s",%s'):format(bound and json.encode(bound) or "+Inf", labels), total)
  end
  self:sample(name .. "_count", labels, total)
  self:sample(name .. "_sum", labels, histogram.sum)
end

--- Writes a metric with its help and type. With a `label`, `value` is a table from each value of the label to a sample.
---@param name string
---@param kind "gauge"|"counter"|"histogram"
---@param help string
---@param value any
---@param label? string
function Page:metric(name, kind, help, value, label)
  local write, start = kind == "histogram" and self.buckets or self.sample, #self.lines + 1
  self.lines[start] = ("# HELP %s %s\n# TYPE %s %s\n"):format(name, help, name, kind)
  if label then
    for _, key in ipairs(json.keys(value)) do
      write(self, name, exposition.label(label, key) .. ",", value[key])
    end
  else
    write(self, name, "", value)
  end
  if self.wanted and #self.lines == start then self.lines[start] = nil end
end

return exposition
