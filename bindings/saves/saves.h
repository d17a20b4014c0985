/* The C half of saving and loading, which lua/relics/saves.lua drives. The core reads and writes
 * the binary image (src/snapshot). This folder adds what only Lua knows: the image's script
 * section, which holds Lua values, and the entity handles that must keep working across a load.
 *
 * The rlua_saves_* functions belong to the private module relics.saves.native, and
 * lua/relics/saves/native.lua gives their arguments and results in full. */
#ifndef RLUA_SAVES_SAVES_H
#define RLUA_SAVES_SAVES_H

#include "bindings/value/value.h"
#include "src/snapshot/snapshot.h"

/* The first byte of each key and value in the script section. See docs/formats.md. */
typedef enum rlua_saved_tag {
    RLUA_SAVED_FALSE,
    RLUA_SAVED_TRUE,
    RLUA_SAVED_INTEGER,
    RLUA_SAVED_FLOAT,
    RLUA_SAVED_STRING,
    RLUA_SAVED_NULL, /* relics.null */
    RLUA_SAVED_ENTITY,
    RLUA_SAVED_DEAD, /* The handle of a dead entity. */
    RLUA_SAVED_TABLE,
    RLUA_SAVED_INSTANCE, /* The first mention of a table that has a class. New in version 2. */
    RLUA_UNSAVABLE       /* Any other value. It never appears in a save. */
} rlua_saved_tag;

/* The script section starts with three Lua tables: resources, `once` keys and `any` values. */
enum { RLUA_SAVED_ROOTS = 3 };

/* module.c */

/* Pushes the module relics.saves.native. */
int rlua_open_saves(lua_State *L);

/* Returns the world at stack index 1, after flushing it. Raises if that is not an open world, or if
 * it is busy. `what` names the refused action in the message. */
rlua_world *rlua_check_idle_world(lua_State *L, const char *what);

/* Pushes nil, the status's code and the registry's error message, and returns 3. The Lua caller
 * adds the file's name and raises. */
int rlua_push_failure(lua_State *L, const rlua_state *state, relics_status status);

/* Pushes a field's "encode" or "decode" function, as `which` says, and returns true. If the field
 * has none, pushes nothing and returns false. It never runs a finalizer. */
bool rlua_push_codec(lua_State *L, const relics_type *type, uint32_t field, const char *which);

/* capture.c */

/* capture(world, what, [transient, query]) -> values, encoders, image
 * Writes all of a snapshot but its script section. `image` is a guard that owns the bytes. */
int rlua_saves_capture(lua_State *L);

/* Pushes a value that rlua_saves_capture() takes as its query, for a query that a host has made. */
void rlua_push_host_query(lua_State *L, const rlua_state *state, relics_query *query);

/* owner(image, number) -> "Type.field", entity id
 * Finds where the `any` value of that number is stored, for an error message. */
int rlua_saves_owner(lua_State *L);

/* seal(image, script, [extended]) -> bytes, or only their checksum if it was captured for a "hash"
 * Adds the script section and the checksum to a captured image, and frees the image. */
int rlua_saves_seal(lua_State *L);

/* pack.c */

/* pack(world, once, values, lasting, partial) -> script section, whether it needs version 2; or
 * nothing if a value cannot be saved
 * With `lasting`, the world keeps its dead handles from now on, so that a load can revive them. */
int rlua_saves_pack(lua_State *L);

/* sortedKeys(world, table) -> list
 * Lists a Lua table's keys in the order that saves use, which is the same in every process. */
int rlua_saves_sorted_keys(lua_State *L);

/* unpack.c */

/* unpack(world, bytes, mode) -> resources, once, values, partial | nil, code, message
 * Verifies a snapshot, and reads its script section into new Lua tables. */
int rlua_saves_unpack(lua_State *L);

/* decompress(bytes) -> bytes | nil, code, message
 * Writes out the runs of a snapshot's slots, which the other functions cannot read. */
int rlua_saves_decompress(lua_State *L);

/* install.c */

