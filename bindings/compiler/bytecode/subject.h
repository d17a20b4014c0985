/* The function that a kernel runs: a Lua closure, or the body of a `for` loop in a running call.
 *
 * A loop's body is an ordinary rlua_code; see loop_body.c. Its upvalues are those of the function
 * that it is in, followed by one for each of that call's locals below the loop. The functions here
 * hide the difference. They count upvalues from 0, and never allocate or raise. */
#ifndef RLUA_COMPILER_BYTECODE_SUBJECT_H
#define RLUA_COMPILER_BYTECODE_SUBJECT_H

#include "bindings/compiler/bytecode/bytecode.h"

typedef struct rlua_subject {
    lua_State *L;           /* The running thread. */
    int function;           /* The stack index of the closure, or of the one that has the loop. */
    const rlua_code *code;  /* Its instructions; NULL if they have not been decoded. */
    const lua_Debug *frame; /* For a loop's body, the call that is running the loop; else NULL. */
} rlua_subject;

/* The number that lua_getlocal() knows an upvalue by, or zero if it is one of the closure's. */
static inline int rlua_subject_local(const rlua_subject *subject, int n) {
    return subject->frame && n >= subject->code->first_local ? n - subject->code->first_local + 1
                                                             : 0;
}

/* Pushes an upvalue. The stack must have room for it. */
static inline void rlua_subject_push(const rlua_subject *subject, int n) {
    int local = rlua_subject_local(subject, n);
    if (local) {
        lua_getlocal(subject->L, subject->frame, local);
    } else {
        lua_getupvalue(subject->L, subject->function, n + 1);
    }
}

/* Pops a value into an upvalue. */
static inline void rlua_subject_set(const rlua_subject *subject, int n) {
    int local = rlua_subject_local(subject, n);
    if (local) {
        lua_setlocal(subject->L, subject->frame, local);
    } else {
        lua_setupvalue(subject->L, subject->function, n + 1);
    }
}

/* Identifies an upvalue's variable, for comparing with results of lua_upvalueid(). A local equals
 * none of those: a body exits where it uses a local whose sharing with a closure could matter. */
static inline const void *rlua_subject_id(const rlua_subject *subject, int n) {
    return rlua_subject_local(subject, n) ? (const void *)&subject->code->upvalue_names[n]
                                          : lua_upvalueid(subject->L, subject->function, n + 1);
}

#endif
