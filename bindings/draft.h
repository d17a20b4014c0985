/* Reading a script's declaration into a draft of its type. */
#ifndef RLUA_DRAFT_H
#define RLUA_DRAFT_H

#include "value.h"

/* Where the parts of a declaration are on the stack. Those after the options are pushed. */
enum {
    RLUA_DRAFT_NAME = 1,
    RLUA_DRAFT_FIELDS,
    RLUA_DRAFT_OPTIONS,
    RLUA_DRAFT_GUARD,
    RLUA_DRAFT_SPECS, /* field name to field spec */
    RLUA_DRAFT_INFO   /* for RLUA_SHAPE_INFO */
};

/* The block of a guard, which frees `type` unless that is set to NULL. */
typedef struct rlua_draft {
    relics_registry *registry;
    relics_type *type;
    uint32_t arg_count;
    uint16_t args[RELICS_MAX_FIELDS];
    bool validates;
} rlua_draft;

/* The stack must hold just the name, the fields and the options. */
rlua_draft *rlua_read_draft(lua_State *L, rlua_state *state, relics_role role);

/* Pushes the draft's shape, as that of `type`. */
void rlua_push_draft_shape(lua_State *L, rlua_type *type, const rlua_draft *draft);

/* Whether the draft declares just what the type is, leaving aside its functions and old names. */
bool rlua_draft_matches(lua_State *L, const rlua_type *type, const rlua_draft *draft);

/* Gives a type the draft's declaration, and takes the draft's type over. If it has `changed`, the
 * worlds migrate. A reload that fails takes it back. */
void rlua_redeclare(lua_State *L, rlua_type *type, rlua_draft *draft, bool changed);

#endif
