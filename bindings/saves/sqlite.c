/* The private module relics.saves.sqlite, which converts between SQLite databases and Lua lists. A
 * database is either bytes in memory, or a file that is used under SQLite's own locks and recovery.
 * One that is read is not trusted, and is checked before any row is taken from it.
 *
 * A function that fails returns nil, the reason, and "locked" or "damaged" if that is the cause. */
#include "bindings/json/json.h"
#include "bindings/saves/saves.h"

#include <sqlite3.h>

enum { HEADER_SIZE = 100, LOCK_POLL_MS = 5 };

/* An open database and all that belongs to it. A guard owns it. */
typedef struct database {
    sqlite3 *handle;
    sqlite3_stmt *tables; /* Lists the names of the SQL tables. */
    sqlite3_stmt *rows;   /* Whatever other statement is running. */
    char *text;           /* SQL or a serialised database, from sqlite3_malloc(). */
    const char *problem;  /* The reason for a failure, or NULL to use SQLite's message. */
    lua_Integer wait_ms;  /* How much longer it may wait for locks. */
    bool metadata_only;   /* Only the first rows of the table `metadata` are read. */
} database;

static void close_database(void *block) {
    database *db = block;
    sqlite3_finalize(db->tables);
    sqlite3_finalize(db->rows);
    sqlite3_free(db->text);
    sqlite3_close(db->handle);
}

static database *push_database(lua_State *L) {
    return rlua_guard(L, rlua_state_of(L), sizeof(database), close_database);
}

static bool execute(database *db, const char *sql) {
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static bool open_memory(database *db) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    return sqlite3_open_v2(":memory:", &db->handle, flags, NULL) == SQLITE_OK;
}

/* Unlike sqlite3_busy_timeout(), this limits all of a connection's waits together. */
static int wait_for_lock(void *context, int attempts) {
    database *db = context;
    (void)attempts;
    if (db->wait_ms <= 0) {
        return false;
    }
    db->wait_ms -= sqlite3_sleep(LOCK_POLL_MS);
    return true;
}

/* Opens a file that exists, for reading alone if it cannot be written. It takes no lock yet. */
static bool open_file(database *db, const char *path, lua_Integer wait_ms) {
    db->wait_ms = wait_ms;
    /* With a folder in front, no name is taken for a URI or for ":memory:". */
    bool special = *path == ':' || strncmp(path, "file:", strlen("file:")) == 0;
    db->text = sqlite3_mprintf("%s%s", special ? "./" : "", path);
    return db->text &&
           sqlite3_open_v2(db->text, &db->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                           NULL) == SQLITE_OK &&
           sqlite3_busy_handler(db->handle, wait_for_lock, db) == SQLITE_OK;
}

/* Keeps a database's schema from running code. */
static bool distrust(database *db) {
    return sqlite3_db_config(db->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) == SQLITE_OK &&
           sqlite3_drop_modules(db->handle, NULL) == SQLITE_OK &&
           execute(db, "PRAGMA trusted_schema = 0; PRAGMA cell_size_check = 1; "
                       "PRAGMA ignore_check_constraints = 1");
}

static bool prepare(database *db, sqlite3_stmt **statement, const char *sql) {
    sqlite3_finalize(*statement);
    *statement = NULL;
    return sql && sqlite3_prepare_v2(db->handle, sql, -1, statement, NULL) == SQLITE_OK;
}

static const char *cause_of_failure(const database *db) {
    int code = sqlite3_errcode(db->handle);
    if (code == SQLITE_BUSY || code == SQLITE_PROTOCOL) {
        return "locked";
    }
    bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
    return damaged || db->problem ? "damaged" : NULL;
}

/* Closes the database. The Lua function then returns the value on top of the stack, or its three
 * results for a failure. */
