/* The private module relics.saves.sqlite, which converts between the bytes of a SQLite database and
 * Lua lists. Databases are only opened in memory, so they reach the disk as every other save does.
 * A database that is read is not trusted, and is checked before any row is taken from it. */
#include "bindings/json/json.h"
#include "bindings/saves/saves.h"

#include <sqlite3.h>

/* An open database and all that belongs to it. A guard owns it. */
typedef struct database {
    sqlite3 *handle;
    sqlite3_stmt *tables; /* Lists the names of the SQL tables. */
    sqlite3_stmt *rows;   /* Whatever other statement is running. */
    char *text;           /* SQL or a serialised database, from sqlite3_malloc(). */
    const char *problem;  /* The reason for a failure, or NULL to use SQLite's message. */
} database;

static void close_database(void *block) {
    database *db = block;
    sqlite3_finalize(db->tables);
    sqlite3_finalize(db->rows);
    sqlite3_free(db->text);
    sqlite3_close(db->handle);
}

static bool open_database(database *db) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    return sqlite3_open_v2(":memory:", &db->handle, flags, NULL) == SQLITE_OK;
}

static bool prepare(database *db, sqlite3_stmt **statement, const char *sql) {
    sqlite3_finalize(*statement);
    *statement = NULL;
    return sql && sqlite3_prepare_v2(db->handle, sql, -1, statement, NULL) == SQLITE_OK;
}

/* Closes the database. The Lua function then returns the value on top of the stack, or nil and the
 * reason for a failure. */
static int finish(lua_State *L, database *db, bool ok) {
    if (!ok) {
        lua_pushnil(L);
        lua_pushstring(L, db->problem ? db->problem : sqlite3_errmsg(db->handle));
    }
    rlua_guard_end(db);
    return ok ? 1 : 2;
}

static void push_cell(lua_State *L, sqlite3_stmt *rows, int column) {
    switch (sqlite3_column_type(rows, column)) {
    case SQLITE_INTEGER:
        lua_pushinteger(L, sqlite3_column_int64(rows, column));
        break;
    case SQLITE_FLOAT:
        lua_pushnumber(L, sqlite3_column_double(rows, column));
        break;
    case SQLITE_NULL:
        lua_pushboolean(L, false);
        break;
    default: {
        const char *text = (const char *)sqlite3_column_text(rows, column);
        lua_pushlstring(L, text, text ? (size_t)sqlite3_column_bytes(rows, column) : 0);
    }
    }
}

/* Pushes the SQL table that `db->tables` is at, in the form that read() returns. */
static bool push_table(lua_State *L, database *db) {
    sqlite3_free(db->text);
    db->text =
        sqlite3_mprintf("SELECT * FROM \"%w\" NOT INDEXED", sqlite3_column_text(db->tables, 0));
    if (!prepare(db, &db->rows, db->text)) {
        return false;
    }
    int columns = sqlite3_column_count(db->rows), result;
    lua_createtable(L, 0, 3);
    push_cell(L, db->tables, 0);
    lua_setfield(L, -2, "name");
    lua_createtable(L, columns, 0);
    for (int i = 0; i < columns; i++) {
        lua_pushstring(L, sqlite3_column_name(db->rows, i));
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "columns");
    lua_newtable(L);
    for (lua_Integer cells = 0; (result = sqlite3_step(db->rows)) == SQLITE_ROW;) {
        for (int i = 0; i < columns; i++) {
            push_cell(L, db->rows, i);
            lua_rawseti(L, -2, ++cells);
        }
    }
    lua_setfield(L, -2, "cells");
    return result == SQLITE_DONE;
}

/* Besides damage, the check finds pages that are used twice, which could make a small file read as
 * a huge one. */
static bool passes_quick_check(database *db) {
    if (!prepare(db, &db->rows, "PRAGMA quick_check(1)") || sqlite3_step(db->rows) != SQLITE_ROW) {
        return false;
    }
    const char *result_text = (const char *)sqlite3_column_text(db->rows, 0);
    db->problem = result_text && strcmp(result_text, "ok") == 0 ? NULL : result_text;
    return result_text && !db->problem;
}

static bool deserialize(database *db, const char *bytes, size_t size) {
    enum { WAL_FLAGS = 18, HEADER = 100 };
    unsigned char *copy = size >= HEADER ? sqlite3_malloc64(size) : NULL;
    if (!copy) {
        db->problem = size >= HEADER ? "out of memory" : "it ends inside its header";
        return false;
    }
    memcpy(copy, bytes, size);
    copy[WAL_FLAGS] = copy[WAL_FLAGS + 1] = 1; /* A database in memory cannot be in WAL mode. */
    return sqlite3_deserialize(db->handle, "main", copy, (sqlite3_int64)size, (sqlite3_int64)size,
                               SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_READONLY) ==
               SQLITE_OK &&
           sqlite3_db_config(db->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) == SQLITE_OK &&
           sqlite3_drop_modules(db->handle, NULL) == SQLITE_OK &&
           sqlite3_exec(db->handle,
                        "PRAGMA trusted_schema = 0; PRAGMA cell_size_check = 1; "
                        "PRAGMA ignore_check_constraints = 1",
                        NULL, NULL, NULL) == SQLITE_OK;
}