/* install(world, bytes, values, ownedPrefabs, replacements, mode, report) -> a true value, or nil,
 * code, message
 * Loads an image into a world, or fails and changes nothing. It calls no observer. */
int rlua_saves_install(lua_State *L);

/* dryRun(...) -> decoders | nil, code, message
 * As rlua_saves_install(), but only checks that the image would load. Returns the "decode" function
 * of each `any` value that has one, by the value's number. */
int rlua_saves_dry_run(lua_State *L);

/* handles.c */

/* handle(world, id, [prefab, reuse]) -> entity
 * Calls rlua_push_dead_handle() if `prefab` is given, and otherwise rlua_push_future_handle(). */
int rlua_saves_handle(lua_State *L);

/* nextIds(world) -> list
 * Lists, for each slot, an id that the world has never given out, or zero if there is none left. */
int rlua_saves_next_ids(lua_State *L);

/* Pushes the handle that an entity will have once the load under way is applied. That is the
 * handle that scripts already hold for the id, if any, or else a new one that is dead till then. */
void rlua_push_future_handle(lua_State *L, rlua_world *world, relics_entity id);

/* Pushes a handle that stays dead after the load. `prefab` is NULL or empty for none. With `reuse`
 * it is the handle that scripts already hold, if one has that id and prefab. */
void rlua_push_dead_handle(lua_State *L, rlua_world *world, relics_entity id, const char *prefab,
                           bool reuse);

/* Allocates all that rlua_handles_apply() will need. It can raise, but runs no finalizer. */
void rlua_handles_prepare(lua_State *L, rlua_world *world, const rl_load *load);

/* Takes back what rlua_handles_prepare() did, after a failure. It cannot fail. */
void rlua_handles_cancel(lua_State *L, const rlua_world *world);

/* Moves the world's handles over to the load's store: kills those of the entities that it lacks,
 * and revives those of the entities that it brings back. Call it just before rl_load_apply(). It
 * cannot fail. */
void rlua_handles_apply(lua_State *L, rlua_world *world, rl_load *load);

/* In a merge, the Lua table at `ids` maps each saved id to a handle that is dead until the merge is
 * applied. This pushes one of those handles, and makes it if it is not there yet. */
void rlua_push_merged_handle(lua_State *L, rlua_world *world, int ids, relics_entity saved);

/* As rlua_handles_prepare(), for a merge. Each of its entities must have its handle in `ids`. */
void rlua_merged_handles_prepare(lua_State *L, const rlua_world *world, int ids,
                                 const rl_load *load);

/* Gives those handles to their entities. Call it just after rl_load_apply(). It cannot fail. */
void rlua_merged_handles_apply(lua_State *L, rlua_world *world, int ids, const rl_load *load);

/* columns.c */

/* readColumn(bytes, position, kind, count) -> list, next position, whether all floats are finite
 * Reads one column of an image into a Lua list. */
int rlua_saves_read_column(lua_State *L);

/* packColumn(list, kind, count) -> bytes, or nothing if some value does not fit the kind as it is
 * Packs a Lua list as one column of an image. */
int rlua_saves_pack_column(lua_State *L);

/* findInvalid(objects, keys) -> index, or nothing
 * Finds the first item that is not a Lua table, or that has a key outside the set `keys`. */
int rlua_saves_find_invalid(lua_State *L);

/* c_api.c: the hooks through which the core's public snapshot calls reach a world that has scripts.
 * `world` is its rlua_world. */

/* Stores the world's snapshot in `*out`, allocated from the registry's heap. If `out` is NULL,
 * stores the world's hash in `*hash` instead. */
relics_status rlua_host_snapshot(void *world, const relics_snapshot_desc *desc,
                                 relics_snapshot *out, uint64_t *hash);

/* Restores a snapshot, as world:restore() does. `desc` must not be NULL. */
relics_status rlua_host_restore(void *world, const void *bytes, size_t size,
                                const relics_restore_desc *desc);

/* sqlite.c */

/* Pushes the module relics.saves.sqlite. Only a build with SQLite defines this function. */
int rlua_open_sqlite(lua_State *L);

#endif