static int finish(lua_State *L, database *db, bool ok) {
    if (!ok) {
        lua_pushnil(L);
        lua_pushstring(L, db->problem ? db->problem : sqlite3_errmsg(db->handle));
        lua_pushstring(L, cause_of_failure(db));
    }
    rlua_guard_end(db);
    return ok ? 1 : 3;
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
    /* The limit stands in for the check of the whole file. */
    db->text = sqlite3_mprintf(db->metadata_only
                                   ? "SELECT * FROM (SELECT key, value FROM \"%w\" NOT INDEXED "
                                     "LIMIT 64) WHERE key IN ('epoch', 'created_at', 'metadata')"
                                   : "SELECT * FROM \"%w\" NOT INDEXED",
                               sqlite3_column_text(db->tables, 0));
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
    enum { WAL_FLAGS = 18 };
    unsigned char *copy = size >= HEADER_SIZE ? sqlite3_malloc64(size) : NULL;
    if (!copy) {
        db->problem = size >= HEADER_SIZE ? "out of memory" : "it ends inside its header";
        return false;
    }
    memcpy(copy, bytes, size);
    copy[WAL_FLAGS] = copy[WAL_FLAGS + 1] = 1; /* A database in memory cannot be in WAL mode. */
    return sqlite3_deserialize(db->handle, "main", copy, (sqlite3_int64)size, (sqlite3_int64)size,
                               SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_READONLY) ==
           SQLITE_OK;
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

/* Checks a database and pushes the list of its tables, all as of one moment. */
static bool push_tables(lua_State *L, database *db) {
    bool ok = distrust(db) && execute(db, "BEGIN") && has_no_computed_columns(db) &&
              (db->metadata_only || passes_quick_check(db)) &&
              prepare(db, &db->tables,
                      "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
                      "AND (NOT ?1 OR name = 'metadata')") &&
              sqlite3_bind_int(db->tables, 1, db->metadata_only) == SQLITE_OK;
    int result = SQLITE_DONE;
    lua_newtable(L);
    int list = lua_gettop(L);
    for (lua_Integer count = 1; ok && (result = sqlite3_step(db->tables)) == SQLITE_ROW;) {
        ok = push_table(L, db);
        if (ok) {
            lua_rawseti(L, list, count++);
        }
    }
    return ok && result == SQLITE_DONE;
}

/* read(bytes) -> list of { name, columns, cells }. Cells come row by row, with false for NULL. */
static int sqlite_read(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    database *db = push_database(L);
    return finish(L, db, open_memory(db) && deserialize(db, bytes, size) && push_tables(L, db));
}

static void read_open_file(lua_State *L, void *db) {
    finish(L, db, push_tables(L, db));
}

/* readFile(path, milliseconds, [metadataOnly]) -> as read(). It waits that long for locks. */
static int sqlite_read_file(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    lua_Integer wait_ms = luaL_checkinteger(L, 2);
    bool metadata_only = lua_toboolean(L, 3);
    database *db = push_database(L);
    db->metadata_only = metadata_only;
    if (!open_file(db, path, wait_ms)) {
        return finish(L, db, false);
    }
    /* After a Lua error the file's lock must go at once, not when the guard is collected. */
    if (rlua_protect(L, read_open_file, db, 0) != LUA_OK) {
        rlua_guard_end(db);
        return lua_error(L);
    }
    return lua_istable(L, -1) ? 1 : 3;
}

/* readHeader(path) -> a file's first bytes, padded with zeros, without any recovery. Closing a
 * descriptor of our own would drop the locks that the host's connections have on the file. */
static int sqlite_read_header(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    database *db = push_database(L);
    char header[HEADER_SIZE] = {0};
    sqlite3_file *file = NULL;
    bool ok = open_file(db, path, 0) &&
              sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file) ==
                  SQLITE_OK;
    int result = ok ? file->pMethods->xRead(file, header, sizeof header, 0) : SQLITE_ERROR;
    lua_pushlstring(L, header, sizeof header);
    return finish(L, db, result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ);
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

/* Runs the list at stack index 1, which has pairs: SQL text, and its cells. */
static bool run_statements(lua_State *L, database *db) {
    bool ok = true;
    for (lua_Integer i = 1; ok && lua_rawgeti(L, 1, i) == LUA_TSTRING; i += 2) {
        lua_rawgeti(L, 1, i + 1);
        luaL_checktype(L, -1, LUA_TTABLE);
        ok = run_statement(L, db, lua_tostring(L, -2));
        lua_pop(L, 2);
    }
    return ok;
}

/* write(statements) -> the bytes of the database that the statements make */
static int sqlite_write(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    database *db = push_database(L);
    bool ok = open_memory(db) && run_statements(L, db);
    sqlite3_int64 size = 0;
    if (ok) {
        db->text = (char *)sqlite3_serialize(db->handle, "main", &size, 0);
        db->problem = "there is no memory for it, or it is over 2 GB";
        ok = db->text != NULL;
    }
    lua_pushlstring(L, db->text, ok ? (size_t)size : 0);
    return finish(L, db, ok);
}

/* Writes the SQL that gives another database the page size of this one. */
static bool get_page_size(database *db, char *sql, int size) {
    if (!prepare(db, &db->rows, "PRAGMA page_size") || sqlite3_step(db->rows) != SQLITE_ROW) {
        return false;
    }
    sqlite3_snprintf(size, sql, "PRAGMA page_size = %d", sqlite3_column_int(db->rows, 0));
    return sqlite3_reset(db->rows) == SQLITE_OK;
}

/* Whether two databases have the same pages. Their headers count writes, and so are left out. */
static bool has_same_pages(const database *a, const database *b) {
    sqlite3_int64 size = 0, other_size = 0;
    unsigned char *pages = sqlite3_serialize(a->handle, "main", &size, 0);
    unsigned char *other = sqlite3_serialize(b->handle, "main", &other_size, 0);
    bool same = pages && other && size == other_size && size > HEADER_SIZE &&
                !memcmp(pages + HEADER_SIZE, other + HEADER_SIZE, (size_t)size - HEADER_SIZE);
    sqlite3_free(pages);
    sqlite3_free(other);
    return same;
}

/* Replaces all of a database's content, in one transaction. */
static bool copy_database(database *to, database *from) {
    sqlite3_backup *backup = sqlite3_backup_init(to->handle, "main", from->handle, "main");
    bool done = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
    return sqlite3_backup_finish(backup) == SQLITE_OK && done;
}

/* writeFile(statements, path, milliseconds) -> true. As write(), but over the database in a file.
 * It waits that long for locks. */
static int sqlite_write_file(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    const char *path = luaL_checkstring(L, 2);
    lua_Integer wait_ms = luaL_checkinteger(L, 3);
    database *file = push_database(L), *db = push_database(L);
    char page_size[40];
    /* EXTRA syncs the folder too. A file in WAL mode cannot change its page size. */
    if (!open_file(file, path, wait_ms) || !distrust(file) ||
        !execute(file, "PRAGMA synchronous = EXTRA") ||
        !get_page_size(file, page_size, sizeof page_size)) {
        return finish(L, file, false);
    }
    if (!open_memory(db) || !execute(db, page_size) || !run_statements(L, db)) {
        rlua_guard_end(file);
        return finish(L, db, false);
    }
    /* Saving an unchanged world leaves equal bytes, as it does in the other formats. */
    bool ok = has_same_pages(file, db) || copy_database(file, db);
    if (ok) {
        /* The save is safe in the log, but a copy of the file alone should have it too. */
        sqlite3_wal_checkpoint(file->handle, "main");
    }
    rlua_guard_end(db);
    lua_pushboolean(L, true);
    return finish(L, file, ok);
}

int rlua_open_sqlite(lua_State *L) {
    static const luaL_Reg functions[] = {{"read", sqlite_read},
                                         {"readFile", sqlite_read_file},
                                         {"readHeader", sqlite_read_header},
                                         {"write", sqlite_write},
                                         {"writeFile", sqlite_write_file},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
