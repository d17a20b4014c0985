/* The C half of saving, which lua/relics/saves.lua drives. Its functions make up the private module
 * relics.saves.native, and lua/relics/saves/native.lua says what each takes and gives. */
#ifndef RLUA_SAVES_SAVES_H
#define RLUA_SAVES_SAVES_H

#include "bindings/value/value.h"
#include "src/snapshot/snapshot.h"

/* How a value starts in the script section. */
typedef enum rlua_saved_tag {
    RLUA_SAVED_FALSE,
    RLUA_SAVED_TRUE,
    RLUA_SAVED_INTEGER,
    RLUA_SAVED_FLOAT,
    RLUA_SAVED_STRING,
    RLUA_SAVED_NULL,
    RLUA_SAVED_ENTITY,
    RLUA_SAVED_DEAD,
    RLUA_SAVED_TABLE,
    RLUA_UNSAVABLE
} rlua_saved_tag;

enum { RLUA_SAVED_ROOTS = 3 }; /* the first tables: resources, `once` keys, and `any` values */

int rlua_open_saves(lua_State *L);
int rlua_open_save_files(lua_State *L);
int rlua_open_sqlite(lua_State *L);

int rlua_saves_capture(lua_State *L);
int rlua_saves_owner(lua_State *L);
int rlua_saves_seal(lua_State *L);
int rlua_saves_pack(lua_State *L);
int rlua_saves_sorted_keys(lua_State *L);
int rlua_saves_unpack(lua_State *L);
int rlua_saves_handle(lua_State *L);
int rlua_saves_next_ids(lua_State *L);
int rlua_saves_survey(lua_State *L);
int rlua_saves_install(lua_State *L);
int rlua_saves_read_column(lua_State *L);
int rlua_saves_pack_column(lua_State *L);
int rlua_saves_find_stray(lua_State *L);

/* The world that is the first argument, with nothing running or staged. */
rlua_world *rlua_check_idle_world(lua_State *L, const char *what);

/* Returns nil, the status's code and the registry's error, for Lua to add the file's name to. */
int rlua_push_failure(lua_State *L, const rlua_state *state, relics_status status);

/* Pushes a field's "encode" or "decode" function and returns true, or pushes nothing. It never
 * runs a finalizer. */
bool rlua_push_codec(lua_State *L, const relics_type *type, uint32_t field, const char *which);

/* Pushes the handle that will be an entity's once it is restored. */
void rlua_push_future_handle(lua_State *L, rlua_world *world, relics_entity id);

/* Pushes a handle that stays dead. With `reuse` it may be one that scripts already hold. */
void rlua_push_dead_handle(lua_State *L, rlua_world *world, relics_entity id, const char *prefab,
                           bool reuse);

/* The two steps of moving handles over to a load's store. The first can raise but runs no
 * finalizer; the second comes just before the commit, and cannot fail. */
void rlua_handles_prepare(lua_State *L, rlua_world *world, const rl_load *load);
void rlua_handles_apply(lua_State *L, rlua_world *world, rl_load *load);

/* What the core's public snapshot calls do for a world that has scripts. */
relics_status rlua_host_snapshot(void *world, relics_snapshot *out, uint64_t *hash);

relics_status rlua_host_restore(void *world, const void *bytes, size_t size,
                                const relics_restore_desc *desc);

#endif
