---@meta relics.platform
-- Annotations for the C module in bindings/runtime/platform.c. This file is never loaded.

--- The operating system, for the library's own modules. A function on files that fails returns nil, the reason, and
--- whether the file was missing.
---@class relics.Platform
---@field separators string The characters that separate the parts of a path. Only Windows has two.
--- Reads a regular file: all of it, the first `count` bytes, or the last `-count`.
---@field read fun(path: string, count?: integer): string?, string?, boolean?
--- Reads anything that can be read, even a pipe, until it ends or has given more than `limit` bytes.
---@field readStream fun(path: string, limit: integer): string?, string?, boolean?
--- Creates or replaces a file atomically. Without bytes it only checks that it could.
---@field write fun(path: string, bytes?: string): true?, string?, boolean?
---@field remove fun(path: string): true?, string?, boolean? Deletes a file.
---@field isRegular fun(path: string): boolean?, string?, boolean? Whether what is there is a regular file.
---@field hasHardLinks fun(path: string): boolean Whether it is a file that has other names too.
---@field followLinks fun(path: string): string?, string?, boolean? The path that a chain of symbolic links ends at.
---@field makeFolder fun(path: string): true?, string?, boolean? Makes a folder, unless it exists.
--- The names in a folder, with "." and "..", in no fixed order.
---@field list fun(path: string): string[]?, string?, boolean?
---@field date fun(): string The time in UTC as ISO 8601 text, to the microsecond.
---@field seconds fun(): number The seconds on a clock that never goes back.
---@field token fun(): string 128 random bits that are fit for a secret, in hexadecimal.
local platform = {}

return platform