/* Reading a computed column would evaluate an expression from the file. */
static bool has_no_computed_columns(database *db) {
    if (!prepare(db, &db->rows,
                 "SELECT 1 FROM sqlite_master AS m, pragma_table_xinfo(m.name) AS c "
                 "WHERE m.type = 'table' AND m.rootpage > 0 AND c.hidden")) {
        return false;
    }
    int result = sqlite3_step(db->rows);
    db->problem = result == SQLITE_ROW ? "a table has a computed column" : NULL;
    return result == SQLITE_DONE;
}

/* read(bytes) -> list of { name, columns, cells } | nil, reason. Cells come row by row, with false
 * for NULL. */
static int sqlite_read(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    database *db = rlua_guard(L, rlua_state_of(L), sizeof *db, close_database);
    bool ok = open_database(db) && deserialize(db, bytes, size) && has_no_computed_columns(db) &&
              passes_quick_check(db) &&
              prepare(db, &db->tables,
                      "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0");
    int result = SQLITE_DONE;
    lua_newtable(L);
    for (lua_Integer count = 1; ok && (result = sqlite3_step(db->tables)) == SQLITE_ROW;) {
        ok = push_table(L, db);
        lua_rawseti(L, 3, count++);
    }
    return finish(L, db, ok && result == SQLITE_DONE);
}

/* Whether a string is UTF-8 with no zero byte, so that other tools can read it as TEXT. */
static bool is_text(const char *at, size_t size) {
    const char *end = at + size;
    for (int length = 1; at < end && length; at += length) {
        length = *at & 0x80 ? rlua_utf8_length(at, end) : *at != '\0';
    }
    return at == end;
}

static int bind_cell(lua_State *L, sqlite3_stmt *rows, int column) {
    if (lua_isinteger(L, -1)) {
        return sqlite3_bind_int64(rows, column, lua_tointeger(L, -1));
    }
    if (lua_type(L, -1) == LUA_TNUMBER) {
        return sqlite3_bind_double(rows, column, lua_tonumber(L, -1));
    }
    if (lua_type(L, -1) == LUA_TSTRING) {
        size_t size;
        const char *bytes = lua_tolstring(L, -1, &size);
        return is_text(bytes, size)
                   ? sqlite3_bind_text64(rows, column, bytes, size, SQLITE_STATIC, SQLITE_UTF8)
                   : sqlite3_bind_blob64(rows, column, bytes, size, SQLITE_STATIC);
    }
    return sqlite3_bind_null(rows, column);
}

/* Runs a statement once for each row of the list of cells on top of the stack, or just once if it
 * has no parameters. */
static bool run_statement(lua_State *L, database *db, const char *sql) {
    if (!prepare(db, &db->rows, sql)) {
        return false;
    }
    int columns = sqlite3_bind_parameter_count(db->rows);
    lua_Integer rows = columns ? (lua_Integer)lua_rawlen(L, -1) / columns : 1;
    bool ok = true;
    for (lua_Integer row = 0; row < rows && ok; row++) {
        for (int i = 1; i <= columns && ok; i++) {
            lua_rawgeti(L, -1, row * columns + i);
            ok = bind_cell(L, db->rows, i) == SQLITE_OK;
            lua_pop(L, 1);
        }
        ok = ok && sqlite3_step(db->rows) == SQLITE_DONE && sqlite3_reset(db->rows) == SQLITE_OK;
    }
    return ok;
}

/* write(statements) -> bytes | nil, reason. The list has pairs: SQL text, and its cells. */
static int sqlite_write(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    database *db = rlua_guard(L, rlua_state_of(L), sizeof *db, close_database);
    bool ok = open_database(db);
    for (lua_Integer i = 1; ok && lua_rawgeti(L, 1, i) == LUA_TSTRING; i += 2) {
        lua_rawgeti(L, 1, i + 1);
        luaL_checktype(L, -1, LUA_TTABLE);
        ok = run_statement(L, db, lua_tostring(L, -2));
        lua_pop(L, 2);
    }
    sqlite3_int64 size = 0;
    if (ok) {
        db->text = (char *)sqlite3_serialize(db->handle, "main", &size, 0);
        db->problem = "there is no memory for it, or it is over 2 GB";
        ok = db->text != NULL;
    }
    lua_pushlstring(L, db->text, ok ? (size_t)size : 0);
    return finish(L, db, ok);
}

int rlua_open_sqlite(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"read", sqlite_read}, {"write", sqlite_write}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
